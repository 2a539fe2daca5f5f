import random
from datetime import date, datetime, timedelta

import pytest

from botweir import Caller
from botweir.budget.periods import HOUR_MS, Calendar
from tests.support.weirs import spend


def ms(moment):
    return int(datetime.fromisoformat(moment).timestamp()) * 1000


async def test_the_reset_follows_the_named_zone_across_a_restart(start, clock):
    settings = {"timezone": "Asia/Shanghai", "refresh_time": "04:30", "daily_token_limit": 1000}
    clock.set("2027-03-10T20:10:00+00:00")
    assert await spend(await start(**settings)) == "main"
    clock.set("2027-03-10T20:29:59+00:00")
    assert await spend(await start(**settings)) == "spent"
    clock.advance(1)
    assert await spend(await start(**settings)) == "main"
    assert await spend(await start(**settings)) == "spent"


@pytest.mark.parametrize(("reset", "day"), [("02:30", date(2027, 3, 14)), ("01:30", date(2027, 11, 7))])
def test_daylight_saving_gives_exactly_one_reset(reset, day):
    calendar = Calendar("America/New_York", reset)
    first = calendar.start_of(day - timedelta(days=2))
    windows = {
        Calendar("America/New_York", reset).window("day", at)
        for at in range(first, first + 95 * HOUR_MS, 600_000)
    }
    assert sorted(calendar.local(window.start).date() for window in windows) == [
        day + timedelta(days=n) for n in (-2, -1, 0, 1)
    ]


def test_weeks_and_months_turn_over_at_the_reset_time():
    calendar = Calendar("UTC", "04:00")
    before = ms("2027-03-01T03:59:59+00:00")  # a Monday
    assert calendar.window("month", before) == (ms("2027-02-01T04:00Z"), ms("2027-03-01T04:00Z"))
    assert calendar.window("week", before) == (ms("2027-02-22T04:00Z"), ms("2027-03-01T04:00Z"))
    assert calendar.window("month", before + 1000).end == ms("2027-04-01T04:00Z")


@pytest.mark.parametrize("change", [{"refresh_time": "04:17"}, {"timezone": "Asia/Kathmandu"}])
async def test_a_new_reset_time_keeps_the_count(start, change):
    weir = await start(daily_token_limit=1000)
    await spend(weir)
    weir.configure({"timezone": "UTC", "daily_token_limit": 1000, **change})
    assert await spend(weir) == "spent"


async def test_a_new_reset_time_applies_at_once_while_nothing_is_spent(start):
    weir = await start()
    weir.configure({"timezone": "UTC", "refresh_time": "12:10"})
    [reading] = await weir.admission.readings(Caller(1, 7))
    assert reading.budget.meter.end == ms("2027-03-10T12:10Z")


@pytest.mark.parametrize("seed", range(40))
def test_periods_follow_one_another_through_any_changes(seed):
    rng, begun, now = random.Random(seed), {"day": [], "week": [], "month": []}, ms("2027-02-25T00:00Z")
    for _ in range(60):
        zone = rng.choice(("UTC", "Asia/Shanghai", "America/New_York", "Pacific/Kiritimati"))
        calendar = Calendar(zone, f"{rng.randrange(24):02}:{rng.choice((0, 15)):02}", begun)
        now += rng.randrange(14 * HOUR_MS)
        for (period, windows), days in zip(begun.items(), (1, 7, 28), strict=True):
            window = calendar.window(period, now)
            assert window.start <= now < window.end
            if window not in windows:
                assert not windows or window.start == windows[-1].end
                assert 0.6 < (window.end - window.start) / (days * 24 * HOUR_MS) < 1.9
                windows.append(window)


async def test_a_call_settles_into_the_period_in_which_it_started(start, clock):
    clock.set("2027-03-10T23:59:59+00:00")
    weir = await start(daily_token_limit=1000)

    async def past_midnight():
        clock.advance(5)

    await spend(weir, during=past_midnight)
    assert [await spend(weir), await spend(weir)] == ["main", "spent"]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_clock_set_back_across_the_reset_reopens_nothing(start, clock, restart):
    clock.set("2027-03-10T00:10:00+00:00")
    weir = await start(daily_token_limit=1000)
    await spend(weir)
    clock.advance(-3600)
    if restart:
        weir = await start(daily_token_limit=1000)
    assert await spend(weir) == "spent"
    weir.clock.watch()
    assert "went back" in weir.problems.current["clock"].en


async def test_a_clock_set_forward_and_corrected_gives_each_day_one_allowance(start, clock):
    weir = await start(daily_token_limit=1000)
    await spend(weir)
    clock.advance(24 * 3600)
    weir.clock.watch()
    assert "jumped" in weir.problems.current["clock"].en
    assert [await spend(weir), await spend(weir)] == ["main", "spent"]
    for step in (-24 * 3600, 24 * 3600):
        clock.advance(step)
        assert await spend(weir) == "spent"


async def test_purging_detail_lowers_no_monthly_counter(start, clock):
    budgets = [{"scope": "member", "period": "month", "limit": 2000}]
    await spend(await start(budgets=budgets))
    clock.advance(10 * 86_400)
    weir = await start(budgets=budgets)
    await weir.purge()
    assert await weir.store.reports.calls("1", "7", 0) == []
    weir = await start(budgets=budgets)
    assert [await spend(weir), await spend(weir)] == ["main", "spent"]
