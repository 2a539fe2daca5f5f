"""The embedded store: the cost of a call, and of each report, as history grows.

`python -m bench.ledger 1000000 10000000` picks the sizes. Ten million calls take minutes to make.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from bench.report import table
from botweir.budget.meters import Call, Claim, Meter
from botweir.budget.periods import DAY_MS, HOUR_MS
from botweir.common.problems import Problems
from botweir.store.connect import make_store
from botweir.store.sqlite import changes, schema
from botweir.store.sqlite.ledger import transaction
from botweir.store.sqlite.store import LEDGER_FILE

FIRST_GROUP = 900_000
_STEP = 100_000

# One call in ten is the first group's; the rest spread evenly over all groups, members and models.
_MADE_UP = f"""
WITH RECURSIVE numbers(n) AS (SELECT :from UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :to),
calls(n, at, a, b) AS (SELECT n, :end - :span + n * :span / :calls,
    n * 2654435761 % 4294967291 * 48271 % 2147483647,
    n * 40503 % 1000003 * (n % 9973 + 1) % 999983 FROM numbers)
INSERT INTO inbox (id, at, day_start, account, user, model, purpose, input, cached, output, cost, estimated,
    trimmed, excerpt, nickname, group_name, checkpoint, plugin, price, tariff)
SELECT printf('%09d', n), at, at - (at - :day_start % {DAY_MS}) % {DAY_MS},
    CAST({FIRST_GROUP} + (b % 10 > 0) * (a % :groups) AS TEXT), CAST(10000 + b / 10 % 200 AS TEXT),
    CASE a / 1000 % 10 WHEN 0 THEN 'small' WHEN 1 THEN 'vision' ELSE 'main' END,
    CASE b / 2000 % 10 WHEN 0 THEN 'tool' WHEN 1 THEN 'compression' ELSE 'chat' END,
    500 + a % 900, a % 400, 50 + b % 200, 1000 * (a % 900), 0, 0, 'what is the weather', 'member', 'group', 0,
    CASE b / 2000 % 10 WHEN 2 THEN 'memory' WHEN 3 THEN 'drawing' ELSE '' END, :price, :tariff
FROM calls
"""


def fill(
    data_dir, calls, days, day_start, end=None, groups=1000, member_days=32, call_days=2, priced=("", "")
):
    """Write a ledger of `calls` calls over the `days` before `end`. `day_start` is that of any budget day.

    `priced` is each call's `price` and `tariff`.
    """
    end = end or now()
    sizes = {"end": end, "span": days * DAY_MS, "calls": calls, "groups": groups, "day_start": day_start}
    sizes["price"], sizes["tariff"] = priced
    with closing(schema.read_write(Path(data_dir, LEDGER_FILE))) as db:
        db.executescript("PRAGMA secure_delete = OFF; PRAGMA cache_size = -200000")
        kept = [("calls_before", end - call_days * DAY_MS), ("members_before", end - member_days * DAY_MS)]
        changes.apply(db, [("facts", kept)])
        for start in range(0, calls, _STEP):
            with transaction(db):
                db.execute(_MADE_UP, sizes | {"from": start, "to": min(start + _STEP, calls)})
                changes.roll_up(db)


def now():
    return time.time_ns() // 10**6


def views(reports, days, member):
    today, hour, group = now() // DAY_MS * DAY_MS, now() // HOUR_MS * HOUR_MS, str(FIRST_GROUP)
    hours = [hour + n * HOUR_MS for n in range(-23, 2)]
    month, everything = ([today + n * DAY_MS for n in range(-back, 2)] for back in (29, days))
    ranges = [(today - (days - n) * DAY_MS, today - n * DAY_MS) for n in range(1, 11)]
    return {
        "Today by group": [lambda: reports.totals("account", today, today + DAY_MS)],
        "24 hours by model": [lambda: reports.series("model", hours)],
        "30 days by purpose": [lambda: reports.series("purpose", month)],
        "30 days by plugin": [lambda: reports.series("plugin", month)],
        "Every day by model": [lambda: reports.series("model", everything)],
        "Every day, one group": [lambda: reports.series("model", everything, group)],
        "Top groups, 24 hours": [lambda: reports.totals("account", hours[0], hours[-1])],
        "Top groups, worst of 10 ranges": [lambda r=r: reports.totals("account", *r) for r in ranges],
        "Members, today": [lambda: reports.totals("user", today, today + DAY_MS, group)],
        "Members, 30 days": [lambda: reports.totals("user", month[0], month[-1], group)],
        "A member's calls": [lambda: reports.calls(group, member, 0, order="tokens")],
    }


async def milliseconds(work):
    """CPU time of all threads, the median of five."""
    times = []
    for _ in range(5):
        began = time.process_time()
        assert await work()
        times.append(time.process_time() - began)
    return statistics.median(times) * 1000


async def microseconds_a_call(store, callers, budgets):
    today, times = now() // DAY_MS * DAY_MS, 6400 // callers

    async def caller(number):
        for n in range(times):
            group = str(FIRST_GROUP + (number + n) % 50)
            meters = [Meter((group,), (), (), "tokens", today, today + DAY_MS + b) for b in range(budgets)]
            call = Call(
                f"{callers}.{budgets}.{number}.{n}", now(), today, group, "1", "main", "chat", 90, 0, 10, 1
            )
            await store.hold(call.id, [Claim(meter, 500, 2**60) for meter in meters])
            store.checkpoint(call)
            await asyncio.sleep(0)  # the model answers
            await store.settle(call, meters)

    began = time.process_time()
    await asyncio.gather(*map(caller, range(callers)))
    await store.reports.span()  # rolling up is part of the cost
    return (time.process_time() - began) / (times * callers) * 1e6


async def measure(folder, days):
    store = make_store("", Path(folder), Problems(), now)
    await store.open()
    (latest,) = await store.reports.calls(str(FIRST_GROUP), None, 0, limit=1)
    figures = {
        f"{name} (ms)": max([await milliseconds(work) for work in works])
        for name, works in views(store.reports, days, latest.user).items()
    }
    for callers, budgets in ((1, 1), (64, 1), (64, 10)):
        name = f"Hold and settle: {callers} at once, {budgets} in force (µs)"
        figures[name] = await microseconds_a_call(store, callers, budgets)
    await store.close()
    return figures


def main():
    columns = {}
    for calls in map(int, sys.argv[1:] or [100_000, 1_000_000]):
        for days in (30, 365):
            with tempfile.TemporaryDirectory() as folder:
                fill(folder, calls, days, day_start=0)
                columns[f"{calls:,} calls, {days} days"] = asyncio.run(measure(folder, days))
    rows = [
        [name, *(f"{column[name]:.1f}" for column in columns.values())]
        for name in next(iter(columns.values()))
    ]
    table("The ledger with 1,000 groups, CPU time", ["", *columns], rows)


if __name__ == "__main__":
    main()
