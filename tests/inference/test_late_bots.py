"""Simulated bots that fall behind in every way, on a clock that the test moves.

The relay's part is played here too: a message or an answer waits its turn.
"""

import heapq
import itertools
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from random import Random

import pytest

from botweir import Caller
from botweir.guard.chat.message import Message
from botweir.hosts.gateway.inference.matcher import Matcher
from botweir.hosts.gateway.inference.words import Prompt
from botweir.llm.request import Request

LOOK_ALIKES = ("你好", "你好", "?", "?!", "", "在吗", "hello there", "明天上海会不会下雨，要不要带伞")
TOPICS = ("今天的天气怎么样，要带伞吗 {}", "please explain what a closure is {}", "{} 写一首关于秋天的诗")
# The milliseconds that a bot takes over each step.
PACES = {
    "prompt": lambda random: random.randrange(5, 100),
    "slow": lambda random: random.randrange(5, 4000),
    "erratic": lambda random: int(5 * 8000 ** random.random()),
    "stalling": lambda random: random.randrange(5, 100),  # but now and then it stands still for minutes
}


@dataclass
class Habits:
    shows: str = ""  # of the asker: "id", "nickname" or nothing
    classifies: bool = False  # in a first call, which shows no name
    thinks: bool = False  # it says so before it calls
    queue: str = ""  # it takes one question at a time in each "chat", or in "all"
    pieces: int = 1  # of an answer
    failures: float = 0  # the share of calls that fail, and are made again
    tools: float = 0
    ignores: float = 0


class Simulation:
    def __init__(self, seed, habits, pace):
        self.random, self.habits, self.pace = Random(seed), habits, pace
        self.matcher, self.now = Matcher(), 10**6
        self.score = Counter()
        self._due, self._order = [], itertools.count()
        self._queues, self._stalls = defaultdict(deque), []

    def run(self):
        random, at = self.random, self.now
        for burst in range(8):
            text = random.choice(LOOK_ALIKES)
            for number in range(random.randrange(2, 8) if burst else 1):
                group = 910_001 + random.randrange(4)
                user = group * 10 + random.randrange(3)
                is_alike = burst and random.random() < 0.6
                said = text if is_alike else random.choice(TOPICS).format(f"t{burst}x{number}")
                self._start(at + random.randrange(1500), self._ask(group, user, said, is_alike))
            if self.pace == "stalling" and burst and random.random() < 0.4:
                self._stalls.append((start := at + random.randrange(1500), start + random.randrange(200_000)))
            at += random.choice((3000, 20_000, 90_000)) if burst else 200_000
        while self._due:
            self.now, _, steps = heapq.heappop(self._due)
            if (pause := next(steps, None)) is not None:
                self._start(self.now + pause, steps)
        return self.score

    def _start(self, at, steps):
        heapq.heappush(self._due, (at, next(self._order), steps))

    def _dawdle(self):
        yield PACES[self.pace](self.random)
        for start, end in self._stalls:
            if start <= self.now < end:
                yield end - self.now + self.random.randrange(100)

    def _take_turn(self, heard):
        since = self.now
        while wait := self.matcher.wait(heard, self.now, self.now - since):
            yield wait

    def _ask(self, group, user, text, is_alike):
        caller = Caller(group, user, nickname=f"name{user % 997}")
        message = Message(caller, text, addressed_by="mention")
        heard = self.matcher.read(message, [text], "bot", has_more=not text)
        yield from self._take_turn(heard)
        self.matcher.passed_on(heard, self.now)
        if self.random.random() < self.habits.ignores:
            return
        queue = self._queues[{"": heard, "chat": group, "all": None}[self.habits.queue]]
        queue.append(answer := self._answer(heard, queue, "alike" if is_alike else "ordinary"))
        if len(queue) == 1:
            self._start(self.now, answer)

    def _answer(self, heard, queue, sort):
        habits, caller, text = self.habits, heard.message.caller, heard.message.text or "[图片]"
        yield from self._dawdle()
        if habits.thinks:
            self.matcher.progress.replied(heard.chat, "", self.now)
            yield 20
        if habits.classifies:
            yield from self._call(heard, sort, [_said("system", "Rate its difficulty."), _said("user", text)])
        name = {"": "someone", "id": caller.user, "nickname": caller.nickname}[habits.shows]
        history = [_said("system", "You are a helpful cat."), _said("user", f"[{name}] says: {text}")]
        yield from self._call(heard, sort, history)
        while self.random.random() < habits.tools:
            history = [*history, _said("assistant", None), _said("tool", "a result")]
            yield from self._call(heard, sort, history)
        for _ in range(habits.pieces):
            self.matcher.progress.replied(heard.chat, "", self.now)
            yield 200
        queue.popleft()
        if queue:
            self._start(self.now, queue[0])

    def _call(self, heard, sort, history):
        while True:
            prompt = Prompt(Request("main", history))
            found = self.matcher.find(prompt, self.now)
            if source := found.source:
                self.matcher.called(source, found.merged, prompt, self.now)
            is_known = found.is_sure
            self.score[sort] += 1
            self.score[f"right {sort}"] += bool(is_known and source.chat is heard.chat)
            self.score["wrong group"] += bool(is_known and source.chat is not heard.chat)
            yield self.random.randrange(200, 5000)
            if source:
                yield from self._take_turn(source)
                self.matcher.progress.returned(source, self.now)
            yield from self._dawdle()
            if self.random.random() >= self.habits.failures:
                return


class Refusal(Exception):
    pass


class WithAStoppedGroup(Simulation):
    """The bot tries twice more if the gateway is busy, and then complains."""

    def _answer(self, heard, queue, sort):
        try:
            yield from super()._answer(heard, queue, sort)
        except Refusal:
            self.score["refused" if _is_stopped(heard) else "refused in error"] += 1
            yield 20
            self.matcher.progress.outstanding.complained(heard.chat, self.now)
            queue.popleft()
            if queue:
                self._start(self.now, queue[0])

    def _call(self, heard, sort, history):
        for _ in range(3):
            prompt = Prompt(Request("main", history))
            found = self.matcher.find(prompt, self.now)
            found, stopped = self.matcher.under_stops(found, [*filter(_is_stopped, found.candidates)])
            source, is_sure = found.source, found.is_sure
            if source:
                self.matcher.called(source, found.merged, prompt, self.now)
            for ask in stopped:
                ask.refused_at, ask.chat.refused = self.now, ask
            if not stopped:
                self.score["slipped" if _is_stopped(heard) else "passed"] += 1
                self.score["wrong group"] += bool(is_sure and source.chat is not heard.chat)
                yield self.random.randrange(200, 5000)
            if source:
                yield from self._take_turn(source) if is_sure or not stopped else ()
                self.matcher.progress.returned(source, self.now)
            if not stopped:
                return (yield from self._dawdle())
            if is_sure:
                break
            yield 5000
        raise Refusal


def _is_stopped(heard):
    return heard.message.caller.account == "910001"


def _said(role, content):
    return {"role": role, "content": content}


def draw_habits(random, shows):
    return Habits(
        shows,
        classifies=random.random() < 0.4,
        thinks=random.random() < 0.25,
        queue=random.choice(("", "", "chat", "all")),
        pieces=random.choice((1, 1, 1, 3)),
        failures=random.choice((0, 0, 0.15)),
        tools=random.choice((0, 0, 0.3)),
        ignores=random.choice((0, 0, 0, 0.1)),
    )


@pytest.mark.parametrize("pace", PACES)
@pytest.mark.parametrize("shows", ["", "id", "nickname"])
def test_no_call_goes_to_a_wrong_group_however_late_the_bot_is(shows, pace):
    total = Counter()
    for seed in range(12):
        habits = draw_habits(Random(seed), shows)
        score = Simulation(seed, habits, pace).run()
        assert not score["wrong group"], (seed, habits)
        total += score
    assert total["right ordinary"] >= 0.99 * total["ordinary"], total
    floor = (0.88 if shows else 0.65) if pace == "prompt" else (0.75 if shows else 0.25)
    assert total["right alike"] >= floor * total["alike"], total


@pytest.mark.parametrize(
    ("habit", "floor"),
    [
        ({}, 0.97),
        ({"classifies": True}, 0.97),
        ({"thinks": True}, 0.97),
        ({"failures": 0.15}, 0.97),
        ({"tools": 0.3}, 0.97),
        ({"pieces": 3}, 0.97),
        ({"queue": "chat"}, 0.97),
        ({"queue": "all"}, 0.9),
        ({"queue": "all", "failures": 0.15}, 0.9),
        ({"ignores": 0.1}, 0.8),
    ],
    ids=str,
)
def test_look_alikes_are_told_apart_for_a_prompt_bot_that_shows_no_name(habit, floor):
    total = sum((Simulation(seed, Habits(**habit), "prompt").run() for seed in range(12)), Counter())
    assert not total["wrong group"] and total["right ordinary"] == total["ordinary"]
    assert total["right alike"] >= floor * total["alike"], total


@pytest.mark.parametrize("habit", [{}, {"classifies": True}, {"queue": "chat"}, {"queue": "all"}], ids=str)
def test_a_stop_holds_and_the_others_go_on(habit):
    total = sum((WithAStoppedGroup(seed, Habits(**habit), "prompt").run() for seed in range(12)), Counter())
    assert total.keys() == {"passed", "refused"}


@pytest.mark.parametrize("pace", PACES)
def test_a_call_that_is_refused_in_a_tie_does_not_clear_the_way_for_the_stopped_group(pace):
    runs = [WithAStoppedGroup(seed, draw_habits(Random(seed), ""), pace) for seed in range(12)]
    total = sum((run.run() for run in runs), Counter())
    assert not total["wrong group"] and total["slipped"] <= 0.05 * total["refused"], total
