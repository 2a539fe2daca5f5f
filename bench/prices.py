"""How many of the model names in price_names.csv get the right price with nothing typed.

The names, their sellers and their prices for a million tokens are model-labelled. A price is right if both
input and output are within 15% of the label, for a short prompt on a Sunday. A guess is a miss.
"""

import csv
from datetime import UTC, datetime
from decimal import Decimal
from itertools import combinations
from pathlib import Path

from bench.report import table
from botweir.budget.meters import NANO
from botweir.budget.periods import Calendar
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


def main():
    packages = list(tables.load())
    rows = (
        (" + ".join(chosen), *(40 - len([*misses(which, chosen)]) for which in ("first", "held-out")))
        for count in range(1, len(packages) + 1)
        for chosen in combinations(packages, count)
    )
    table("Right prices, of 40", ("Tables", "First list", "Held-out list"), rows)
    for which in ("first", "held-out"):
        print(f"Missed in the {which} list:", *misses(which, packages), sep="\n  ")


if __name__ == "__main__":
    main()
