"""Spend and budgets as JSON. Money is a decimal string, so that it stays exact."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, TypeVar
from unicodedata import normalize

from ..budget.meters import NANO, Meter
from ..budget.periods import HOUR_MS
from ..budget.verdict import Reading
from ..store.base import Totals
from ..weir import Weir

Json = dict[str, Any]

T = TypeVar("T")

NO_SPEND = Totals()

_ROWS_A_TURN = 64


async def in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    """Lets the bot run while a long table is built."""
    for count, item in enumerate(items, 1):
        yield item
        if count % _ROWS_A_TURN == 0:
            await asyncio.sleep(0)


def folded(text: str) -> str:
    """As a search compares it."""
    return normalize("NFKC", text).casefold()


def money(nanos: int) -> str:
    whole, part = divmod(nanos, NANO)
    return f"{whole}.{part:09}".rstrip("0") if part else str(whole)


def added(totals: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*totals, strict=True)))


def spend(totals: Totals) -> Json:
    return {
        "used_tokens": totals.tokens,
        "cost": money(totals.cost),
        "calls": totals.calls,
        "cached_tokens": totals.cached,
        "estimated_tokens": totals.estimated,
        "unpriced_calls": totals.unpriced,
    }


def full_spend(totals: Totals) -> Json:
    return spend(totals) | {
        "input_tokens": totals.input,
        "output_tokens": totals.output,
        "trimmed_tokens": totals.trimmed,
    }


def group_label(weir: Weir, account: str, names: Mapping[str, str]) -> Json:
    row = weir.rules.group(account)
    return {"group_id": account, "name": names.get(account, ""), "remark": row.remark if row else ""}


def standing(reading: Reading, now: int) -> Json:
    (rule, scope, period, meter, _, _, mode), (used, _, granted) = reading
    limit, hard = reading.limit, reading.hard
    amount = money if meter.unit == "cost" else int
    return {
        "rule": rule,
        "scope": scope,
        "period": period,
        "unit": meter.unit,
        "models": meter.models,
        "mode": mode,
        "state": reading.state,
        "used": amount(used),
        "limit": amount(limit),
        "hard": None if hard is None else amount(hard),
        "granted": amount(granted),
        "resets_at": meter.end,
        "runs_out_at": _runs_out_at(meter, used, limit if used < limit else hard, now),
    }


def _runs_out_at(meter: Meter, used: int, step: int | None, now: int) -> int | None:
    """When the next step is reached at the period's mean pace. None: not before the reset."""
    if step is None or not 0 < used < step:
        return None
    # One call just after the reset is no pace.
    at = now + (step - used) * max(now - meter.start, HOUR_MS) // used
    return at if at < meter.end else None
