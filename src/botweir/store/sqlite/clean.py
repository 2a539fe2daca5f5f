"""Makes outside values safe to store: any text, and any number that an upstream may report."""

import re
from typing import Any

from ...budget.meters import Call, Meter
from ...budget.periods import DAY_MS
from ..base import ActivityLine

MOST_TOKENS = 10**12
MOST_COST = 10**17
MOST = 2**62

_LAST_INSTANT = 2**46
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def clean_text(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


def clamp(number: int, most: int = MOST) -> int:
    return min(max(int(number), 0), most)


def clean_call(call: Call) -> Call:
    name, at, day, account, user, model, purpose, fresh, cached, output, cost, guess, trimmed, *words = call
    if (
        0 <= fresh | cached | output | trimmed < MOST_TOKENS
        and 0 <= (cost or 0) <= MOST_COST
        and 0 <= day <= at < min(day + 2 * DAY_MS, _LAST_INSTANT)
        and "".join((name, account, user, model, purpose, *words)).isprintable()
    ):
        return call
    at = clamp(at, _LAST_INSTANT)
    fields: list[Any] = [
        clean_text(name),
        at,
        day if 0 <= day <= at < day + 2 * DAY_MS else at - at % DAY_MS,
        *map(clean_text, (account, user, model, purpose)),
        *(clamp(tokens, MOST_TOKENS) for tokens in (fresh, cached, output)),
        None if cost is None else clamp(cost, MOST_COST),
        guess,
        clamp(trimmed, MOST_TOKENS),
        *map(clean_text, words),
    ]
    return Call(*fields)


def clean_meter(meter: Meter) -> Meter:
    accounts, users, models = (tuple(map(clean_text, names)) for names in meter[:3])
    return meter._replace(
        accounts=accounts, users=users, models=models, start=clamp(meter.start), end=clamp(meter.end)
    )


def clean_note(note: ActivityLine) -> ActivityLine:
    kind, rule, account, user = map(clean_text, note[1:5])
    until, times = clamp(note.until), clamp(note.times, MOST_TOKENS)
    return ActivityLine(
        clamp(note.at), kind, rule, account, user, until, times, clean_text(note.detail), note.folds
    )
