"""The operator's own prices."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from fnmatch import fnmatchcase

from ...settings.prices import PriceRow
from ...settings.times import Times
from ..periods import Calendar
from .names import spellings
from .rates import MILLION, Listing, PriceTier, Rate

# Anthropic asks twice the input price to keep a prompt for an hour, and 1.25 times for five minutes.
_HOUR_OVER_MINUTES = Decimal("1.6")


class Rows:
    def __init__(self, rows: Sequence[PriceRow], calendar: Calendar) -> None:
        self._calendar = calendar
        self._by_name = defaultdict[str, list[PriceRow]](list)
        for row in rows:
            self._by_name[row.model.lower()].append(row)
        self._patterns = [name for name in self._by_name if "*" in name]

    def listings(self, model: str, host: str) -> list[Listing]:
        """The name as given goes first, then longer names and patterns before shorter."""
        names = spellings(model)
        others = [name for name in names[2:] if name in self._by_name] + [
            pattern
            for pattern in self._patterns
            if any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in names)
        ]
        return [
            self._listing(rows)
            for name in dict.fromkeys([*names[:2], *sorted(others, key=len, reverse=True)])
            for seller in dict.fromkeys((host, ""))
            if (rows := [row for row in self._by_name.get(name, ()) if row.seller == seller])
        ]

    def _listing(self, rows: list[PriceRow]) -> Listing:
        rows.sort(key=lambda row: (-(row.above or 0), not row.hours, not row.days))
        tiers = [(Times(row.hours, row.days), PriceTier(row.above or 0, _rate(row))) for row in rows]

        def in_force(at: int) -> list[PriceTier]:
            local = self._calendar.local(at)
            return [tier for times, tier in tiers if times.covers(local)]

        terms = [(row.hours, row.days, *tier) for row, (_, tier) in zip(rows, tiers, strict=True)]
        return Listing(f"row:{rows[0].model}", in_force, repr(terms))


def _rate(row: PriceRow) -> Rate:
    return Rate.of(
        Decimal(1),
        input=row.input,
        cached=row.cached,
        cache_write=row.cache_write,
        cache_write_hour=row.cache_write and row.cache_write * _HOUR_OVER_MINUTES,
        output=row.output,
        calls=row.per_call and row.per_call * MILLION,
        pictures=row.per_picture and row.per_picture * MILLION,
        characters=row.characters,
        seconds=row.per_minute and row.per_minute * MILLION / 60,
    )
