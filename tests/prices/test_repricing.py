"""A new price, or a new currency, reaches the spend that is booked already."""

import asyncio
import secrets
import sqlite3
import zipfile
from contextlib import AsyncExitStack, closing
from decimal import Decimal

import pytest

from botweir import Caller, Usage, Weir
from botweir.admin.quota.command import quota
from botweir.budget.meters import NANO, Meter
from botweir.budget.prices.corrections import repriced
from tests.support.docs import ROOT
from tests.support.qq import until
from tests.support.weirs import spend

DAY = 86_400
FOREVER = 2**60
OPEN = {"daily_token_limit": -1, "timezone": "UTC"}
CAPPED = OPEN | {"budgets": [{"scope": "global", "period": "month", "unit": "cost", "limit": 200}]}
MILLION = Usage(10**6)


def row(price, **more):
    return {"model": "main", "input": price, "output": price, **more}


async def costs(weir):
    """The ledger's cost, which every kind of sum and meter must agree on."""
    await weir.pricing.keep_up()
    reports, found = weir.store.reports, set()
    for by in ("account", "user", "model", "purpose"):
        found.add(sum(totals.cost for totals in (await reports.totals(by, 0, FOREVER)).values()))
    meters = [Meter((), users, (), "cost", 0, FOREVER) for users in ((), ("7",))]
    found.update(level.used for level in await weir.store.levels(meters))
    (total,) = found
    return Decimal(total) / NANO


def to_next_month(weir, clock):
    now = weir.clock.now()
    clock.advance((weir.rules.calendar.window("month", now).end - now) / 1000 + 60)


async def test_a_guess_keeps_the_bot_answering_until_the_real_price_frees_the_budget(start):
    weir = await start(**CAPPED)
    assert [await spend(weir, tokens=MILLION) for _ in range(7)] == ["main"] * 6 + ["spent"]
    assert await costs(weir) == 210
    assert (await weir.store.reports.totals("model", 0, FOREVER))["main"].guessed == 210 * NANO
    assert "guessed/main" in weir.problems.urgent

    weir.configure(CAPPED | {"prices": [row(2)]})
    assert await costs(weir) == 12 and not weir.problems.current
    assert (await weir.store.reports.totals("model", 0, FOREVER))["main"].guessed == 0
    calls = await weir.store.reports.calls("1", None, 0)
    assert {(call.cost, call.price) for call in calls} == {(2 * NANO, "row:main")}
    weir = await start(**CAPPED, prices=[row(2)])
    assert await spend(weir, tokens=MILLION) == "main" and await costs(weir) == 14


async def test_a_month_is_repriced_after_its_single_calls_are_gone(start, clock):
    weir = await start(**OPEN, prices=[row(1)])
    await spend(weir, tokens=MILLION)
    to_next_month(weir, clock)
    clock.advance(8 * DAY)
    for usage in (Usage(20_000, cache_write=10_000), Usage(20_000), MILLION):
        await spend(weir, tokens=usage)
    clock.advance(DAY / 2)
    await spend(weir, tokens=Usage(10_000))
    clock.advance(5 * DAY)
    await weir.purge()
    assert not await weir.store.reports.calls("1", None, 0)

    rows = [row(100, cache_write=200), row(200, above="32k"), row(1000, hours="12:00-13:00")]
    weir = await start(**CAPPED, prices=rows)
    await weir.pricing.keep_up()
    assert (await weir.admission.readings(Caller(1, 7)))[0].level.used == (3 + 2 + 200 + 10) * NANO
    assert await spend(weir) == "spent"
    assert (await weir.store.reports.totals("account", 0, FOREVER))["1"].cost == 216 * NANO


async def test_a_new_currency_converts_all_spend_once(start, clock):
    weir = await start(**OPEN, prices=[row(14)])
    for _ in range(2):
        await spend(weir, tokens=MILLION)
        await spend(weir, tokens=MILLION, model="mystery")
        assert await costs(weir) % 49 == 0
        to_next_month(weir, clock)
    await spend(weir, tokens=MILLION)
    for currency, total in (("USD", 16), ("USD", 16), ("CNY", 112)):
        weir = await start(**OPEN, prices=[row(14)], currency=currency)
        assert await costs(weir) == total


async def test_spend_that_the_first_release_left_without_a_price(tmp_path, clock):
    with zipfile.ZipFile(ROOT / "tests/store/format_1/stored.zip") as archive:
        archive.extractall(tmp_path)
    folder = tmp_path / "backup"
    with closing(sqlite3.connect(folder / "ledger.db")) as db, db:
        for table in ("totals", "accounts", "members"):
            db.execute(f"UPDATE {table} SET cost = 0, unpriced = calls")
        for table in ("calls", "inbox"):
            db.execute(f"UPDATE {table} SET cost = NULL")
    day = 20_000 * DAY * 10**9
    for price in (1000, 3000):
        values = OPEN | {"prices": [row(price, model="*")]}
        async with Weir(values, folder, clock=lambda: day + DAY * 10**9 // 2) as weir:
            await weir.pricing.keep_up()
            for by in ("account", "user", "purpose"):
                found = (await weir.store.reports.totals(by, day // 10**6, FOREVER)).values()
                assert found and all((t.cost, t.unpriced) == (t.tokens * price * 1000, 0) for t in found)


@pytest.fixture
async def nodes(tmp_path, redis_server):
    values = CAPPED | {"store": f"{redis_server.url}?prefix={secrets.token_hex(4)}"}
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(Weir(values, tmp_path / name)) for name in "abc"]


async def agree(nodes, total):
    async def has_total():
        levels = [(await node.admission.readings(Caller(1, 7)))[0].level.used for node in nodes]
        return levels == [total * NANO] * len(nodes)

    await until(has_total)
    assert await asyncio.gather(*map(costs, nodes)) == [total] * len(nodes)


async def test_nodes_reprice_once_between_them(nodes):
    for node in nodes:
        await spend(node, tokens=MILLION)
    for price in (2, 50, 2):
        await nodes[0].change_settings(lambda values, price=price: values.update(prices=[row(price)]))
        await until(
            lambda price=price: all(n.settings.prices and n.settings.prices[0].input == price for n in nodes)
        )
        await agree(nodes, 3 * price)


async def test_a_correction_that_was_booked_twice_is_put_right(start):
    weir = await start(**OPEN, prices=[row(10)])
    await spend(weir, tokens=MILLION)
    reports = weir.store.reports
    lots = list(await reports.lots(0, FOREVER, await reports.priced(0, FOREVER)))
    weir.configure(OPEN | {"prices": [row(12)]})
    assert await costs(weir) == 12
    await weir.store.book("late", (), [part for lot in lots for part in repriced(lot, weir.tariff("main"))])
    assert await costs(weir) == 14
    assert await costs(await start(**OPEN, prices=[row(12)])) == 12


async def test_admins_hear_again_when_the_real_price_passes_a_mark(start):
    for prices, calls in (([], 5), ([row(20)], 3)):
        weir = await start(**CAPPED, prices=prices, language="en")
        await weir.pricing.keep_up()
        for _ in range(calls):
            await spend(weir, tokens=MILLION)
        await weir.alerts.deliver()
        assert sum("80% or more" in alert for alert in weir.host.told) == 1


async def test_a_grant_in_dollars_is_converted(start):
    weir = await start(**CAPPED)
    await quota(weir, Caller(1, 9, is_admin=True), "grant $5 global")
    assert (await weir.admission.readings(Caller(1, 7)))[0].level.granted == 35 * NANO


async def test_a_new_currency_converts_grants_once(start):
    weir = await start(**CAPPED)
    await weir.pricing.keep_up()
    await quota(weir, Caller(1, 9, is_admin=True), "grant 70CNY global")
    for _ in range(2):
        weir = await start(**CAPPED, currency="USD")
        await weir.pricing.keep_up()
        (reading,) = await weir.read(weir.rules.pools(weir.clock.now()))
        assert reading.level.granted == 10 * NANO


async def test_progress_shows_and_the_latest_day_goes_first(start, clock, monkeypatch):
    weir = await start(**OPEN, prices=[row(1)])
    to_next_month(weir, clock)
    for _ in range(3):
        clock.advance(DAY)
        await spend(weir, tokens=MILLION)
    await weir.pricing.keep_up()
    book, days, shown = weir.store.book, [], []

    async def watched(batch_id, calls, corrections):
        days.append(corrections[0].day_start)
        shown.extend((done, total) for _, done, total in weir.progress.values())
        return await book(batch_id, calls, corrections)

    monkeypatch.setattr(weir.store, "book", watched)
    weir.configure(OPEN | {"prices": [row(2)]})
    assert await costs(weir) == 6 and not weir.progress
    assert days == sorted(days, reverse=True)
    assert [done for done, _ in shown] == [0, 1, 2] and all(done < total for done, total in shown)


async def test_what_the_first_release_spent_today_does_not_use_up_the_first_paced_day(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/store/format_1/stored.zip") as archive:
        archive.extractall(tmp_path)
    folder, noon = tmp_path / "backup", (20_000 * DAY + DAY // 2) * 10**9
    with closing(sqlite3.connect(folder / "ledger.db")) as db, db:
        for table in ("totals", "accounts", "members"):
            db.execute(f"UPDATE {table} SET cost = 0, unpriced = calls")
        db.execute("DELETE FROM inbox")
    values = OPEN | {"prices": [row(1000, model="*")], "monthly_budget": 1000}
    async with Weir(values, folder, clock=lambda: noon) as weir:
        await weir.admission.pacing.keep_up()
        await weir.pricing.keep_up()
        (pool,) = weir.rules.pools(weir.clock.now())
        pace = await weir.admission.pacing.pace(pool, weir.clock.now())
        assert pace.plan.before > 0 and pace.spent == 0
