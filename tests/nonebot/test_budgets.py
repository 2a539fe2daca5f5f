"""Metering in real NoneBot2 with the real openai SDK. The mock's bill is the truth."""

import pytest

from tests.support.llm import Answer
from tests.support.nonebot import SUPERUSER
from tests.support.qq import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

SETTINGS = {"language": "en", "block_message": "spent {used}/{limit}"}
QUOTE = {"type": "reply", "data": {"id": "1"}}


async def used(bot, account):
    usage = await bot.admin("usage")
    rows = [*usage["groups"], *usage["others"]]
    return next((row["used_tokens"] for row in rows if row["group_id"] == str(account)), 0)


def ladder(limit, **policy):
    rule = {"action": "fallback_provider", "fallback_provider_id": "cheap", "fallback_token_limit": limit}
    return SETTINGS | {"daily_token_limit": limit, "over_limit_policy": rule | policy}


async def test_a_burst_bills_what_a_queue_would(bot):
    await bot.configure(ladder(10_000) | {"event_limit": {"capacity": 200}})
    bot.llm.script = lambda body: Answer(delay=0.05)
    since = len(bot.llm.calls)
    for user in range(100, 200):
        await bot.qq.say(1, user, f"I am {user}")
    await bot.drain()
    assert (bot.llm.billed("main", since), bot.llm.billed("cheap", since)) == (10_000, 10_000)
    assert sorted(bot.qq.heard(1)) == ["ok"] * 20 + ["spent 20000/20000"]
    members = (await bot.admin("members", group_id="1"))["members"]
    billed = {call.messages[0]["content"].split()[-1]: call.billed for call in bot.llm.calls[since:]}
    assert {row["user_id"]: row["used_tokens"] for row in members} == billed
    assert all(row["nickname"] == f"user{row['user_id']}" for row in members)


async def test_the_stop_message_is_for_those_who_address_the_bot(bot):
    await bot.configure(SETTINGS | {"daily_token_limit": 1000})
    assert await bot.tell(2, 1, "chime in", at=False) == ["ok"]
    assert await bot.tell(2, 1, "chime in", at=False) == []
    assert await bot.tell(2, 1, "/ask", at=False) == ["spent 1000/1000"]
    assert await bot.tell(2, 1, "hello") == []
    assert await bot.tell(2, 1, "/careful") == ["caught spent"]
    assert await bot.tell(2, 1, "/math.add") == ["sum"]


async def test_a_members_limit_is_silent_and_exempt_roles_pass(bot):
    await bot.configure(SETTINGS | {"user_daily_token_limit": 1000, "exempt_roles": ["owner"]})
    assert [await bot.tell(3, 1, "hello") for _ in range(2)] == [["ok"], []]
    assert [await bot.tell(3, 2, "hello", role="owner") for _ in range(2)] == [["ok"], ["ok"]]
    assert await used(bot, 3) == 3000


async def test_private_chats_and_calls_with_no_event(bot):
    await bot.configure(SETTINGS | {"private_daily_token_limit": 1000})
    assert await bot.tell(None, 1, "hello") == ["ok"]
    [notice] = await bot.tell(None, 1, "hello")
    assert "used up" in notice
    await bot.tell(4, 1, "/job")
    assert [await used(bot, account) for account in (4, "@private", "@unattributed")] == [0, 1000, 1000]
    assert "pass caller= to meter()" in bot.log()


async def test_a_scheduled_job_is_not_charged_to_whoever_last_touched_the_scheduler(bot):
    await bot.configure(SETTINGS)
    before = await used(bot, "@unattributed")
    await bot.tell(14, 1, "/unpause")
    await until(lambda: "the digest is done" in bot.log())
    assert (await used(bot, 14), await used(bot, "@unattributed") - before) == (0, 1000)


async def test_a_worker_that_shows_no_asker_is_charged_to_no_chat(bot):
    await bot.configure(SETTINGS)
    before = await used(bot, "@unattributed")
    for group in (15, 16):
        await bot.tell(group, 1, "/order")
    assert (await used(bot, 15), await used(bot, "@unattributed") - before) == (0, 2000)


async def test_only_at_bot(bot):
    await bot.configure(SETTINGS | {"groups": [{"group_id": 5, "only_at_bot_llm": True}]})
    for woken in ("weir hello", "weir free", "hey there"):
        assert await bot.tell(6, 1, woken, at=False) in (["ok"], ["unmetered"])
        assert await bot.tell(5, 1, woken, at=False) in ([], ["fell through"])
    everyone = {"type": "at", "data": {"qq": "all"}}
    assert await bot.tell(5, 1, "hey", at=False, extra=[everyone]) == []
    assert await used(bot, 5) == 0
    assert await bot.tell(5, 1, "hello") == ["ok"]
    assert await bot.tell(5, 1, "hello", at=False, before=[QUOTE]) == ["ok"]
    assert await bot.tell(5, 1, "/ask hello", at=False) == ["ok"]
    assert await bot.tell(5, 1, "weir sign", at=False) == ["signed"]


async def test_wake_words_stop_at_the_limit(bot):
    await bot.configure(ladder(1000, block_wake_words_after_limit=True))
    assert [await bot.tell(7, 1, "hey", at=False) for _ in range(2)] == [["ok"], []]
    assert await bot.tell(7, 1, "hello") == ["ok"]
    assert bot.llm.calls[-1].model == "cheap"


async def test_the_context_cap_trims_only_the_copy(bot):
    await bot.configure(SETTINGS | {"groups": [{"group_id": 8, "context_limit_05": True}]})
    assert await bot.tell(8, 1, "/history") == ["kept 202"]
    sent = bot.llm.calls[-1].messages
    assert (sent[0]["content"], sent[1]["role"], sent[-1]["content"]) == ("be kind", "user", "now")
    assert 8 <= len(sent) <= 50
    await bot.tell(9, 1, "/history")
    assert len(bot.llm.calls[-1].messages) == 202


async def test_a_failed_call_is_free_and_an_unreported_one_is_not(running):
    await running.configure(SETTINGS)
    running.llm.script = lambda body: Answer(status=500)
    assert await running.tell(10, 1, "hello") == []
    assert await used(running, 10) == 0
    running.llm.script = lambda body: Answer()
    assert await running.tell(10, 1, "/careless") == ["finished"]
    assert await used(running, 10) > 0


async def test_superusers_get_one_alert(bot):
    await bot.configure(SETTINGS | {"daily_token_limit": 5000})
    for _ in range(4):
        await bot.tell(11, 1, "hello")

    def alerts():
        return [text for text in bot.qq.heard(None, SUPERUSER) if "group11" in text]

    [alert] = await until(alerts)
    assert "80%" in alert


@pytest.mark.parametrize(("group", "end"), [(12, "stop"), (13, "kill")])
async def test_usage_and_cooldowns_outlast_the_process(bot, group, end):
    await bot.configure(SETTINGS | {"daily_token_limit": 1000})
    assert await bot.tell(group, group, "/roll", at=False) == ["rolled ", "again?", "fell through"]
    assert await bot.tell(group, 1, "hello") == ["ok"]
    await getattr(bot, end)()
    await bot.start()
    assert await bot.tell(group, 1, "hello") == ["spent 1000/1000"]
    [notice] = await bot.tell(group, group, "/dice")
    assert "cooling down" in notice
