"""Every view of the dashboard on a large ledger, JSON encoding included.

A million calls are booked through the store, over 40 days. Booking ten million would take a quarter
of an hour, so that ledger repeats the first one's totals further back: totals are all that a ledger
keeps of old calls. Both stay in .bench_cache/ (about 1 GB), so only the first run builds them.
"""

import asyncio
import json
import random
import shutil
import sqlite3
import statistics
import time
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from zlib import crc32

from botweir import Weir
from botweir.admin.api.routes import AdminApi
from botweir.budget.meters import Call, PromptSum
from botweir.budget.periods import DAY_MS
from botweir.guard.calls.prompts import BREAK, CAP, UNASKED, with_sums
from botweir.store.sqlite import rollups
from botweir.store.sqlite.changes import SUMS
from botweir.store.sqlite.migrations import MIGRATIONS
from botweir.store.sqlite.store import LEDGER_FILE

from .report import table

# Named after the layout: queries on a ledger of an earlier one would measure nothing real.
CACHE = Path(__file__).parents[1] / ".bench_cache" / f"{crc32(str(MIGRATIONS).encode(), rollups.TOP):08x}"
GROUPS = [str(700_000_000 + n) for n in range(1000)]
BUSIEST = GROUPS[0]
MODELS = ("large", "small", "vision")
CALLS_A_DAY = 25_000
TODAY = 20_900 * DAY_MS
NOW = TODAY + DAY_MS - 60_000
ROUNDS = 7
MOVED_TIER = 4  # runs of 64 days can be repeated as they are; longer ones are summed again

PARTS = (("system", ""), ("system", "memory"), ("tools", ""), ("history", ""), ("turn", ""))
RARE = (("media", ""), (BREAK + "system", "memory"), (BREAK + "history", ""), (CAP, ""), (UNASKED, "memory"))

SETTINGS = {
    "timezone": "UTC",
    "user_daily_token_limit": "100k",
    "groups": [{"group_id": group, "remark": f"备注 {group}"} for group in GROUPS],
    "prices": [{"model": model, "input": 2, "output": 2} for model in MODELS],
    "budgets": [
        {"scope": "global", "period": "month", "unit": "cost", "limit": 20_000},
        {"scope": "group", "period": "week", "limit": "5M"},
    ],
}
VIEWS = [
    ("Today", "usage", {"limit": "30"}),
    ("Today, searched and sorted", "usage", {"limit": "30", "search": "备注 7", "sort": "time_left"}),
    ("Today, the month", "month", {}),
    ("Today, all 1,000 rows", "usage", {}),
    ("Status", "status", {}),
    *((f"History, {span}", "history", {"range": span}) for span in ("24h", "7d", "30d", "all")),
    ("History, all, busiest group", "history", {"range": "all", "group_id": BUSIEST}),
    *((f"Where it went, {span}", "breakdown", {"range": span}) for span in ("24h", "30d", "all")),
    ("Where it went, all, busiest group", "breakdown", {"range": "all", "group_id": BUSIEST}),
    ("Advice", "advice", {}),
    ("Busiest group", "usage", {"group_id": BUSIEST}),
    ("Its members", "members", {"group_id": BUSIEST}),
    ("Its calls, by cost", "calls", {"group_id": BUSIEST, "order": "cost"}),
    ("Activity", "activity", {"limit": "30"}),
    ("Activity, 330 lines", "activity", {"limit": "330"}),
    ("Activity, searched", "activity", {"limit": "30", "search": "备注 7000001", "show": "refusals"}),
    ("Settings", "settings", {}),
    ("Pickers", "choices", {}),
    ("Set-up, what a budget buys", "estimate", {"monthly_budget": "200", "context_cap": "16k"}),
    ("Export groups, CSV", "export", {"table": "groups"}),
    ("Export groups, JSON", "export", {"table": "groups", "format": "json"}),
    ("Export history, CSV", "export", {"table": "history", "range": "all"}),
    ("Export busiest group's calls, CSV", "export", {"table": "calls", "group_id": BUSIEST}),
]


def day_of_calls(day):
    """A few groups do most of the talking, as in life."""
    rng = random.Random(day)
    weights = list(accumulate(1 / (rank + 3) for rank in range(len(GROUPS))))
    for n, group in enumerate(rng.choices(GROUPS, cum_weights=weights, k=CALLS_A_DAY)):
        at, user = day + n * (NOW - TODAY) // CALLS_A_DAY, str(10_000 + int(rng.random() ** 3 * 500))
        model = rng.choices(MODELS, (3, 1, 1))[0]
        purpose = rng.choice(("chat", "chat", "chat", "tool", "caption"))
        tokens = rng.randrange(4000), rng.randrange(4000), rng.randrange(600)
        names = {"excerpt": "今天吃什么", "nickname": f"成员 {user}", "group_name": f"群 {group}"}
        call = Call(f"{day}/{n}", at, day, group, user, model, purpose, *tokens, sum(tokens) * 2000, **names)
        kinds = (*PARTS, RARE[n % len(RARE)])
        yield with_sums(call, [PromptSum(kind, plugin, tokens[0] // 5) for kind, plugin in kinds])


def open_weir(folder):
    return Weir(SETTINGS, folder, clock=lambda: NOW * 10**6)


async def book_a_million(folder):
    async with open_weir(folder) as weir:
        for ago in reversed(range(10**6 // CALLS_A_DAY)):
            day = TODAY - ago * DAY_MS
            await weir.store.book(str(day), list(day_of_calls(day)))
            await weir.purge()
        for n, group in enumerate(GROUPS * 2):  # as many stops as a ledger keeps, no two alike
            detail = {"scope": "group", "period": "day", "unit": "tokens", "used": 10**6 + n, "limit": 10**6}
            weir.activity.add(
                "spent", "daily_token_limit", group, str(10_000 + n), until=TODAY + DAY_MS, detail=detail
            )
            weir.activity.flush()


def repeat_ten_times(million, folder):
    shutil.copytree(million, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("built"))
    with closing(sqlite3.connect(folder / LEDGER_FILE)) as db, db:
        db.execute("ATTACH ? AS million", (str(million / LEDGER_FILE),))
        movable = f"SELECT rollup FROM million.rollups WHERE tier <= {MOVED_TIER}"
        for back in (n * 128 * DAY_MS for n in range(9, 0, -1)):  # whole runs of rollups
            moved = {"rollup": f"rollup - {back * 64}", "first": f"first - {back}", "last": f"last - {back}"}
            moved["detailed"] = "0"
            for name in ("rollups", "totals", "accounts", "prompts"):
                columns = (moved.get(c[1], c[1]) for c in db.execute(f"PRAGMA table_info({name})"))
                rows = f"million.{name} WHERE rollup IN ({movable})"
                if name == "prompts":  # whose old hours are dropped
                    rows += f" AND rollup IN (SELECT rollup FROM million.rollups WHERE tier = {rollups.DAY})"
                db.execute(f"INSERT INTO main.{name} SELECT {', '.join(columns)} FROM {rows}")
        for tier in range(MOVED_TIER + 1, rollups.TOP + 1):
            db.execute(
                f"DELETE FROM accounts WHERE rollup IN (SELECT rollup FROM rollups WHERE tier = {tier})"
            )
            db.execute(f"DELETE FROM rollups WHERE tier = {tier}")
            below = f"WHERE rollup IN (SELECT rollup FROM rollups WHERE tier = {MOVED_TIER})"
            rollup = rollups.above(tier)
            db.execute(
                f"INSERT INTO accounts SELECT {rollup}, account, {SUMS}, max(last)"
                f" FROM accounts {below} GROUP BY 1, 2"
            )
            db.execute(
                f"INSERT INTO rollups SELECT {rollup}, {tier}, min(first), max(last), 0"
                f" FROM rollups {below} GROUP BY 1"
            )


async def timed(request):
    """Milliseconds of wall time and of CPU, the event loop's longest stall, and the answer's size."""
    stall = 0.0

    async def watch():
        nonlocal stall
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            stall = max(stall, time.perf_counter() - before - 0.001)

    watcher = asyncio.create_task(watch())
    await asyncio.sleep(0)
    wall, cpu = time.perf_counter(), time.process_time()
    reply = await request
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    await asyncio.sleep(0.003)
    watcher.cancel()
    assert reply.status == 200, reply.body
    return wall * 1000, cpu * 1000, stall * 1000, len(reply.body)


def row(title, runs):
    walls, cpus, stalls, weights = zip(*runs, strict=True)
    figures = statistics.median(walls), walls[0], statistics.median(cpus), max(stalls)
    return title, *(f"{figure:.1f}" for figure in figures), f"{weights[0] / 1000:.0f}"


async def measure(folder):
    async with open_weir(folder) as weir:
        await weir.pricing.keep_up()  # the first run prices the month's calls, which is no view's work
        api = AdminApi(weir)
        everything = json.loads((await api.handle("GET", "history", {"range": "all"})).body)
        rows = [
            row(title, [await timed(api.handle("GET", route, query)) for _ in range(ROUNDS)])
            for title, route, query in VIEWS
        ]
        edits = (json.dumps({"group_id": BUSIEST, "set": {"remark": n}}).encode() for n in range(ROUNDS))
        rows.append(row("Save a group", [await timed(api.handle("POST", "group", {}, e)) for e in edits]))
    table(
        f"Dashboard API: {everything['total']['calls']:,} calls, {len(GROUPS):,} groups",
        ["View", "Median (ms)", "First (ms)", "CPU (ms)", "Longest stall (ms)", "kB"],
        rows,
    )


async def main():
    small, large = CACHE / "dashboard-1000000", CACHE / "dashboard-10000000"
    if not (small / "built").exists():
        await book_a_million(small)
        (small / "built").touch()
    await measure(small)
    if not (large / "built").exists():
        repeat_ten_times(small, large)
        (large / "built").touch()
    await measure(large)


if __name__ == "__main__":
    asyncio.run(main())
