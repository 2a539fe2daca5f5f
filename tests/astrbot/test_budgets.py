"""Caps that hold in real AstrBot. The mock's bill is the truth."""

import asyncio
import json
import re

import pytest

from tests.support.astrbot import ADMIN
from tests.support.docs import examples
from tests.support.llm import Answer

pytestmark = pytest.mark.asyncio(loop_scope="module")

RIG = {"providers": {"blind": {"modalities": ["text"]}}}
NO_FLOOD_LIMIT = {"event_limit": {"enabled": False}}
STOP = {"block_message": "stop"}


def ladder(provider="cheap", limit="10K", **more):
    policy = {"action": "fallback_provider", "fallback_provider_id": provider, "fallback_token_limit": limit}
    return {"daily_token_limit": limit, "over_limit_policy": policy | more, **STOP, **NO_FLOOD_LIMIT}


def endless_tools(body):
    return Answer(tool=("lookup", {"key": str(len(body["messages"]))}))


async def burst(rig, group, users):
    for user in users:
        await rig.qq.say(group, user, f"hello from {user}")
    await rig.drain()


async def standing(rig, group):
    [row] = (await rig.admin("usage", group_id=group))["groups"]
    return row["used_tokens"], row["state"]


def stored_history(rig, group):
    rows = rig.sql("SELECT content FROM conversations WHERE user_id LIKE ?", f"%{group}")
    return [message for row in rows for message in json.loads(row["content"] or "[]")]


@pytest.mark.parametrize("unique_session", [True, False])
async def test_fifty_members_at_once_bill_exactly_the_ladder(rig, group, unique_session):
    await rig.configure(**ladder())
    rig.llm.script = lambda body: Answer(delay=0.02)
    async with rig.astrbot_settings({"platform_settings": {"unique_session": unique_session}}):
        await burst(rig, group, range(1, 51))
    assert (rig.llm.billed("main"), rig.llm.billed("cheap")) == (10_000, 10_000)
    assert sorted(rig.qq.heard(group)) == ["ok"] * 20 + ["stop"]
    assert await standing(rig, group) == (20_000, "stopped")
    assert len(stored_history(rig, group)) == 40, "a refused message must leave nothing in the history"


@pytest.mark.parametrize("streaming", [False, True])
async def test_an_endless_tool_loop_stops_at_the_ladder(rig, group, streaming):
    await rig.configure(**ladder())
    rig.llm.script = endless_tools
    async with rig.astrbot_settings({"provider_settings": {"streaming_response": streaming}}):
        assert await rig.tell(group, 1, "go") == ["stop"]
    assert {bool(call.body.get("stream")) for call in rig.llm.calls} == {streaming}
    assert (rig.llm.billed("main"), rig.llm.billed("cheap")) == (10_000, 10_000)
    ledger = await rig.ledger(group)
    assert [call["purpose"] for call in ledger] == ["chat"] + ["tool"] * 19
    assert [call["model"] for call in ledger] == ["main"] * 10 + ["cheap"] * 10


async def test_another_plugins_calls_stop_at_the_ladder(rig, group):
    await rig.configure(**ladder())
    assert await rig.tell(group, 1, "/many 40", at=False) == ["stop", "served 20"]
    for command in ("/gen", "/chat", "/agent", "/req", "/copied"):
        assert await rig.tell(group, 1, command, at=False) == [], command
    assert (rig.llm.billed("main"), rig.llm.billed("cheap"), rig.llm.billed()) == (10_000, 10_000, 20_000)


async def test_a_members_limit_is_silent_and_spares_commands_and_others(rig, group):
    await rig.configure(user_daily_token_limit="2k")
    assert [await rig.tell(group, 1, "hi") for _ in range(3)] == [["ok"], ["ok"], []]
    assert await rig.tell(group, 1, "/gen", at=False) == []
    assert await rig.tell(group, 1, "/bp", at=False) == ["bp done"]
    assert await rig.tell(group, 2, "hi") == ["ok"]
    assert rig.llm.billed() == 3000


async def test_a_group_row_overrides_and_an_empty_limit_inherits(rig, group):
    other = group + 500_000
    rows = [{"group_id": group, "daily_token_limit": "0.2万"}, {"group_id": other, "daily_token_limit": ""}]
    await rig.configure(daily_token_limit="1K", groups=rows, **STOP)
    assert [await rig.tell(group, 1, "hi") for _ in range(3)] == [["ok"], ["ok"], ["stop"]]
    assert [await rig.tell(other, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]


async def test_the_stop_message_has_its_variables_and_goes_once_to_those_who_asked(rig, group):
    message = "{group_id} {used}/{limit} {refresh_time} {window_start} {window_end}"
    await rig.configure(daily_token_limit=1000, block_message=message, refresh_time="04：30")
    await rig.tell(group, 1, "hi")
    assert await rig.tell(group, 1, "just talking", at=False) == []
    await burst(rig, group, range(2, 12))
    [_, notice] = rig.qq.heard(group)
    assert re.fullmatch(rf"{group} 1000/1000 (\d\d:\d\d) \d+-\d+-\d+ \d\d:\d\d \d+-\d+-\d+ \1", notice)


async def test_a_missing_fallback_provider_stops_the_group_and_says_why(rig, group):
    await rig.configure(**ladder("gone", "1K"))
    assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]
    assert rig.llm.billed() == 1000
    assert "'gone'" in (await rig.problems())["fallback"]


async def test_the_fallback_provider_gets_only_what_it_can_take(rig, group):
    await rig.configure(**ladder("blind", "1K"))
    rig.llm.script = lambda body: endless_tools(body) if body["model"] == "main" else Answer()
    assert await rig.tell(group, 1, "hi") == ["ok"]
    main, blind = rig.llm.calls
    assert main.body["tools"] and not blind.body.get("tools")
    assert "tool" not in {message["role"] for message in blind.messages}


async def test_private_chats_are_capped_but_not_an_admins(rig, group):
    await rig.configure(private_daily_token_limit=1000, language="en")
    assert await rig.tell(None, group, "hi") == ["ok"]
    assert "used up" in (await rig.tell(None, group, "hi"))[0]
    for _ in range(2):
        assert "ok" in await rig.tell(None, ADMIN, "hi")
    assert rig.llm.billed() == 3000


async def test_calls_with_no_caller_share_a_visible_capped_account(rig, group):
    await rig.configure(unattributed_daily_token_limit=2000)
    for _ in range(3):
        await rig.tell(group, 1, "/worker", at=False)
    assert sum(call.messages[-1]["content"] == "worker" for call in rig.llm.calls) == 2
    assert [call["used_tokens"] for call in await rig.ledger("@unattributed")] == [1000, 1000]


async def test_the_same_ids_on_another_platform_are_another_chat(rig, group):
    await rig.configure(daily_token_limit=1000, qq_platform_names=["aiocqhttp", "telegram"], **STOP)
    assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]
    assert [await rig.tell_elsewhere(group, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]
    await rig.configure(daily_token_limit=1000)
    assert await rig.tell_elsewhere(group, 1, "hi") == ["ok"]
    assert len(await rig.ledger(f"telegram:{group}")) == 2


async def test_only_at_bot_ignores_wake_words_but_not_mentions_or_commands(rig, group):
    await rig.configure(groups=[{"group_id": group, "only_at_bot_llm": True}])
    everyone = [{"type": "at", "data": {"qq": "all"}}]
    assert await rig.tell(group, 1, "/hello", at=False) == []
    assert await rig.tell(group, 1, "hello", at=False, before=everyone) == []
    assert await rig.tell(group, 1, "/", at=False) == []
    assert await rig.tell(group, 1, "a question after a bare wake word", at=False) == []
    assert not rig.llm.calls
    assert await rig.tell(group, 1, "/bp", at=False) == ["bp done"]
    assert await rig.tell(group, 1, "/req", at=False) == ["ok"]
    assert await rig.tell(group, 1, "hello") == ["ok"]
    assert await rig.tell(group + 500_000, 1, "/hello", at=False) == ["ok"]


async def test_wake_words_are_ignored_once_over_the_limit(rig, group):
    await rig.configure(**ladder(limit="1K", block_wake_words_after_limit=True))
    assert [await rig.tell(group, 1, "/hello", at=False) for _ in range(2)] == [["ok"], []]
    assert await rig.tell(group, 1, "hello") == ["ok"]
    assert [call.model for call in rig.llm.calls] == ["main", "cheap"]


async def test_several_budgets_hold_at_once_under_a_burst(rig, group):
    other = group + 500_000
    await rig.configure(
        budgets=[
            {
                "scope": "global",
                "period": "month",
                "unit": "cost",
                "limit": "0.021",
                "groups": [group, other],
            },
            {"scope": "user", "period": "week", "unit": "calls", "limit": 2, "users": [group]},
        ],
        prices=[{"model": "main", "input": 2, "cached": "0.2", "output": 3}],
    )
    await asyncio.gather(*(rig.qq.say(chat, group, "/many 5", at=False) for chat in (group, other)))
    await rig.drain()
    assert len(rig.llm.calls) == 2
    await asyncio.gather(*(rig.qq.say(chat, 1, "/many 20", at=False) for chat in (group, other)))
    await rig.drain()
    assert len(rig.llm.calls) == 10
    assert [call["cost"] for chat in (group, other) for call in await rig.ledger(chat)] == ["0.0021"] * 10


async def test_exempt_people_pass_and_are_counted(rig, group):
    await rig.configure(daily_token_limit=0, exempt_users=["7"], exempt_roles=["owner", "bot_admin"], **STOP)
    assert await rig.tell(group, 1, "hi") == ["stop"]
    assert await rig.tell(group, 7, "hi") == ["ok"]
    assert await rig.tell(group, 8, "hi", role="owner") == ["ok"]
    assert await rig.tell(group, ADMIN, "hi") == ["ok"]
    assert [call["user_id"] for call in await rig.ledger(group)] == ["7", "8", str(ADMIN)]


async def test_an_observed_budget_only_records(rig, group):
    await rig.configure(budgets=[{"scope": "group", "unit": "calls", "limit": 1, "observe": True}])
    assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["ok"]]
    [note] = (await rig.admin("activity", group_id=group))["notes"]
    assert (note["kind"], note["observed"]) == ("spent", True)


async def test_quota_shows_usage_explains_and_lets_admins_act(rig, group):
    await rig.configure(daily_token_limit="2K", user_daily_token_limit="1K", language="en")
    member = [{"type": "at", "data": {"qq": "5"}}]

    async def quota(user, text, **options):
        [answer] = await rig.tell(group, user, text, at=False, **options)
        return answer

    assert [await rig.tell(group, 5, "hi") for _ in range(2)] == [["ok"], []]
    assert re.search(
        r"1,000/1,000.*1,000/2,000.*Resets", await quota(group, "/quota") + await quota(5, "/额度"), re.S
    )
    assert "Only the bot's admins" in await quota(group, "/quota set 1M")
    assert "user5" in await quota(ADMIN, "/quota top")
    assert "1,000" in await quota(ADMIN, "/quota why ", extra=member)
    assert "Done" in await quota(ADMIN, "/quota grant 1k ", extra=member)
    assert await rig.tell(group, 5, "hi") == ["ok"]
    assert "3,000" in await quota(ADMIN, "/quota set 3k")
    assert await rig.tell(group, 6, "hi") == ["ok"]
    assert rig.llm.billed() == 3000
    assert rig.form()["groups"][0]["daily_token_limit"] == "3000"


async def test_admins_are_alerted_once_at_each_step(rig, group):
    await rig.configure(**ladder(limit="5K"), language="en")

    def alerts():
        lines = "\n".join(rig.qq.heard(None, ADMIN)).splitlines()
        return [line for line in lines if str(group) in line]

    await rig.tell(group, 1, "/many 12", at=False)
    await rig.until(lambda: len(alerts()) >= 3)
    low, moved, stopped = alerts()
    assert "80%" in low and "fallback" in moved and "stopped" in stopped


async def test_a_quote_of_the_bot_counts_as_a_mention(rig, group):
    await rig.configure(groups=[{"group_id": group, "only_at_bot_llm": True}])
    assert await rig.tell(group, 1, "and?", at=False, before=[{"type": "reply", "data": {"id": "1"}}]) == [
        "ok"
    ]


async def test_the_manuals_settings_work(rig):
    await rig.configure(**json.loads(examples("docs/reference/astrbot.md", "json")[0]))
    assert await rig.faults() == {}
    assert await rig.tell(123456789, 1, "hi") == ["ok"]
    [row] = (await rig.admin("usage", group_id=123456789))["groups"]
    assert (row["budgets"][0]["limit"], row["budgets"][0]["hard"]) == (10_000_000, 10_500_000)


async def test_a_bare_wake_word_that_draws_no_reply_is_no_way_round_only_at_bot(rig, group):
    await rig.configure(groups=[{"group_id": group, "only_at_bot_llm": True}])
    async with rig.astrbot_settings({"platform_settings": {"empty_mention_waiting_need_reply": False}}):
        for text in ("/", "a question"):
            await rig.qq.say(group, 1, text, at=False)
            await rig.settle()
    assert not rig.llm.calls
