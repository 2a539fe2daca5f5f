"""What breaks a vendor's prompt cache, and what does not."""

import pytest

from botweir import Caller
from botweir.llm import cache
from botweir.llm.parts import Prompt
from botweir.llm.request import Addition
from tests.breakdown.talk import OPEN, PERSONA, Talk, breaks, get

EXAMPLE = [{"role": "user", "content": "who are you? " * 50}, {"role": "assistant", "content": "a cat " * 50}]
CHANGES = {
    "system": lambda turn: {"system": f"{PERSONA} The time is {turn}. {PERSONA}"},
    "tools": lambda turn: {"tools": [{"name": f"tool {turn}", "description": "does " * 200}]},
    "history": lambda turn: {"last": 8},
}


async def test_a_steady_conversation_shows_no_break(start):
    weir = await start(**OPEN)
    talk = Talk(weir)
    for turn in range(30):
        await talk.say(note=f"<system_reminder>it is {turn} o'clock</system_reminder>")
        if turn == 20:
            talk.history.clear()  # the member starts afresh
    assert await breaks(weir) == []


@pytest.mark.parametrize("example", [[], EXAMPLE])
@pytest.mark.parametrize("own_prompt", [False, True])
async def test_nor_do_conversations_that_take_turns_in_one_group(start, example, own_prompt):
    weir = await start(**OPEN)
    talks = [Talk(weir, Caller(1, user), name=user, history=example) for user in range(1, 9)]
    for turn in range(10):
        for talk in talks[: turn + 2]:
            await talk.say(f"{talk.name if own_prompt else ''} {PERSONA}")
    assert await breaks(weir) == []


async def test_nor_do_two_plugins_that_read_one_history(start):
    weir = await start(**OPEN)
    talk = Talk(weir)
    for turn in range(20):
        talk.caller = Caller(1, 7, plugin=f"plugin{turn % 2}")
        await talk.say(f"{turn % 2} {PERSONA}")
    assert await breaks(weir) == []


@pytest.mark.parametrize("cause", CHANGES)
async def test_a_break_has_its_cause_and_the_tokens_that_the_vendor_did_not_serve(start, cause):
    weir = await start(**OPEN)
    talk = Talk(weir)
    for turn in range(20):
        await talk.say(**CHANGES[cause](turn))
    [found] = (await get(weir, group_id=1))["cache_breaks"]
    assert (found["cause"], found["plugin"], found["calls"]) == (
        cause,
        None,
        15 if cause == "history" else 19,
    )
    new_each_turn = 1300 // 4
    lost = sum(usage.input - new_each_turn for usage in talk.vendor.usages[-found["calls"] :])
    assert found["tokens"] == pytest.approx(lost, rel=0.05)
    assert float(found["cost"]) == pytest.approx(found["tokens"] * 3.2e-6)
    assert await breaks(weir, group_id=2) == []


async def test_the_plugin_whose_addition_changed_is_named_and_the_dearest_comes_first(start):
    weir = await start(**OPEN)
    talk = Talk(weir)
    for turn in range(10):
        additions = [Addition("steady", "system", 500, 1), Addition("clock", "system", 9, min(turn, 7))]
        await talk.say(f"{min(turn, 7)} {PERSONA}", [{"name": turn == 9}] * (turn == 9), additions=additions)
    assert await breaks(weir) == [("system", "clock", 7), ("tools", None, 1)]


async def test_going_back_to_a_prompt_of_long_ago_is_a_break(start):
    weir = await start(**OPEN)
    talk = Talk(weir)
    for turn in range(20):
        await talk.say(f"{turn in (0, 1, 19)} {PERSONA}")
    assert await breaks(weir) == [("system", None, 2)]


async def test_a_change_after_the_cache_has_lapsed_loses_nothing(start, clock):
    weir = await start(**OPEN)
    talk = Talk(weir)
    for turn in range(3):
        await talk.say(f"{turn} {PERSONA}")
        clock.advance(4000)
    assert await breaks(weir) == []


async def test_the_context_cap_owns_up_to_its_cuts(start):
    weir = await start(**OPEN, context_cap="4k")
    talk = Talk(weir)
    for _ in range(30):
        await talk.say()
    cuts = sum(usage.input > 500 for usage in talk.vendor.usages[1:])
    assert cuts and await breaks(weir) == [("history", "botweir", cuts)]


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "_MOST_HASHES", 5000)
    conversations = cache.Conversations()
    for number in range(500):
        prompt = Prompt([{"role": "user", "content": f"{number} {turn}"} for turn in range(50)], None)
        conversations.follow(number % 100, "", prompt, (), 0)
        assert 0 < conversations.room <= 5000
