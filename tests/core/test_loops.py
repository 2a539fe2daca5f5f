"""The loop breaker, on made-up people and bots. Times are in ms."""

import itertools
import random

import pytest

from botweir.rate.loops import Loops
from botweir.settings.rates import LoopBreaker


class Chat:
    """We answer every message that we heed, and say so when we pause someone."""

    def __init__(self, latency=2000):
        self.loops, self.now, self.latency, self.pause = Loops(), 0, latency, None

    def hear(self, user, text="hi", *, is_tap=False, addressed=True):
        self.pause = self.loops.hear(LoopBreaker(), ("us", "chat", user), text, addressed, is_tap, self.now)
        return self.pause is None

    def answer(self):
        self.now += self.latency
        self.loops.sent("chat", self.now)

    def exchange(self, user, turns, **how):
        """`turns` are the waits after our answers, with the lengths. Returns how many were heeded."""
        for heeded, (gap, length) in enumerate(turns):
            self.now += gap
            if not self.hear(user, "x" * length, **how):
                return heeded
            self.answer()
        return len(turns)

    def loop(self, turns, parts=1):
        """A bot that replies to all that we say, notices too. Returns how often we answered it."""
        for answered, (gap, length) in enumerate(turns):
            self.now += gap
            is_answered = False
            for part in range(parts):
                is_answered |= self.hear("bot", f"{answered} {part}".ljust(length)) or self.pause.is_new
                self.now += 700 * (parts > 1)
            if not is_answered:
                return answered
            self.answer()
        return len(turns)


def turns(seed, gaps, lengths, count):
    draw = random.Random(seed)
    return [(draw.randint(*gaps), draw.randint(*lengths)) for _ in range(count)]


@pytest.mark.parametrize(
    ("gaps", "lengths", "most"),
    [
        ((0, 0), (2, 2), 23),
        ((100, 800), (2, 20), 23),
        ((2000, 7000), (200, 600), 23),
        ((2000, 9000), (3, 10), 203),
        ((10_000, 25_000), (400, 900), 203),
        ((5000, 40_000), (3, 30), 503),
        ((100_000, 280_000), (3, 900), 503),
    ],
)
def test_an_exchange_with_another_bot_ends_and_people_are_still_served(gaps, lengths, most):
    chat = Chat()
    assert chat.loop(turns(1, gaps, lengths, 1000)) <= most
    assert chat.exchange("person", [(3000, 10)] * 5) == 5


def test_a_bot_that_answers_in_parts_is_let_back_only_once():
    assert Chat().loop(turns(1, (100, 800), (5, 5), 1000), parts=3) <= 46


def test_bots_that_never_address_us_or_that_type_commands_are_stopped_too():
    assert Chat().exchange("bot", [(300, 5)] * 100, addressed=False) <= 22
    assert Chat(latency=100).exchange("bot", [(100, 5)] * 100, is_tap=True) <= 22
    assert Chat().exchange("bot", [(100, 5)] * 1000, is_tap=True) <= 502


def test_a_bot_that_was_cut_off_cannot_start_over():
    chat = Chat()
    chat.exchange("bot", [(300, 2)] * 100)
    chat.now += 600_000
    assert chat.exchange("bot", [(300, 2)] * 100) <= 4


def test_a_bot_that_answers_the_same_people_as_we_do_is_left_alone():
    chat = Chat(latency=200)
    for _ in range(600):
        chat.now += 30_000
        chat.hear(f"person {chat.now}")
        chat.answer()
        assert chat.hear("other bot", addressed=False)


@pytest.mark.parametrize("latency", [50, 600, 1000, 1450, 4000])
def test_a_person_may_repeat_a_command(latency):
    chat = Chat()
    moments = [(n * 1500 + late, late) for n in range(400) for late in (0, latency)]
    for chat.now, is_answer in sorted(moments):
        if is_answer:
            chat.loops.sent("chat", chat.now)
        else:
            assert chat.hear("person", "/draw", is_tap=True)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("gaps", "lengths", "count"),
    [
        ((10_000, 20_000), (400, 400), 150),  # pastes
        ((40_000, 40_000), (1500, 1500), 100),
        ((6000, 24_000), (5, 60), 420),  # role-plays for two hours
    ],
)
def test_a_person_who_goes_on_and_on_is_not_cut_off(seed, gaps, lengths, count):
    assert Chat().exchange("person", turns(seed, gaps, lengths, count)) == count


@pytest.mark.parametrize("seed", range(20))
def test_a_person_chatting_quickly_is_not_cut_off(seed):
    draw = random.Random(seed)
    # Brisk typing, with one message in five typed ahead or pasted.
    brisk = [(200, 80) if draw.random() < 0.2 else turn for turn in turns(seed, (1200, 4000), (1, 15), 150)]
    assert Chat().exchange("person", brisk) == 150


@pytest.mark.parametrize("latency", [100, 2000, 20_000])
def test_nobody_is_cut_off_in_a_lively_group(latency):
    draw, chat = random.Random(latency), Chat()
    said = itertools.accumulate(round(draw.lognormvariate(7, 1.8)) for _ in range(1500))
    moments = [(at + late, late) for at in said for late in (0, latency)]
    for chat.now, is_answer in sorted(moments):
        if is_answer:
            chat.loops.sent("chat", chat.now)
        else:
            assert chat.hear(str(draw.randrange(5)), "x" * round(draw.lognormvariate(3.7, 1)))


def test_a_person_who_is_taken_for_a_bot_gets_back_in_and_may_carry_on():
    chat = Chat(latency=1000)
    assert chat.exchange("person", [(500, 2)] * 100) < 100
    assert chat.pause.is_new and chat.pause.can_be_lifted
    chat.answer()
    assert [chat.hear("person", "xx") for _ in range(2)] == [False, True]
    assert chat.exchange("person", [(500, 2)] * 300) == 300
