"""No change of clock, zone or reset time gives a fresh allowance, loses data or stops a group for longer."""

import shutil
from contextlib import AsyncExitStack

import pytest

from botweir import Caller, Weir
from botweir.budget.meters import Call
from botweir.testing import ManualClock
from tests.support.qq import until
from tests.support.weirs import RecordingHost, spend

HOUR, DAY = 3600, 86_400
MOVES = [{"refresh_time": "12:15"}, {"refresh_time": "12:45"}, {"timezone": "Pacific/Auckland"}]


class Bot:
    """Starting it again is a restart on the same data. Each call spends a day's allowance."""

    def __init__(self, folder, store):
        self.folder, self.clock, self.weir = folder, ManualClock("2027-03-10T12:30Z"), None
        self.settings = {"store": store, "timezone": "UTC", "daily_token_limit": 1000}

    async def start(self, **changes):
        await self.stop()
        self.settings |= changes
        self.weir = Weir(self.settings, self.folder, host=RecordingHost(), clock=self.clock)
        await self.weir.open()
        return self.weir

    async def stop(self):
        if self.weir:
            await self.weir.close()

    async def change(self, restart, **changes):
        if restart:
            await self.start(**changes)
        else:
            self.settings |= changes
            self.weir.configure(self.settings)

    async def served(self, caller=None):
        return [await spend(self.weir, caller) for _ in range(4)].count("main")


@pytest.fixture(params=["sqlite", "redis"])
async def bot(request, tmp_path):
    store = request.getfixturevalue("redis_server").fresh_url() if request.param == "redis" else ""
    bot = Bot(tmp_path / "a", store)
    yield bot
    await bot.stop()


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("move", MOVES)
async def test_the_running_day_keeps_its_spend_its_grant_and_its_end(bot, move, restart):
    weir = await bot.start()
    await spend(weir)
    await weir.grants.grant(Caller(1), 1000)
    await bot.change(restart, **move)
    assert await bot.served() == 1
    bot.clock.set("2027-03-10T23:59Z")
    await bot.start()
    assert await bot.served() == 0
    for moment, served in (("11T00:00", 1), ("11T13:00", 0), ("12T13:00", 1), ("13T13:00", 1)):
        bot.clock.set(f"2027-03-{moment}Z")
        assert await bot.served() == served, moment
    calendar, now = bot.weir.rules.calendar, bot.weir.clock.now()
    assert calendar.show(calendar.window("day", now).end).endswith(move.get("refresh_time", "00:00"))


async def test_the_running_month_outlasts_a_move_on_its_last_day(bot):
    bot.clock.set("2027-03-31T15:00Z")
    await spend(await bot.start(budgets=[{"scope": "global", "period": "month", "limit": 1000}]))
    await bot.start(timezone="Asia/Shanghai")
    bot.clock.advance(2 * HOUR)
    assert await bot.served(Caller(2, 7)) == 0
    bot.clock.advance(7 * HOUR)
    assert await bot.served(Caller(2, 7)) == 1


async def test_the_hosts_zone_stands_in_for_an_empty_one(bot, monkeypatch):
    monkeypatch.setattr(RecordingHost, "timezone", lambda self: "Asia/Shanghai")
    weir = await bot.start(timezone="")
    assert await bot.served() == 1
    bot.clock.set("2027-03-10T16:00Z")
    assert (str(weir.rules.calendar.zone), await bot.served()) == ("Asia/Shanghai", 1)


async def test_a_day_that_only_the_ledger_knows_of_is_kept_too(bot):
    weir = await bot.start()
    now = weir.clock.now()
    day = weir.rules.calendar.window("day", now).start
    await weir.store.book("old", [Call("a", now, day, "1", "7", "main", "chat", 1000, 0, 0, None)])
    bot.clock.set("2027-03-10T17:00Z")
    await bot.start(timezone="Asia/Shanghai")
    assert await bot.served() == 0


async def test_a_node_that_joins_after_a_move_counts_the_same_day(redis_server, tmp_path):
    url = redis_server.fresh_url()
    async with AsyncExitStack() as stack:
        old, new = (Bot(tmp_path / name, url) for name in "ab")
        stack.push_async_callback(new.stop)
        await spend(await old.start())
        await old.stop()
        new.clock.advance(HOUR)
        await new.start(refresh_time="13:00")
        assert await new.served() == 0


@pytest.mark.parametrize("days", [3, 40, 400])
async def test_a_start_with_the_clock_ahead_loses_nothing(bot, days):
    weir = await bot.start(daily_token_limit=-1, user_daily_token_limit=1000, private_daily_token_limit=1000)
    for caller in (Caller(1, 7), Caller(None, 7)):
        await spend(weir, caller)
    await weir.grants.grant(Caller(1, 8), 1000)
    await bot.stop()
    bot.clock.advance(days * DAY)
    weir = await bot.start()
    await spend(weir, Caller(2, 9))
    await weir.purge(weir.clock.trusted())
    await bot.stop()
    bot.clock.advance(-days * DAY)
    weir = await bot.start()
    assert len(await weir.store.reports.calls("1", "7", 0)) == 1
    assert [await bot.served(caller) for caller in (Caller(1, 7), Caller(None, 7), Caller(1, 8))] == [0, 0, 2]


async def test_totals_and_grants_outlast_two_days_on_a_wrong_clock(bot):
    weir = await bot.start(daily_token_limit=-1, user_daily_token_limit=1000)
    await spend(weir)
    await weir.grants.grant(Caller(1, 7), 1000)
    for days in (100, 1):
        bot.clock.advance(days * DAY)
        await spend(weir)
        await weir.purge()
    bot.clock.advance(-101 * DAY)
    await bot.start()
    assert await bot.served() == 1


@pytest.mark.parametrize("runs_meanwhile", [False, True])
async def test_a_call_booked_ahead_leaves_one_allowance_a_day(bot, runs_meanwhile):
    weir = await bot.start()
    await spend(weir)
    bot.clock.advance(5 * DAY)
    await spend(weir, tokens=10)
    if runs_meanwhile:
        bot.clock.advance(-5 * DAY)
        assert await bot.served() == 0
    bot.clock.set("2027-03-13T13:00Z")
    for _ in range(4):
        await bot.start()
        assert await bot.served() == 1
        await bot.start()
        assert await bot.served() == 0
        bot.clock.advance(DAY)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("back", [13 * HOUR, 3 * DAY, 20_000 * DAY])
async def test_a_clock_set_back_gives_no_allowance_and_stops_nobody_for_over_a_day(bot, back, restart):
    await spend(await bot.start())
    bot.clock.advance(-back)
    await bot.change(restart)
    assert await bot.served() == 0
    bot.clock.advance(23 * HOUR)
    await bot.change(restart)
    assert await bot.served() == 0
    bot.clock.advance(2 * HOUR)
    assert await bot.served() == 1


@pytest.mark.parametrize(("period", "days"), [("week", 4), ("month", 25)])
async def test_a_budget_on_people_that_is_added_today_sees_its_whole_period(bot, period, days):
    bot.clock.set("2027-03-01T12:00Z")
    weir = await bot.start()
    await spend(weir)
    for _ in range(4):
        bot.clock.advance(days * DAY / 4)
        await spend(weir, Caller(2, 8))
    await weir.purge()
    await bot.start(budgets=[{"scope": "user", "period": period, "limit": 1000}])
    assert await bot.served() == 0


async def test_peoples_totals_go_once_their_month_is_over(bot):
    weir = await bot.start()
    await spend(weir)
    for days in (30, 1, 1):
        bot.clock.advance(days * DAY)
        await spend(weir, Caller(1, 8))
    await weir.purge()
    assert set(await weir.store.reports.totals("user", 0, weir.clock.now() + 1, "1")) == {"8"}


async def test_a_notice_given_on_a_wrong_clock_silences_no_later_one(tmp_path):
    clock = ManualClock()
    async with Weir({}, tmp_path, clock=clock) as weir:
        assert await weir.once.first("stop", 60_000)
        clock.advance(-5 * DAY)
        assert [await weir.once.first("stop", 60_000) for _ in range(2)] == [True, False]


async def test_the_clock_and_the_periods_are_kept_without_a_clean_stop(tmp_path):
    bot = Bot(tmp_path / "running", "")
    weir = await bot.start()
    await spend(weir)
    await until((weir.data_dir / "clock.json").exists)
    await weir.store.reports.span()  # waits for the ledger's writes
    crashed = Bot(shutil.copytree(weir.data_dir, tmp_path / "crashed"), "")
    await bot.stop()
    crashed.clock.advance(-3 * DAY)
    await crashed.start(refresh_time="12:31")
    assert await crashed.served() == 0
    await crashed.stop()
