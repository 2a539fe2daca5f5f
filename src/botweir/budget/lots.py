"""Calls that any price treats alike, added up. They outlive single calls, so that spend can be repriced."""

from typing import Literal, NamedTuple, Self

GUESS = "guess"  # as a call's `price`: nobody knows the real one

LOT_MS = 15 * 60_000
BAND_TOKENS = 8000  # vendors' tiers begin at multiples of this


class Priced(NamedTuple):
    """What some spend was for, and the stamp of the tariff that it was priced by."""

    model: str
    seller: str
    tariff: str


class Lot(NamedTuple):
    """A correction is two lots: the old one negated, and the new one."""

    at: int  # the start of its quarter of an hour
    day_start: int
    account: str
    user: str
    model: str
    purpose: str
    plugin: str
    seller: str
    price: str
    tariff: str
    extras: str  # of each call
    band: int  # of the prompts' size
    # Spend that is known only from the ledger's sums comes twice: by purpose, and by member.
    only_in: Literal["", "totals", "members"]
    calls: int
    input: int
    cached: int
    output: int
    cost: int
    guessed: int
    unpriced: int
    call_id: str = ""  # set: this is a single call's line, and part of no sum

    def negated(self) -> Self:
        return self._replace(**{name: -getattr(self, name) for name in LOT_AMOUNTS})

    def is_in(self, sums: Literal["totals", "members"]) -> bool:
        return self.only_in in ("", sums) and not self.call_id


LOT_KEY = Lot._fields[: Lot._fields.index("calls")]
LOT_AMOUNTS = Lot._fields[len(LOT_KEY) : -1]
