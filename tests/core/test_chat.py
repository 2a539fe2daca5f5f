import asyncio
import threading

import pytest

from botweir import Caller, Refused
from botweir.admin.quota.command import quota
from tests.support.weirs import LADDER, spend, spent

ADMIN = Caller(1, 99, is_admin=True)


async def test_quota_shows_my_usage_and_my_groups(start):
    weir = await start(language="en", daily_token_limit=10_000)
    await spend(weir, Caller(1, 7))
    await spend(weir, Caller(1, 8))
    assert await quota(weir, Caller(1, 7), "") == (
        "You, in this group: today 1,000 tokens\n"
        "This group: today 2,000/10,000 tokens\n"
        "Resets at 2027-03-11 00:00 (in 12 h)."
    )
    weir = await start(user_daily_token_limit=1000)
    assert "你在本群：今日 1,000/1,000 token，已停止" in await quota(weir, Caller(1, 7), "")
    assert await spent(weir) == {"1": 2000}


async def test_quota_is_rate_limited(start):
    weir = await start(language="en")
    replies = [await quota(weir, Caller(1, 7), "") for _ in range(20)]
    assert "cooling down" in replies[3]
    assert replies[4:] == [None] * 16


@pytest.mark.parametrize("words", ["top", "why", "set 1", "grant 1M", "reset"])
async def test_members_cannot_use_the_admin_verbs(start, words):
    weir = await start(language="en")
    assert await quota(weir, Caller(1, 7), words) == "Only the bot's admins can do that."


async def test_top_ranks_members_in_a_group_and_groups_in_private(start):
    weir = await start(language="en", groups=[{"group_id": 1, "remark": "Games"}])
    await spend(weir, Caller(1, 7, nickname="two\n1. lines {x}"), 500)
    await spend(weir, Caller(1, 8), 900)
    assert (await quota(weir, ADMIN, "TOP")).splitlines()[1:] == [
        "1. 8: 900 tokens",
        "2. two 1. lines {x} (7): 500 tokens",
    ]
    assert "1. Group Games (1): 1,400 tokens" in await quota(weir, Caller(None, 99, is_admin=True), "top")


async def test_set_applies_at_once_and_is_kept_by_the_host(start):
    weir = await start(language="en")
    assert await quota(weir, ADMIN, "set 0.1万") == "Group 1: the daily limit is now 1,000."
    assert [await spend(weir), await spend(weir)] == ["main", "spent"]
    assert weir.host.saved["groups"][0]["daily_token_limit"] == 1000
    await quota(weir, Caller(None, 99, is_admin=True), "set default group=1")
    assert await spend(weir) == "main"


@pytest.mark.parametrize(
    "words",
    ["set lots", "set -5", "set 5 7", "set", "grant 0", "grant 5元", "reset 1 2", "set 5元", "set 2 2M",
     "reset all", "grant 123456 50k", "grant 5k @Bob", "grant 50 000", "grant 5 USD", "settings 5",
     "grant 1k user=7 user=8", "grant 1k global", "set 5 global", "reset 900001"],
)  # fmt: skip
async def test_a_mistyped_verb_changes_nothing(start, words):
    weir = await start(language="en", user_daily_token_limit=1000)
    assert not (await quota(weir, ADMIN, words)).startswith(("Done", "Group"))
    assert weir.host.saved == {}
    assert await weir.store.grants(weir.clock.now()) == {}


@pytest.mark.parametrize(
    ("words", "mentioned"),
    [("grant 1k", ["7"]), ("grant 1k 7", []), ("grant user=7 1k", []), ("reset", ["7"])],
)
async def test_a_grant_for_one_member(start, words, mentioned):
    weir = await start(language="en", user_daily_token_limit=1000)
    await spend(weir)
    assert "1,000/2,000 tokens" in await quota(weir, ADMIN, words, mentioned)
    assert [await spend(weir), await spend(weir)] == ["main", "spent"]


async def test_why_explains_the_last_refusal(start):
    weir = await start(language="en", user_daily_token_limit=1000)
    assert await quota(weir, ADMIN, "why") == "Nothing was refused there lately."
    await spend(weir)
    await spend(weir)
    assert await quota(weir, ADMIN, "why", ["7"]) == (
        "2027-03-10 12:00 Group 1, 7\n"
        "Stopped by the member's daily limit: 1,000/1,000 tokens today. Until 2027-03-11 00:00:00."
    )
    assert await quota(weir, ADMIN, "why 8") == "Nothing was refused there lately."


async def test_each_alert_is_sent_once_a_period_also_across_restarts(start, clock):
    told = []

    async def restart_and_spend(calls):
        for _ in range(calls):
            policy = {**LADDER, "fallback_token_limit": 2000}
            weir = await start(language="en", daily_token_limit=10_000, over_limit_policy=policy)
            await spend(weir)
            await weir.alerts.deliver()
            told.extend(weir.host.told)

    await restart_and_spend(13)
    assert told == [
        "[botweir] Group 1: today 8,000/10,000 tokens. That is 80% or more.",
        "[botweir] Group 1: today 10,000/12,000 tokens, on the fallback model. Resets at 2027-03-11 00:00.",
        "[botweir] Group 1: today 12,000/12,000 tokens, stopped. Resets at 2027-03-11 00:00.",
    ]
    clock.advance(86_400)
    await restart_and_spend(8)
    assert len(told) == 4


async def test_alerts_keep_their_order_when_a_refusal_overtakes_slow_commits(start):
    weir = await start(language="en", daily_token_limit=5000)
    await spend(weir)
    disk = threading.Event()
    weir.store.writer.run(lambda ledger: disk.wait(30))
    calls = [asyncio.create_task(spend(weir)) for _ in range(5)]
    assert await calls[-1] == "spent"
    delivering = asyncio.create_task(weir.alerts.deliver())
    await asyncio.sleep(0)
    disk.set()
    await asyncio.gather(delivering, *calls)
    await weir.alerts.deliver()
    low, stopped = "\n".join(weir.host.told).splitlines()
    assert "80%" in low and "stopped" in stopped


async def test_an_alert_waits_for_the_bot_to_come_online(start, clock):
    weir = await start(daily_token_limit=1000)
    weir.host.online = False
    await spend(weir)
    await weir.alerts.deliver()
    weir.host.online = True
    clock.advance(60)
    await weir.alerts.deliver()
    assert len(weir.host.told) == 1


async def test_the_daily_summary_comes_once_after_the_reset(start, clock):
    weir = await start(language="en", alerts={"daily_summary": True})
    await spend(weir)
    clock.advance(86_400)
    for _ in range(2):
        await weir.alerts.deliver()
    assert weir.host.told == [
        "[botweir] LLM spend on 2027-03-10: 1,000 tokens; calls: 1\n1. Group 1: 1,000 tokens"
    ]


@pytest.mark.parametrize("was_tried", [True, False])
async def test_an_unsent_alert_outlasts_a_restart(start, was_tried):
    weir = await start(daily_token_limit=1000)
    weir.host.online = False
    await spend(weir)
    if was_tried:
        await weir.alerts.deliver()
    for expected in (1, 0):
        weir = await start(daily_token_limit=1000)
        await weir.alerts.deliver()
        assert len(weir.host.told) == expected


async def test_an_alert_on_its_way_at_a_restart_is_not_said_again(start):
    weir = await start(daily_token_limit=1000)
    sending = asyncio.Event()

    async def tell_slowly(message):
        sending.set()
        await asyncio.sleep(0.1)
        return True

    weir.host.tell = tell_slowly
    await spend(weir)
    await sending.wait()
    weir = await start(daily_token_limit=1000)
    await weir.alerts.deliver()
    assert weir.host.told == []


async def test_a_group_that_a_lowered_limit_stops_is_reported_once(start):
    await spend(await start())
    weir = await start(language="en", daily_token_limit=500)
    for _ in range(3):
        assert await spend(weir) == "spent"
        await weir.alerts.deliver()
    assert weir.host.told == [
        "[botweir] Group 1: today 1,000/500 tokens, stopped. Resets at 2027-03-11 00:00."
    ]


async def test_notices_say_which_budget_it_is(start):
    pool = {"name": "club", "scope": "global", "limit": 1000, "groups": [1, 2], "models": ["main"]}
    weir = await start(language="en", budgets=[pool])
    await spend(weir)
    await weir.alerts.deliver()
    assert "Shared by 1, 2: today 1,000/1,000 tokens (club, main), stopped" in weir.host.told[0]
    with pytest.raises(Refused, match=r"allowance \(club, main\) for today"):
        await weir.meter(Caller(1, 7), "main").__aenter__()


@pytest.mark.parametrize(
    ("words", "result"),
    [
        ("grant 50k tokens", "Group 1: today 1,000/60,000 tokens"),
        ("GRANT 5 万", "Group 1: today 1,000/60,000 tokens"),
        ("追加５万", "Group 1: today 1,000/60,000 tokens"),
        ("grant 20 calls", "Group 1: today 1/30 calls"),
        ("grant 5 cny", "Group 1: today 0.0010/6.00 CNY"),
        ("grant ￥ 5", "Group 1: today 0.0010/6.00 CNY"),
        ("grant 1000 @7", "7: today 1,000/2,000 tokens"),
        ("grant 1000 7", "7: today 1,000/2,000 tokens"),
        ("grant 5k group = 2", "Group 2: today 0/15,000 tokens"),
        ("grant 5 元 全局", "The whole bot: this month 0.0010/205.00 CNY (bill)"),
        ("reset global", "The whole bot: this month 0.0010/200.00 CNY (bill)"),
        ("设置200万", "Group 1: the daily limit is now 2,000,000."),
        ("set 2 M", "Group 1: the daily limit is now 2,000,000."),
        ("set 不限", "Group 1 now has no daily limit."),
        ("top 2", "Nothing has been spent today."),
        ("top global", "1. Group 1: 1,000 tokens · 0.0010 CNY"),
        ("7", "7: today 1,000/1,000 tokens, stopped"),
        ("group=2", "Group 2: today 0/10,000 tokens"),
        ("help", "/quota: your usage"),
    ],
)
async def test_what_people_really_type(start, words, result):
    weir = await start(
        language="en",
        daily_token_limit=10_000,
        user_daily_token_limit=1000,
        prices=[{"model": "main", "input": 1, "output": 1}],
        budgets=[
            {"scope": "group", "unit": "calls", "limit": 10},
            {"scope": "group", "unit": "cost", "limit": 1},
            {"name": "bill", "scope": "global", "period": "month", "unit": "cost", "limit": 200},
        ],
    )
    await spend(weir)
    assert result in (await quota(weir, ADMIN, words)).splitlines()


async def test_only_an_admin_sees_another_members_usage(start):
    weir = await start(language="en")
    await spend(weir)
    assert (await quota(weir, ADMIN, "", ["7"])).startswith("7: today 1,000 tokens")
    assert (await quota(weir, Caller(1, 8), "", ["7"])).startswith("You, in this group: today 0 tokens")


async def test_set_says_so_where_daily_limits_do_not_apply(start):
    weir = await start(language="en")
    assert "qq_platform_names" in await quota(weir, Caller(1, 9, platform="kook", is_admin=True), "set 5k")
    assert weir.host.saved == {}
