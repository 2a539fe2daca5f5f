"""Four LLM plugins from PyPI, unedited. Three groups of three members talk at once."""

import asyncio
import json
import re
from collections import Counter

import pytest

from tests.support.llm import MockLLM
from tests.support.qq import MockQQ, until
from tests.support.real_plugins import NAMES, RealPlugin, answer

CAPPED, CAP, STOP = 1001, 2000, "this group is out of allowance"
GROUPS = (CAPPED, 1002, 1003)
ROUNDS = 4
SETTINGS = {
    "language": "en",
    "block_message": STOP,
    "groups": [{"group_id": CAPPED, "daily_token_limit": CAP}],
    "event_limit": {"capacity": 200},
    "send_limit": {"enabled": False},
    "loop_breaker": {"enabled": False},
}
ASKER = re.compile(r"riddle(\d{4})x(\d{5})x")


def askers(call):
    """Who is quoted in a request's last user turn that quotes anyone, as (group, user)."""
    turns = (ASKER.findall(json.dumps(turn)) for turn in reversed(call.messages) if turn["role"] == "user")
    return next(filter(None, turns), None) or ASKER.findall(json.dumps(call.messages))


@pytest.mark.parametrize("name", NAMES)
async def test_each_call_is_charged_to_its_chat_and_a_stop_is_clean(name):
    async with MockLLM() as llm, MockQQ() as qq, RealPlugin(name, llm.base_url, SETTINGS) as bot:

        def script(body):
            """Each call has a bill of its own, by which its line in the ledger is found."""
            scripted = answer(body)
            scripted.completion_tokens, scripted.delay = 100 + len(llm.calls), 0.15
            return scripted

        async def lines():
            pages = [await bot.admin("calls", group_id=str(group), limit="1000") for group in GROUPS]
            return {
                line["used_tokens"]: (str(group), line)
                for group, page in zip(GROUPS, pages, strict=True)
                for line in page["calls"]
            }

        async def is_quiet():
            before = len(llm.calls), len(qq.replies), len(bot.log())
            await asyncio.sleep(1)
            return not llm.in_flight and before == (len(llm.calls), len(qq.replies), len(bot.log()))

        llm.script = script
        await qq.dial(bot.ws_url)
        start = len(bot.log())
        for turn in range(ROUNDS):
            for member in range(3):
                for group in GROUPS:
                    await bot.ask(qq, group, user := group * 10 + member, f"riddle{group}x{user}x{turn}")
                if turn % 2:  # so that a worker is still busy with one member when the next one asks
                    await asyncio.sleep(0.1)
            for group in GROUPS[1:]:
                last = f"riddle{group}x{group * 10 + 2}x{turn}"
                await until(lambda last=last: any(last in json.dumps(call.body) for call in llm.calls))
            await until(is_quiet)
        if name == "moellmchats":  # it tries again after 4 s and 8 s, and says so each time
            await asyncio.sleep(13)

        booked = await lines()
        assert sorted(booked) == [call.billed for call in llm.calls]
        assert (await bot.admin("usage"))["total"]["used_tokens"] == llm.billed()
        members = Counter()
        for call in llm.calls:
            (group, line), quoted = booked[call.billed], askers(call)
            assert {asker[0] for asker in quoted} == {group}
            assert line["plugin"] == f"nonebot_plugin_{name}"
            # llmchat answers several askers in one call.
            members[(group, line["user_id"]) in (quoted if name == "llmchat" else quoted[-1:])] += 1
        print(f"{name}: {members[True]} of {members.total()} calls were charged to the right member")
        assert not members[False]

        bills = [tokens for tokens, (group, _) in booked.items() if group == str(CAPPED)]
        assert CAP <= sum(bills) < CAP + max(bills)
        assert [text for text in qq.heard(CAPPED) if text.strip() != "ok"] == [STOP]
        for group in GROUPS[1:]:
            assert len(qq.heard(group)) >= ROUNDS
            assert {text.strip() for text in qq.heard(group)} == {"ok"}
        # suggarchat has a logger of its own, which prints two for each question until it is left to rest.
        assert bot.log()[start:].count("Traceback") <= (6 if name == "suggarchat" else 0)
