"""A model's price at a seller: an operator's row, or the vendor's own figure, or a table, or a guess."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Self

from ...llm.usage import Usage
from ...settings.model import Settings
from ...settings.prices import USD_RATES, Currency, host_of
from ..lots import GUESS
from ..meters import Call, is_blind_import
from ..periods import MINUTE_MS, Calendar
from . import tables
from .names import embeds, runs_locally
from .rates import MILLION, Listing, Rate, flat
from .rows import Rows

ROW, VENDOR, TABLE, LOCAL, FREE = "row", "vendor", "table", "local", "free"

# Dollars for a million: what the dearest models in common use cost.
_STAND_IN = {
    "input": 5,
    "cached": 1.25,
    "output": 25,
    "pictures": 0.2 * MILLION,
    "characters": 30,
    "seconds": 0.012 * MILLION / 60,
    "searches": 0.01 * MILLION,
}
_EMBEDDING_STAND_IN = _STAND_IN | {"input": 0.2, "cached": 0.2}
_NAME_LENGTH = 200
_FADING = 0.95


class Stamp(NamedTuple):
    """Kept with each cost, to tell later whether the same prices would give it again."""

    currency: str = ""
    per_dollar: str = ""
    rows: str = ""
    rest: str = ""

    @classmethod
    def read(cls, text: str) -> Self:
        return cls(*text.rsplit(" ", 3))


class Tariff:
    def __init__(
        self, model: str, seller: str, rows: Sequence[Listing], rest: Listing | None, code: str, usd: Decimal
    ) -> None:
        self.seller = seller
        self._usd = usd
        self._stand_in = Rate.of(usd, **(_EMBEDDING_STAND_IN if embeds(model) else _STAND_IN))
        rest = rest or flat(GUESS, self._stand_in)
        self._listings = [*rows, rest]
        self.stamp = " ".join(Stamp(code, f"{usd.normalize():f}", _digest(rows), _digest([rest])))
        self._minute = -1
        self._in_force: list[tuple[int, str, Rate]] = []
        self._dearest: list[Rate] = []
        self._surprise = 1.0  # how far the vendor's own figures have lately passed the ceiling

    def cost(self, usage: Usage, at: int, calls: int = 1) -> tuple[int, str]:
        """Of `calls` alike that together used this much, and where the price came from."""
        prompt = (usage.input + usage.cached) // (calls or 1)
        source, rate = next(
            (source, rate) for above, source, rate in self._at(at) if not above or prompt > above
        )
        if usage.nanodollars and not source.startswith(ROW):
            return math.ceil(usage.nanodollars * self._usd), VENDOR
        if _cannot_price(rate, usage):
            source, rate = GUESS, self._stand_in
        return rate.cost(usage, calls) + self._search_fees(source, rate, usage), source

    def ceiling(self, most: Usage, at: int) -> int:
        """The most that a call can cost which starts at `at` and uses no more than this."""
        listed = self._listed_ceiling(most, at)
        return listed + math.ceil(listed * (self._surprise - 1))

    def priced(self, call: Call, usage: Usage) -> Call:
        """The call with its cost, and with all that it takes to price it again."""
        cost, source = self.cost(usage, call.at)
        if source == GUESS and is_blind_import(call):
            return call._replace(cost=None, seller=self.seller, tariff=self.stamp)
        if source == VENDOR:
            surprise = cost / (self._listed_ceiling(usage, call.at) or cost)
            self._surprise = max(1, surprise, self._surprise * _FADING)
        return call._replace(
            cost=cost, seller=self.seller, price=source, tariff=self.stamp, extras=_extras(usage)
        )

    def _listed_ceiling(self, most: Usage, at: int) -> int:
        ceiling = 0
        for (above, source, _), rate in zip(self._at(at), self._dearest, strict=True):
            if not above or most.input + most.cached > above:  # a shorter prompt may fall in a dearer tier
                draws = rate.pictures and source != GUESS and not most.pictures
                usage = most._replace(pictures=1) if draws else most
                ceiling = max(ceiling, rate.cost(usage) + self._search_fees(source, rate, usage))
                if any(most[3:]) and _cannot_price(rate, most._replace(input=0, cached=0, output=0)):
                    ceiling = max(ceiling, self._stand_in.cost(most))
        return ceiling

    def _search_fees(self, source: str, rate: Rate, usage: Usage) -> int:
        """Where a table lists none. A reranker writes nothing, and its searches are not of the web."""
        is_unlisted = usage.searches and usage.output and not rate.searches and source.startswith(TABLE)
        return self._stand_in.cost(Usage(searches=usage.searches)) if is_unlisted and any(rate) else 0

    def _at(self, at: int) -> list[tuple[int, str, Rate]]:
        """The tiers in force, up to the first that takes any prompt."""
        if self._minute != at // MINUTE_MS:
            self._minute, self._in_force = at // MINUTE_MS, []
            for listing in self._listings:
                for above, rate in listing.tiers(at):
                    if not self._in_force or self._in_force[-1][0]:
                        self._in_force.append((above, listing.source, rate))
            self._dearest = [rate.dearest() for _, _, rate in self._in_force]
        return self._in_force


class Prices:
    def __init__(
        self, settings: Settings, calendar: Calendar, known: Sequence[tables.Table] | None = None
    ) -> None:
        self.currency = Currency.of(settings.currency, settings.usd_rate)
        self.per_dollar = self.currency.per_dollar or Decimal(USD_RATES["CNY"])
        self._tables = list(tables.load().values()) if known is None else known
        rows, versions = [row.model_dump_json() for row in settings.prices], [t.version for t in self._tables]
        # The same on every node, until a setting or a table changes a cost.
        self.version = _hash([self.currency.code, float(self.per_dollar), rows, versions])
        self._rows = Rows(settings.prices, calendar)
        self.of = lru_cache(1000)(self.find)

    def find(self, model: str, seller: str = "") -> Tariff:
        """`seller` is the API's host or base URL. Without it, a model has its maker's price."""
        model, host = model[:_NAME_LENGTH], host_of(seller)[:_NAME_LENGTH]
        rest: Listing | None = None
        if runs_locally(model, host):
            rest = flat(LOCAL, Rate())
        elif model.lower().endswith(":free"):
            rest = flat(FREE, Rate())
        elif self.currency.per_dollar:
            rest = tables.find(self._tables, model, host, self.per_dollar)
        return Tariff(
            model, host, self._rows.listings(model, host), rest, self.currency.code, self.per_dollar
        )


def usage_of(input: int, cached: int, output: int, extras: str, calls: int) -> Usage:
    """Of calls that each had these `extras`."""
    counts = (extra.partition("=") for extra in extras.split())
    return Usage(input, cached, output, **{name: int(count) * calls for name, _, count in counts})


def _extras(usage: Usage) -> str:
    if not any(usage[3:]):
        return ""
    return " ".join(f"{name}={count}" for name, count in list(usage._asdict().items())[3:] if count)


def _cannot_price(rate: Rate, usage: Usage) -> bool:
    """As with a picture, under prices for tokens only. It must not come out free."""
    has_media = usage.pictures or usage.characters or usage.seconds or usage.searches
    return bool(has_media and any(rate) and not rate.cost(usage))


def _digest(listings: Sequence[Listing]) -> str:
    return _hash([(listing.source, listing.version) for listing in listings])


def _hash(terms: object) -> str:
    return blake2b(ascii(terms).encode(), digest_size=4).hexdigest()
