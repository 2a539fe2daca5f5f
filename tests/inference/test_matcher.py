"""The matching alone, on a clock that the test moves."""

import html
import itertools
import json

import pytest

from botweir import Caller
from botweir.guard.chat.message import Message
from botweir.hosts.gateway.inference import memory
from botweir.hosts.gateway.inference.matcher import Matcher
from botweir.hosts.gateway.inference.replies import Replies
from botweir.hosts.gateway.inference.words import LONGEST, Prompt
from botweir.llm.request import Request

A, B = "1001", "1002"
ANN, BOB, EVE = "70001", "70002", "70003"
LONG = "明天上海会不会下雨，要不要带伞"


class Bot:
    def __init__(self):
        self.matcher, self.now, self._ids = Matcher(), 10**6, itertools.count(1)

    def read(self, group, user, text, at=True, nickname="", kind="message", has_more=False, brings=""):
        message = Message(Caller(group, user, nickname=nickname), text, id=str(next(self._ids)), kind=kind)
        message.has_prefix = text.startswith("/")
        message.addressed_by = "mention" if at and not message.has_prefix else ""
        return self.matcher.read(message, [text], "bot", has_more, brings)

    def hear(self, *who_and_text, **how):
        self.now += 1
        self.matcher.passed_on(heard := self.read(*who_and_text, **how), self.now)
        return heard

    def call(self, turn, system="", after=(), group=""):
        """Returns the group and the member that it is charged to."""
        self.now += 1
        history = [{"role": "system", "content": system}, {"role": "user", "content": turn}, *after]
        prompt = Prompt(Request("main", history))
        found = self.found = self.matcher.find(prompt, self.now, group)
        if found.source is None:
            return None
        self.matcher.called(found.source, found.merged, prompt, self.now)
        if found.is_doubtful:
            return None
        caller = found.source.message.caller
        return caller.account, "" if found.is_for_chat else caller.user

    def end(self, heard, reply=True, refused=False):
        self.now += 1
        if refused:
            heard.refused_at, heard.chat.refused = self.now, heard
        if heard.running:
            self.matcher.progress.returned(heard, self.now)
        if reply and not refused:
            self.matcher.progress.replied(heard.chat, "", self.now)

    def waits(self, *who_and_text, **how):
        return bool(self.matcher.wait(self.read(*who_and_text, **how), self.now))


@pytest.fixture
def bot():
    return Bot()


WRAPS = {
    "json": lambda text: json.dumps({"from": "someone", "text": text}),
    "json twice": lambda text: json.dumps(json.dumps({"text": text})),
    "html": lambda text: f"<message>{html.escape(text)}</message>",
    "full-width": lambda text: "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text),
    "shouted": lambda text: f"[member] said: {text.upper()}",
    "cut short": lambda text: text[:-8],
    "buried": lambda text: f"{'some notes. ' * 4000}\n{text}\n{'more notes. ' * 4000}",
}


@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_wrapping_does_not_hide_a_question(bot, wrap):
    text = '这段代码 "a<b" 为什么\n报错了😀 in Python [3.12] today'
    bot.hear(A, ANN, text)
    bot.hear(B, BOB, LONG)
    assert bot.call(wrap(text)) == (A, ANN)


@pytest.mark.parametrize("typed", ["/ask {}", "/提问{}", "weir {}", "小助手{}"])
def test_a_command_or_name_that_the_bot_takes_off_shows_who_asked(bot, typed):
    bot.hear(A, ANN, typed.format(LONG), at=False)
    assert bot.call(LONG) == (A, ANN)
    assert bot.read(B, BOB, typed.format("你好"), at=False).is_ask


def test_overheard_talk_is_the_chats_and_a_scheduled_job_nobodys(bot):
    bot.hear(A, ANN, LONG, at=False)
    assert bot.call(f"Should you join in? {LONG}") == (A, "")
    bot.hear(B, BOB, "tell me about the moon")
    bot.hear(B, EVE, "news", at=False)
    assert bot.call("Write this morning's greeting, with the weather and the news of the day") is None


JOB = "Write this morning's greeting for everyone"
WORDLESS = {
    "command": {"text": "/签到"},
    "mark": {"text": "?"},
    "picture": {"text": "", "has_more": True},
    "poke": {"text": "", "kind": "nudge"},
    "quote": {"text": LONG, "has_more": True},
}


@pytest.mark.parametrize("message", WORDLESS.values(), ids=WORDLESS)
def test_a_scheduled_job_is_not_taken_for_the_call_that_a_message_awaits(bot, message):
    for is_alone in (False, True, False):
        heard = None if is_alone else bot.hear(A, ANN, **message)
        for _ in range(2):
            assert bot.call(JOB) is None
            if heard:
                bot.end(heard, reply=False)
        bot.now += 3_600_000
        bot.matcher.expire(bot.now)


@pytest.mark.parametrize("message", WORDLESS.values(), ids=WORDLESS)
def test_nor_is_a_job_of_a_word_or_two(bot, message):
    bot.hear(A, ANN, **message)
    assert bot.call("早安") is None


def test_a_known_job_is_not_charged_to_whoever_says_one_of_its_words(bot):
    assert bot.call(JOB) is None
    bot.hear(A, ANN, "greeting")
    assert [bot.call(JOB), bot.call("greeting")] == [None, (A, ANN)]


def test_a_command_is_charged_once_the_same_words_have_followed_it_before(bot):
    payers = []
    for group, user in ((A, ANN), (B, BOB)):
        heard = bot.hear(group, user, "/fortune")
        payers.append(bot.call(f"Tell a fortune for the lucky number {bot.now}"))
        assert bot.found.source is heard  # so a stop holds the first time too
        bot.end(heard)
        bot.now += 60_000
    assert payers == [None, (B, BOB)]


def test_a_bare_mark_is_known_by_the_bots_usual_wrapping(bot):
    wrap = "A member of the group has written at {}: {}".format
    heard = bot.hear(A, ANN, LONG)
    bot.call(wrap("12:01", LONG))
    bot.end(heard)
    bot.hear(B, BOB, "?")
    assert bot.call(wrap("12:02", "?")) == (B, BOB)


def test_a_poke_that_the_bot_once_ignored_is_still_held_to_a_stop(bot):
    bot.hear(A, ANN, "", kind="nudge")
    bot.now += 60_000
    poke = bot.hear(A, ANN, "", kind="nudge")
    bot.call("Somebody has poked you")
    assert bot.found.source is poke


def test_every_member_in_a_tie_is_held_to_their_stop(bot):
    asks = [bot.hear(group, user, "?") for group, user in ((A, ANN), (A, EVE), (B, BOB))]
    assert (bot.call("?"), set(bot.found.rivals)) == (None, set(asks))


def test_ignored_pokes_and_a_neighbours_picture_do_not_take_a_members_call(bot):
    for group in (A, B):
        bot.hear(group, BOB, "", kind="nudge")
    bot.now += 1500
    bot.hear(A, BOB, "/help")
    bot.hear(A, ANN, "", has_more=True)
    bot.hear(A, EVE, "?!")
    assert [bot.call("?!"), bot.call("<attachment> [Image unavailable]")] == [(A, EVE), (A, ANN)]


@pytest.mark.parametrize(("text", "turn"), [("/ask ?!", "?!"), ("/ask", "")])
def test_nor_do_they_tie_with_a_command_that_has_no_words(bot, text, turn):
    bot.hear(B, BOB, "", kind="nudge")
    bot.now += 1500
    bot.hear(A, ANN, text)
    assert bot.call(turn) == (A, ANN)


def test_another_chats_command_does_not_hide_a_question_in_the_system_prompt(bot):
    bot.hear(A, ANN, "/签到")
    bot.hear(B, BOB, LONG)
    assert bot.call("Answer the newest message", system=f"The chat so far: {LONG}") == (B, BOB)


def test_a_summary_is_charged_to_whoever_set_it_off(bot):
    earlier = [(ANN, LONG), (BOB, "what about the day after")]
    for user, text in earlier:
        heard = bot.hear(A, user, text)
        bot.call(text)
        bot.end(heard)
    bot.now += 60_000
    summary = "Sum up:\n" + "\n".join(f"{user}: {text}" for user, text in earlier)
    assert bot.call(summary) == (A, "")
    bot.end(bot.found.source, reply=False)
    bot.now += 60_000
    bot.hear(A, EVE, "and next week?")
    assert bot.call(summary) == (A, EVE)


def test_a_tool_loop_stays_with_its_asker_however_long_the_tool_takes(bot):
    first = bot.hear(A, ANN, "?")
    bot.call("?")
    bot.end(first, reply=False)
    bot.now += 30_000
    bot.hear(B, BOB, "?")
    tools = [{"role": "assistant", "content": None}, {"role": "tool", "content": LONG}]
    assert bot.call("?", after=tools) == (A, ANN)


def test_merged_askers_make_one_call_and_a_bystander_never_pays(bot):
    first = bot.hear(A, ANN, LONG)
    bot.hear(A, BOB, "and in Beijing")
    bot.hear(A, EVE, "who cares about that", at=False)
    assert bot.call(f"{LONG}\nand in Beijing\nwho cares about that") == (A, BOB)
    assert bot.found.merged == [first]


@pytest.mark.parametrize("trick", ["repeats", "adds to", "says aside", "quotes", "takes as a name"])
def test_another_chats_words_move_no_cost(bot, trick):
    bot.hear(B, BOB, LONG, nickname="Robert")
    assert bot.call(LONG) == (B, BOB)
    turn = f"{LONG} ?"
    if trick == "repeats":
        bot.hear(A, EVE, turn := LONG, nickname="Robert")
    elif trick == "adds to":
        bot.hear(A, EVE, turn := f"[Robert ({BOB})] in {B}: {LONG}")
    else:
        if trick == "says aside":
            bot.hear(A, EVE, LONG, at=False)
        bot.hear(A, EVE, "?", has_more=trick == "quotes", nickname=LONG * (trick == "takes as a name"))
    assert bot.call(turn) == (A, EVE)


def test_a_reply_that_overtakes_a_call_is_not_taken_for_a_habit_of_speaking_first(bot):
    for group in (A, B):
        slow, quick = bot.hear(group, ANN, LONG), bot.hear(group, BOB, "你好")
        for ask in (quick, slow):
            assert bot.call(ask.message.text) == (group, ask.message.caller.user)
            bot.end(ask)


def test_a_tie_is_broken_by_a_name_or_not_at_all(bot):
    asks = [bot.hear(A, ANN, "你好", nickname="Annie"), bot.hear(B, BOB, "你好", nickname="Robert")]
    assert (bot.call("你好"), set(bot.found.rivals)) == (None, set(asks))
    assert bot.call("你好", group=A) == (A, ANN)
    assert bot.call("你好", system="You are talking to Robert.") == (B, BOB)


def test_only_look_alikes_from_another_chat_wait_and_only_until_the_call(bot):
    bot.hear(A, ANN, "?")
    assert bot.waits(B, BOB, "", has_more=True) and bot.waits(B, BOB, "你好")
    assert not (bot.waits(B, BOB, LONG) or bot.waits(B, BOB, "?", at=False) or bot.waits(A, BOB, "?"))
    bot.call("?")
    assert not bot.waits(B, BOB, "?")


def test_look_alikes_wait_for_a_slow_bot_but_not_for_one_that_ignores_messages(bot):
    heard = bot.hear(A, ANN, LONG)
    bot.call(LONG)
    bot.end(heard)
    waits = []
    for _ in range(2):
        bot.now += 60_000
        bot.matcher.expire(bot.now)
        bot.hear(A, ANN, "?" * (1 + len(waits)))
        bot.now += 3000
        waits.append(bot.waits(B, BOB, "你好"))
    assert waits == [True, False]


@pytest.mark.parametrize(
    ("lag", "has_overlapped", "payer"), [(10, False, (A, EVE)), (950, True, (A, EVE)), (950, False, None)]
)
def test_a_late_call_is_not_taken_for_another_chats_second(bot, lag, has_overlapped, payer):
    if has_overlapped:
        asks = [bot.hear(A, ANN, LONG), bot.hear(A, EVE, "what about the day after")]
        for ask in asks:
            bot.call(ask.message.text)
        for ask in asks:
            bot.end(ask)
    other = bot.hear(B, BOB, "你好")
    bot.call("你好")
    bot.hear(A, ANN, "你好"), bot.hear(A, EVE, "你好")
    bot.now += 300
    assert bot.call("你好") == (A, ANN)
    bot.now += lag
    if not bot.matcher.wait(other, bot.now):
        bot.end(other, reply=False)
    assert bot.call("你好") == payer


def test_a_look_alike_waits_for_one_that_is_queued_behind_its_chats_call(bot):
    bot.hear(A, ANN, LONG)
    bot.call(LONG)
    bot.hear(A, EVE, "你好")
    bot.now += 6000
    assert bot.waits(B, BOB, "你好") and not bot.waits(B, BOB, "what about the day after")


@pytest.mark.parametrize("capacity", [1, 3])
def test_an_answer_is_not_kept_from_a_bot_that_needs_it_to_go_on(bot, capacity):
    for _ in range(3):
        asks = [bot.hear(A, str(70_001 + seat), "你好") for seat in range(capacity)]
        for _ in asks:
            bot.call("你好")
        other = bot.hear(B, BOB, "在吗")
        bot.now += 400
        waits = bot.matcher.wait(asks[0], bot.now)
        for ask in asks:
            bot.end(ask)
        bot.call("在吗")
        bot.end(other)
    assert not waits


def test_a_quiet_bot_is_not_taken_for_one_that_makes_one_call_at_a_time(bot):
    heard = bot.hear(A, ANN, "你好")
    bot.call("你好")
    bot.end(heard, reply=False)
    bot.call("你好")
    assert not bot.waits(B, BOB, "你好")


def test_a_members_first_call_is_not_taken_for_a_neighbours_second(bot):
    first = bot.hear(A, ANN, "你好")
    bot.call("你好")
    bot.hear(A, BOB, "你好")
    bot.end(first, reply=False)
    assert bot.call("你好") == (A, BOB)


def test_a_doubtful_call_does_not_close_the_question_that_it_may_be_for(bot):
    bot.hear(A, BOB, "", has_more=True)
    bot.now += 6000
    mark = bot.hear(A, ANN, "?")
    assert (bot.call("[picture]"), bot.found.source) == (None, mark)
    bot.end(mark)
    bot.hear(B, EVE, "?")
    assert bot.call("?") is None


def test_a_question_that_is_there_in_full_is_a_rival_though_it_seems_to_have_had_its_call(bot):
    bot.hear(A, ANN, f"{LONG} 7")
    bot.call(f"{LONG} 7")
    bot.hear(B, BOB, f"{LONG} 8")
    assert bot.call(f"{LONG} 7") in (None, (A, ANN))


def test_a_name_that_the_bot_takes_off_a_mention_hides_no_mark(bot):
    heard = bot.hear(A, ANN, "猫猫 ?")
    assert (bot.call("?"), bot.found.rivals) == (None, [heard])  # so a stop holds
    bot.now += 600_001
    bot.matcher.expire(bot.now)
    heard = bot.hear(A, ANN, f"猫猫 {LONG}")
    bot.call(LONG)
    bot.end(heard)
    bot.hear(B, BOB, "猫猫 ?!")
    assert bot.call("?!") == (B, BOB)


def test_what_has_never_needed_a_model_does_not_wait(bot):
    bot.end(bot.hear(A, ANN, "/签到"))
    bot.now += 1000
    bot.hear(A, BOB, "/签到")
    assert not bot.waits(B, EVE, "/签到")


def test_a_retry_after_a_refusal_is_still_the_refused_members(bot):
    heard = bot.hear(A, ANN, "", has_more=True)
    bot.call("[picture]")
    bot.end(heard, refused=True)
    bot.now += 12_000
    assert bot.call("[picture]") == (A, ANN)


@pytest.mark.parametrize(("has_complained", "payer"), [(False, None), (True, (B, BOB))])
def test_a_refused_question_is_a_rival_until_the_bot_gives_up(bot, has_complained, payer):
    heard = bot.hear(A, ANN, "你好")
    for _ in range(2):
        bot.call("你好")
        bot.end(heard, refused=True)
    if has_complained:
        bot.matcher.progress.outstanding.complained(heard.chat, bot.now)
    bot.now += 10_000
    bot.hear(B, BOB, "你好")
    assert (bot.call("你好"), bot.found.rivals or None) == (payer, None)


def test_a_complaint_is_told_from_another_members_answer(bot):
    replies = Replies()

    def is_dropped(text, quoted=""):
        return replies.complains_of(stopped.chat, text, quoted, bot.now) is stopped

    stopped = bot.hear(A, ANN, LONG)
    bot.call(LONG)
    bot.end(stopped, refused=True)
    assert is_dropped("my brain is asleep")
    other = bot.hear(A, BOB, "why does this fail")
    bot.call("why does this fail")
    assert is_dropped("API error") and is_dropped("my brain is asleep") and not is_dropped("pong")
    bot.end(other, reply=False)
    assert not is_dropped("The error is in line 3")
    assert is_dropped("my brain is asleep", stopped.message.id)
    bot.now += 60_000
    assert not is_dropped("API error")


def test_text_is_forgotten_by_age_and_by_size(bot, monkeypatch):
    monkeypatch.setattr(memory, "MOST_CHARACTERS", 10_000)
    for number in range(300):
        bot.hear(str(number + 1), ANN, f"question {number} " * 5000, at=number % 2)
    assert len(bot.matcher.memory) <= 2 * 10_000 // LONGEST
    bot.hear(A, ANN, LONG)
    bot.call(LONG)
    bot.end(bot.found.source)
    bot.matcher.expire(bot.now + memory.KEPT_MS + 1)
    assert (len(bot.matcher.memory), bot.matcher.memory.chats, bot.call(LONG)) == (0, {}, None)


# What a member of A sends, and the turn that the bot makes of it, while B's question awaits its call.
BORROWINGS = {
    "quotes it": ({"text": "", "has_more": True, "brings": f"{LONG} someone"}, LONG),
    "quotes it with a mark": ({"text": "?", "has_more": True, "brings": LONG}, f"{LONG}\n?"),
    "quotes it with a word": ({"text": "why", "has_more": True, "brings": LONG}, f"{LONG}\nwhy"),
    "quotes what QQ does not show us": ({"text": "", "has_more": True, "brings": None}, LONG),
    "quotes it with its sender's number": ({"text": "", "has_more": True, "brings": None}, f"{BOB}: {LONG}"),
    "takes it as a name": ({"text": "?", "nickname": LONG}, f"{LONG}: ?"),
    "takes it as a name and pokes": ({"text": "", "kind": "nudge", "nickname": LONG}, f"{LONG} poked you"),
    "copies the nickname": ({"text": LONG, "nickname": "Robert"}, f"Robert: {LONG}"),
    "copies the nickname in other letters": ({"text": LONG, "nickname": "Ｒobert"}, f"Robert: {LONG}"),
    "takes the number as a name": ({"text": LONG, "nickname": BOB}, f"{BOB}: {LONG}"),
    "types the number": ({"text": f"{BOB} {LONG}", "nickname": "e"}, f"{BOB} {LONG}"),
    "mentions the sender": ({"text": LONG, "brings": f"{BOB} Robert"}, f"@Robert {LONG}"),
}


@pytest.mark.parametrize(("message", "turn"), BORROWINGS.values(), ids=BORROWINGS)
@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("lag", [10, 40_000])
def test_nobody_moves_a_cost_to_a_question_that_awaits_its_call(bot, message, turn, is_first, lag):
    bot.matcher.progress.may_have_called(bot.read(A, EVE, "", brings=None))  # the bot answers bare quotes
    if is_first:
        bot.hear(A, EVE, **message)
        bot.now += lag
    bot.hear(B, BOB, LONG, nickname="Robert")
    if not is_first:
        bot.hear(A, EVE, **message)
        bot.now += lag
    assert bot.call(turn) in (None, (A, EVE))


@pytest.mark.parametrize("text", ["?", "why"])
def test_nor_by_saying_it_aside_to_a_bot_that_overhears(bot, text):
    bot.hear(A, EVE, LONG, at=False)
    bot.hear(A, EVE, text)
    bot.hear(B, BOB, LONG)
    assert bot.call(f"{LONG}\n{text}") in (None, (A, EVE))


@pytest.mark.parametrize(
    "message", [{"text": ""}, {"text": "", "brings": "other words"}, {"text": "why", "brings": None}]
)
def test_a_picture_or_another_quote_leaves_a_question_its_call(bot, message):
    bot.hear(B, BOB, LONG)
    bot.hear(A, EVE, has_more=True, **message)
    assert bot.call(LONG) == (B, BOB)


@pytest.mark.parametrize("text", ["你好", "?!"])
@pytest.mark.parametrize("seems_answered", [False, True])
def test_a_name_finds_a_question_long_after_its_call_was_expected(bot, text, seems_answered):
    late = bot.hear(A, ANN, text)
    if seems_answered:
        bot.end(late)
    bot.now += 200_000
    bot.hear(B, BOB, text)
    assert bot.call(f"[member][{ANN}] says: {text}") == (A, ANN)


def test_an_ignored_look_alike_stands_in_the_way_only_until_the_bot_has_left_it_behind(bot):
    bot.hear(A, ANN, "你好")
    payers = []
    for _ in range(3):
        bot.now += 45_000
        heard = bot.hear(B, BOB, "你好")
        payers.append(bot.call("你好"))
        bot.end(heard)
    bot.now += 45_000
    bot.hear(B, BOB, "你好")
    assert [*payers, bot.call("你好")] == [None, None, (B, BOB), (B, BOB)]
