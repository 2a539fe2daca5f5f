"""A new price reaches a month of spend, while the bot goes on answering.

The month has 30 days of calls by 1,000 groups, spread so evenly that hardly two of them share a lot, which
is the most work. The price is changed as the dashboard does it. Times are by the wall clock.
`python -m bench.repricing 1000000` picks the sizes.
"""

import asyncio
import sys
import tempfile
import time

from botweir import Weir
from botweir.budget.periods import DAY_MS

from ._meanwhile import call, calls_during, usual_and_slowest
from .ledger import fill
from .report import table
from .upgrade import MONTH_DAYS, NOW, SETTINGS

DEARER = [{"model": "*", "input": 2, "output": 2}]


async def reprice(folder, calls):
    weir = Weir(SETTINGS, folder, clock=lambda: NOW * 10**6)
    fill(folder, calls, MONTH_DAYS, 0, end=NOW + 1, priced=("row:*", weir.tariff("main").stamp))
    async with weir:
        await call(weir, 0)
        await weir.pricing.keep_up()

        async def change():
            await weir.change_settings(lambda values: values.update(prices=DEARER))
            await weir.pricing.keep_up()

        began = time.perf_counter()
        waits = await calls_during(weir, change())
        taken = time.perf_counter() - began
        month = (await weir.store.reports.totals("model", NOW + 1 - MONTH_DAYS * DAY_MS, NOW + 1)).values()
        assert all(totals.cost == totals.tokens * 2000 for totals in month)
    return f"{taken:.1f} s", *usual_and_slowest(waits)


def rows(sizes):
    for calls in sizes:
        with tempfile.TemporaryDirectory() as folder:
            yield f"{calls:,}", *asyncio.run(reprice(folder, calls))


if __name__ == "__main__":
    header = "Calls", "Takes", "A call meanwhile", "The slowest"
    table("Repricing a month", header, rows(map(int, sys.argv[1:] or (30_000, 300_000))))
