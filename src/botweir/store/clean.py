"""Makes outside values safe to store: any text, and any number that an upstream may report."""

import re
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, get_type_hints

from ..budget.lots import Lot
from ..budget.meters import Call, Meter
from ..budget.periods import DAY_MS
from .base import ActivityLine

MOST_TOKENS = 10**12
MOST_COST = 10**17
MOST = 2**62
SEPARATOR = "\x1f"  # is in no stored name

_LAST_INSTANT = 2**46
_UNSTORABLE = re.compile(f"[\x00{SEPARATOR}\ud800-\udfff]")

_TYPES = get_type_hints(Call)
_TEXTS = [name for name, kind in _TYPES.items() if kind is str]
_COUNTS = [name for name, kind in _TYPES.items() if kind is int and name not in ("at", "day_start")]
_texts, _counts = attrgetter(*_TEXTS), attrgetter(*_COUNTS)


def clean_text(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


def clamp(number: int, most: int = MOST) -> int:
    return min(max(int(number), 0), most)


def signed(number: int, most: int = MOST) -> int:
    return number if -most <= number <= most else most if number > 0 else -most


def clean_call(call: Call) -> Call:
    at, day, cost, counts = call.at, call.day_start, call.cost, _counts(call)
    if (
        0 <= min(counts) <= max(counts) < MOST_TOKENS
        and 0 <= (cost or 0) <= MOST_COST
        and 0 <= day <= at < min(day + 2 * DAY_MS, _LAST_INSTANT)
        and "".join(_texts(call)).isprintable()
    ):
        return call
    at = clamp(at, _LAST_INSTANT)
    fields: dict[str, Any] = {name: clean_text(getattr(call, name)) for name in _TEXTS}
    fields |= {name: clamp(getattr(call, name), MOST_TOKENS) for name in _COUNTS}
    return call._replace(
        at=at,
        day_start=day if 0 <= day <= at < day + 2 * DAY_MS else at - at % DAY_MS,
        cost=None if cost is None else clamp(cost, MOST_COST),
        **fields,
    )


def clean_lot(lot: Lot) -> Lot:
    if (
        max(abs(lot.cost), abs(lot.guessed)) <= MOST_COST
        and (lot.seller + lot.price + lot.tariff).isprintable()
    ):
        return lot
    return lot._replace(
        cost=signed(lot.cost, MOST_COST),
        guessed=signed(lot.guessed, MOST_COST),
        seller=clean_text(lot.seller),
        price=clean_text(lot.price),
        tariff=clean_text(lot.tariff),
    )


def past(calls: Sequence[Call], corrections: Sequence[Lot]) -> list[tuple[str, Sequence[Any]]]:
    """The changes that make up a batch."""
    changes: dict[str, Sequence[Any]] = {
        "past": list(map(clean_call, calls)),
        "corrected": list(map(clean_lot, corrections)),
    }
    return [(kind, rows) for kind, rows in changes.items() if rows]


def clean_meter(meter: Meter) -> Meter:
    filters: dict[str, Any] = {
        name: tuple(map(clean_text, names))
        for name, names in zip(Meter._fields, meter, strict=True)
        if names and isinstance(names, tuple)
    }
    cleaned = meter._replace(start=clamp(meter.start), end=clamp(meter.end), **filters)
    return meter if cleaned == meter else cleaned  # each person's counters keep theirs


def clean_line(line: ActivityLine) -> ActivityLine:
    kind, rule, account, user = map(clean_text, line[1:5])
    until, times = clamp(line.until), clamp(line.times, MOST_TOKENS)
    return ActivityLine(
        clamp(line.at), kind, rule, account, user, until, times, clean_text(line.detail), line.folds
    )
