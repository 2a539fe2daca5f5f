"""Hourly budgets, and rows that are in force only at some hours."""

from datetime import datetime

import pytest

from botweir import Caller
from botweir.admin.api import usage
from botweir.admin.api.params import Params
from botweir.admin.quota.command import quota
from tests.support.weirs import spend

MEMBER, ADMIN = Caller(1, 7), Caller(1, 9, is_admin=True)
NIGHT = {"name": "night", "scope": "global", "limit": 0, "hours": "1点-7点"}
HOURLY = {"scope": "group", "period": "hour", "unit": "calls", "limit": 2}


def ms(moment):
    return int(datetime.fromisoformat(moment).timestamp() * 1000)


async def test_quiet_hours_say_when_they_end_and_alert_nobody(start, clock):
    weir = await start(budgets=[NIGHT])
    clock.set("2027-03-11T00:59:59+08:00")
    assert await spend(weir) == "main"
    assert "night" not in await quota(weir, ADMIN, "")
    (pool,) = (await usage.usage(weir, Params({})))["pools"]
    assert (pool["mode"], pool["changes_at"]) == ("off_hours", ms("2027-03-11T01:00+08:00"))

    clock.advance(1)
    refused = await weir.admission.precheck(MEMBER)
    assert (
        refused.message
        == "The bot's LLM use (night) is paused at these hours. Try again at 2027-03-11 07:00."
    )
    assert (await spend(weir), refused.until) == ("spent", ms("2027-03-11T07:00+08:00"))
    assert "paused until 2027-03-11 07:00" in await quota(weir, MEMBER, "")
    assert "Paused at these hours by the budget night. Until 2027-03-11 07:00" in await quota(
        weir, ADMIN, "why"
    )
    assert (await usage.usage(weir, Params({})))["states"]["stopped"] == 1

    clock.set("2027-03-11T07:00+08:00")
    assert await spend(weir) == "main"
    await weir.alerts.deliver()
    assert weir.host.told == []


async def test_a_stop_that_ends_in_quiet_hours_names_their_end(start):
    evening = {"scope": "group", "limit": 0, "hours": "23:00-02:00", "days": "周三"}
    weir = await start(daily_token_limit=1000, budgets=[evening, NIGHT])
    await spend(weir)
    assert (await weir.admission.precheck(MEMBER)).message.endswith("Try again at 2027-03-11 07:00.")
    assert "Resets at 2027-03-11 07:00" in await quota(weir, MEMBER, "")


async def test_quiet_hours_that_never_end_promise_no_time(start):
    weir = await start(budgets=[NIGHT, NIGHT | {"hours": "07:00-01:00"}])
    assert (await weir.admission.precheck(MEMBER)).until == 0


async def test_a_row_keeps_its_count_and_grant_outside_its_hours(start, clock):
    weir = await start(budgets=[{"scope": "group", "unit": "calls", "limit": 1, "hours": "18-20"}])
    assert [await spend(weir) for _ in range(2)] == ["main", "main"]
    await quota(weir, ADMIN, "grant 2calls")
    clock.set("2027-03-10T18:00+08:00")
    assert [await spend(weir) for _ in range(2)] == ["main", "spent"]
    assert (await weir.admission.precheck(MEMBER)).until == ms("2027-03-10T20:00+08:00")


@pytest.mark.parametrize(
    ("now", "end"),
    [
        ("2027-03-28T01:10+01:00", "2027-03-28T07:00+02:00"),
        ("2027-10-31T01:10+02:00", "2027-10-31T07:00+01:00"),
    ],
)
async def test_quiet_hours_follow_the_wall_clock(start, clock, now, end):
    clock.set(now)
    weir = await start(timezone="Europe/Berlin", budgets=[NIGHT])
    assert (await weir.admission.precheck(MEMBER)).until == ms(end)


@pytest.mark.parametrize("zone", ["+08:00 Asia/Shanghai", "+05:30 Asia/Kolkata"])
async def test_an_hourly_budget_turns_on_the_hour_and_alerts_once_a_day(start, clock, zone):
    offset, name = zone.split()
    weir = await start(timezone=name, refresh_time="04:20", budgets=[HOURLY])
    for hour in (13, 14, 15):
        clock.set(f"2027-03-10T{hour}:00{offset}")
        assert [await spend(weir) for _ in range(3)] == ["main", "main", "spent"]
        message = (await weir.admission.precheck(MEMBER)).message
        assert f"this hour is used up (2/2 calls). It resets at 2027-03-10 {hour + 1}:00" in message
        await weir.alerts.deliver()
    assert len(weir.host.told) == 1
    assert "this hour 2/3 calls" in await quota(weir, ADMIN, "grant 1call")
    clock.advance(86_400)
    assert [await spend(weir) for _ in range(3)] == ["main", "main", "spent"]
    await weir.alerts.deliver()
    assert len(weir.host.told) == 2


async def test_nodes_share_an_hourly_budget_with_hours_and_a_tier(start, clock, redis_server):
    tiers = [{"groups": [1], "factor": 1.5}]
    settings = {"store": redis_server.fresh_url(), "budgets": [HOURLY | {"hours": "12-14"}], "tiers": tiers}
    nodes = [await start(**settings), await start(**settings)]
    for expected in (["main"] * 3 + ["spent"], ["main"] * 3 + ["spent"], ["main"] * 4):
        assert [await spend(node) for node in nodes * 2] == expected
        clock.advance(3600)
