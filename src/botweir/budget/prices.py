"""What a call costs, in billionths of the operator's currency."""

import math
from collections.abc import Callable
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from importlib.util import find_spec

from ..llm.usage import Usage
from ..settings.budgets import PriceRow
from ..settings.model import Settings
from .meters import NANO

Price = Callable[[Usage], Decimal]

_PER = 1_000_000


class Prices:
    """`prices` rows win; then genai-prices' bundled table, if it is installed and dollars have a rate."""

    def __init__(self, settings: Settings) -> None:
        # Exact names go before patterns, and longer patterns before shorter.
        self._rows = sorted(settings.prices, key=lambda row: ("*" in row.model, -len(row.model)))
        rate = Decimal(1) if settings.currency.upper() in ("USD", "$") else settings.usd_rate
        self._usd_rate = rate if rate and find_spec("genai_prices") else None
        self._price = lru_cache(1000)(self._find)
        if self._usd_rate:
            self._price("gpt-4o")  # loads the table now and not during someone's call

    def cost(self, model: str, usage: Usage) -> int | None:
        """Rounded up. None: the model has no price."""
        price = self._price(model)
        return math.ceil(price(usage) * NANO) if price else None

    def ceiling(self, model: str, most: Usage) -> int | None:
        """The most that a call of this size can cost, whether or not it writes to a cache."""
        costs = [self.cost(model, most), self.cost(model, most._replace(cache_write=most.input))]
        return max((cost for cost in costs if cost is not None), default=None)

    def _find(self, model: str) -> Price | None:
        names = (model.lower(), model.lower().rpartition("/")[2])
        for row in self._rows:
            pattern = row.model.lower().replace("[", "[[]")
            if any(fnmatchcase(name, pattern) for name in names):
                return partial(_by_row, row)
        if self._usd_rate:
            return _from_table(names[0], self._usd_rate) or _from_table(names[1], self._usd_rate)
        return None


def _by_row(row: PriceRow, usage: Usage) -> Decimal:
    return (
        (usage.input - usage.cache_write) * row.input
        + usage.cache_write * (row.input if row.cache_write is None else row.cache_write)
        + usage.cached * (row.input if row.cached is None else row.cached)
        + usage.output * row.output
    ) / _PER


def _from_table(model: str, usd_rate: Decimal) -> Price | None:
    import genai_prices

    try:
        known = genai_prices.calc_price(genai_prices.Usage(input_tokens=_PER), model)
    except LookupError:
        return None
    if not known.total_price:
        return None  # listed with no price per token, which is not the same as free

    def price(usage: Usage) -> Decimal:
        counts = genai_prices.Usage(
            input_tokens=usage.input + usage.cached,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
        )
        return known.model.calc_price(counts, known.provider).total_price * usd_rate

    return price
