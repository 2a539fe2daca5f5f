"""Importing AstrBot's statistics and the old plugin's history, while the bot goes on making calls."""

import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from bench.report import table
from botweir import Caller, Weir
from botweir.importers.startup import Startup
from tests.importers.files import add_runs, history, old_plugin
from tests.support.weirs import spend, spent

DAY = 86_400
GROUPS = 300


def write_files(data, rows, old_hours):
    """Statistics for the last 90 days, and old history from before them. Returns their tokens."""
    draw, now = random.Random(1), time.time()
    start = now - 90 * DAY

    def session():
        group = 900_000 + int(GROUPS * draw.random() ** 3)
        return f"{draw.randrange(200)}_{group}" if group % 2 else group

    add_runs(data, ((start + n * 90 * DAY / rows, session(), 1000) for n in range(rows)), took=3)
    hours = {start // 3600 * 3600 - 3600 * (n + 1): 1000 for n in range(old_hours // GROUPS)}
    groups = {900_000 + group: hours for group in range(GROUPS)}
    old_plugin(data, {"limited_groups": list(groups)}, history_usage=history(groups, now))
    return 1000 * (rows + len(hours) * GROUPS)


async def start(data):
    """Returns the seconds to today's usage and to the end, CPU seconds, calls' delays, and tokens booked."""
    async with Weir({"daily_token_limit": -1}, data / "botweir") as weir:
        began, cpu, delays = time.perf_counter(), time.process_time(), []
        startup = Startup(weir, data)
        task = asyncio.create_task(startup.run())
        await startup.ready.wait()
        today = time.perf_counter() - began
        while not task.done():
            due = time.perf_counter() + 0.02
            await asyncio.sleep(0.02)
            await spend(weir, Caller(1, 7))
            delays.append(time.perf_counter() - due)
        whole, cpu = time.perf_counter() - began, time.process_time() - cpu
        return today, whole, cpu, delays, (await spent(weir, "purpose"))["imported"]


async def measure(rows, old_hours):
    with tempfile.TemporaryDirectory() as folder:
        tokens = write_files(Path(folder), rows, old_hours)
        today, whole, cpu, delays, booked = await start(Path(folder))
        again, *_, booked_again = await start(Path(folder))
    assert booked == booked_again == tokens
    delay = [f"{1000 * figure(delays):.0f}" for figure in (statistics.median, max)]
    return f"{rows:,}", f"{old_hours:,}", f"{today:.2f}", f"{whole:.1f}", f"{cpu:.1f}", *delay, f"{again:.2f}"


if __name__ == "__main__":
    table(
        "Importing in the background",
        (
            "ProviderStat rows",
            "Old hourly totals",
            "Today in force (s)",
            "All (s)",
            "CPU (s)",
            "A call meanwhile, median (ms)",
            "Slowest (ms)",
            "Next start (s)",
        ),
        [asyncio.run(measure(rows, rows // 10)) for rows in (100_000, 1_000_000)],
    )
