"""How many of the model names in price_names.csv get the right price with nothing typed, and how quickly.

The names, their sellers and their prices for a million tokens are model-labelled. A price is right if both
input and output are within 15% of the label, for a short prompt on a Sunday. A guess is a miss.
"""

import asyncio
import csv
import random
import tempfile
import time
from datetime import UTC, datetime
from decimal import Decimal
from itertools import combinations
from pathlib import Path

from bench.report import table
from botweir import Caller, Weir
from botweir.budget.meters import NANO, Call
from botweir.budget.periods import DAY_MS, Calendar
from botweir.budget.prices import tables
from botweir.budget.prices.tariffs import Prices
from botweir.llm.usage import Usage
from botweir.settings.parse import parse

AT = int(datetime(2026, 11, 1, 4, tzinfo=UTC).timestamp() * 1000)
NAMES = list(csv.DictReader(Path(__file__).with_name("price_names.csv").read_text("utf-8").splitlines()))


def misses(which, packages):
    loaded = tables.load()
    calendar = Calendar("UTC", "00:00")
    prices = {
        currency: Prices(parse({"currency": currency}), calendar, [loaded[name] for name in packages])
        for currency in ("CNY", "USD")
    }
    for row in (row for row in NAMES if row["list"] == which):
        tariff = prices[row["currency"]].of(row["model"], row["seller"])
        (input, source), (output, _) = (tariff.cost(usage, AT) for usage in (Usage(1000), Usage(0, 0, 1000)))
        found = [Decimal(cost) * 1000 / NANO for cost in (input, output)]
        labels = [Decimal(row["input"]), Decimal(row["output"])]
        if source == "guess" or any(abs(a - b) > b * 15 / 100 for a, b in zip(found, labels, strict=True)):
            yield f"{row['model']}: {found[0]:.3g}/{found[1]:.3g} ({source}), not {labels[0]}/{labels[1]}"


async def reprice(count):
    """A month of calls by 500 people in 20 groups gets a new price, while other calls go on."""
    settings = {
        "timezone": "UTC",
        "budgets": [{"scope": "global", "period": "month", "unit": "cost", "limit": 10**6}],
    }
    draw, now, waits = random.Random(1).randrange, AT + 28 * DAY_MS, []
    with tempfile.TemporaryDirectory() as folder:
        async with Weir(settings | {"daily_token_limit": -1}, folder, clock=lambda: now * 10**6) as weir:
            await weir.purge()
            calls = []
            for at in sorted(draw(AT, now) for _ in range(count)):
                user, usage = draw(500), Usage(draw(20_000), 0, draw(500))
                call = Call(
                    str(at), at, at - at % DAY_MS, str(user % 20), str(user), "m", "chat", *usage[:3], None
                )
                calls.append(weir.tariff("m").priced(call, usage))
            await weir.store.book("month", calls)
            await weir.pricing.keep_up()
            weir.configure(weir.settings.model_dump() | {"prices": [{"model": "m", "input": 1, "output": 4}]})
            start, repricing = time.perf_counter(), asyncio.create_task(weir.pricing.keep_up())
            while not repricing.done():
                began = time.perf_counter()
                async with weir.meter(Caller(1, 1), "m", "hello") as metered:
                    metered.report(Usage(10))
                await asyncio.sleep(0.01)
                waits.append(time.perf_counter() - began - 0.01)
            return f"{count:,}", f"{time.perf_counter() - start:.1f} s", f"{max(waits) * 1000:.0f} ms"


def main():
    start = time.process_time()
    packages = list(tables.load())
    print(f"Reading the tables takes {(time.process_time() - start) * 1000:.0f} ms.")
    rows = (
        (" + ".join(chosen), *(40 - len([*misses(which, chosen)]) for which in ("first", "held-out")))
        for count in range(1, len(packages) + 1)
        for chosen in combinations(packages, count)
    )
    table("Right prices, of 40", ("Tables", "First list", "Held-out list"), rows)
    for which in ("first", "held-out"):
        print(f"Missed in the {which} list:", *misses(which, packages), sep="\n  ")
    table("Repricing a month", ("Calls", "Takes", "Slowest call meanwhile"), [asyncio.run(reprice(100_000))])


if __name__ == "__main__":
    main()
