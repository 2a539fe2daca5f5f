"""The first start on a ledger of release 0.1.0: how soon the bot answers, and how it answers meanwhile.

The ledger has a year of calls by 1,000 groups: that release's own code writes one day, and SQL repeats it.
By default a ledger keeps single calls for two days, and members' totals for the month; with `detail_hours`
at its highest it keeps them all. No call had a price.

It is the 30th of the month, and the new release starts with a `monthly_budget`. So it migrates the file,
counts each budget for the first time, and prices the month. Times are by the wall clock, from `Weir(...)`,
with the file in the system's cache. `python -m bench.upgrade 1000000` picks the sizes, each with both kinds
of ledger. Ten million calls in full detail take 6 GB of disk, and so run only when asked for.
"""

import asyncio
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from botweir import Weir
from botweir.budget.periods import DAY_MS
from botweir.store.sqlite import rollups
from botweir.store.sqlite.store import LEDGER_FILE
from tests.support.releases import first_release

from ._meanwhile import call, calls_during, usual_and_slowest
from .report import table

LEDGERS = ((10**5, False), (10**6, False), (10**6, True), (10**7, False))  # calls, and if all are in detail
DAYS, MONTH_DAYS = 365, 30
TODAY = int(datetime(2026, 12, MONTH_DAYS, tzinfo=UTC).timestamp() * 1000)
NOW = TODAY + DAY_MS - 1
SETTINGS = {
    "timezone": "UTC",
    "monthly_budget": 10**6,
    "daily_token_limit": 10**9,
    "prices": [{"model": "*", "input": 1, "output": 1}],
}
ONE_DAY = f"""
import sys
sys.path.insert(0, "src")
from bench import ledger
ledger._MADE_UP = ledger._MADE_UP.replace("1000 * (a % 900)", "NULL")
ledger.fill(sys.argv[1], int(sys.argv[2]), 1, 0, end={TODAY + DAY_MS})
"""
SUMS = ("calls", "input", "cached", "output", "cost", "estimated", "trimmed", "unpriced")


def one_day(release, folder, calls):
    subprocess.run([sys.executable, "-c", ONE_DAY, folder, str(calls // DAYS)], cwd=release, check=True)
    return Path(folder, LEDGER_FILE)


def repeat(day, ledger, in_detail):
    kept = {} if in_detail else {"calls": 2, "members": MONTH_DAYS}
    with closing(sqlite3.connect(ledger, isolation_level=None)) as db:
        with closing(sqlite3.connect(day)) as source:
            source.backup(db)
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        db.execute("ATTACH ? AS day", (str(day),))
        db.execute("BEGIN")
        low = f"WHERE slot IN (SELECT slot FROM day.slots WHERE tier <= {rollups.DAY})"
        for name in ("slots", "totals", "accounts", "members", "calls"):
            db.execute(f"DELETE FROM main.{name}")
            columns = [column[1] for column in db.execute(f"PRAGMA table_info({name})")]
            for ago in reversed(range(kept.get(name, DAYS))):
                moved = {time: f"{time} - {ago * DAY_MS}" for time in ("first", "last", "at", "day_start")}
                moved |= {"slot": f"slot - {ago * DAY_MS * 64}", "id": f"id || '/{ago}'"}
                moved["detailed"] = str(int(ago < kept.get("calls", DAYS)))
                rows = f"{', '.join(moved.get(column, column) for column in columns)} FROM day.{name}"
                db.execute(f"INSERT INTO main.{name} SELECT {rows} {'' if name == 'calls' else low}")
        for tier in range(rollups.DAY + 1, rollups.TOP + 1):
            slot = rollups.above(tier).replace("rollup", "slot")
            below = f"WHERE slot IN (SELECT slot FROM main.slots WHERE tier = {tier - 1})"
            sums = ", ".join(f"sum({name})" for name in SUMS)
            db.execute(
                f"INSERT INTO main.accounts SELECT {slot}, account, {sums}, max(last)"
                f" FROM main.accounts {below} GROUP BY 1, 2"
            )
            db.execute(
                f"INSERT INTO main.slots SELECT {slot}, {tier}, min(first), max(last), min(detailed)"
                f" FROM main.slots {below} GROUP BY 1"
            )
        db.execute("COMMIT")
        # On disk, or the bot's first sync would have to write it all.
        db.executescript("PRAGMA main.synchronous = FULL; PRAGMA main.journal_mode = WAL")


async def first_start(folder, in_detail):
    settings = SETTINGS | ({"detail_hours": 24 * 3660} if in_detail else {})
    began = time.perf_counter()
    async with Weir(settings, folder, clock=lambda: NOW * 10**6) as weir:
        await call(weir, 0)
        answered = time.perf_counter() - began
        waits = await calls_during(weir, weir.pricing.keep_up())
        priced = time.perf_counter() - began
        month = await weir.store.reports.totals("model", TODAY - (MONTH_DAYS - 1) * DAY_MS, NOW + 1)
        assert month and all(totals.cost == totals.tokens * 1000 for totals in month.values())
    return f"{answered:.2f} s", f"{priced:.1f} s", *usual_and_slowest(waits)


def rows(ledgers):
    for calls, in_detail in ledgers:
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as folder:
            ledger = Path(folder, LEDGER_FILE)
            repeat(one_day(first_release(Path(scratch, "release")), scratch, calls), ledger, in_detail)
            kept, size = "All" if in_detail else "Two days", f"{ledger.stat().st_size / 1e6:,.0f} MB"
            yield f"{calls:,}", kept, size, *asyncio.run(first_start(folder, in_detail))


if __name__ == "__main__":
    header = "Calls", "In detail", "File", "First answer", "Month priced", "A call meanwhile", "The slowest"
    asked_for = list(product(map(int, sys.argv[1:]), (False, True)))
    table("Upgrading from 0.1.0", header, rows(asked_for or LEDGERS))
