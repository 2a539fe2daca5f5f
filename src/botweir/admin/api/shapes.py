"""Spend and budgets as JSON. Money is a decimal string, so that it stays exact."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, TypeVar
from unicodedata import normalize

from ...budget.meters import NANO, Level
from ...budget.periods import HOUR_MS
from ...budget.verdict import Budget, Reading
from ...store.base import Totals
from ...weir import Weir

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


def matches(wanted: str, label: Mapping[str, str]) -> bool:
    """`wanted` is folded already."""
    return wanted in folded("\n".join(label.values()))


def money(nanos: int) -> str:
    whole, part = divmod(nanos, NANO)
    return f"{whole}.{str(part).zfill(9)}".rstrip("0") if part else str(whole)


def spend(totals: Totals) -> Json:
    return {
        "used_tokens": totals.tokens,
        "cost": money(totals.cost),
        "calls": totals.calls,
        "cached_tokens": totals.cached,
        "estimated_tokens": totals.estimated,
        "unpriced_calls": totals.unpriced,
        "guessed_cost": money(totals.guessed),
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


def budget_row(reading: Reading, now: int) -> Json:
    return budget_row_by_use(reading.budget, reading.level.granted, now)(reading.level.used)


def budget_row_by_use(budget: Budget, granted: int, now: int) -> Callable[[int], Json]:
    """From an amount used to the budget's row. Many rows share a budget, and so all but three keys."""
    unused, meter = Reading(budget, Level(0, 0, granted)), budget.meter
    limit, hard = unused.limit, unused.hard
    amount = money if meter.unit == "cost" else int
    shared = {
        "rule": budget.rule,
        "scope": budget.scope,
        "period": budget.period,
        "unit": meter.unit,
        "only": (*meter.accounts, *meter.users) if budget.scope == "global" else (),
        "models": meter.models,
        "plugins": meter.plugins,
        "purposes": meter.purposes,
        "mode": budget.mode,
        "pace": budget.pace,
        "state": "normal",
        "used": 0,
        "limit": amount(limit),
        "hard": None if hard is None else amount(hard),
        "granted": amount(granted),
        "resets_at": meter.end,
        "changes_at": budget.changes_at or None,
        "runs_out_at": None,
    }
    length = meter.end - meter.start
    # One call just after the reset is no pace.
    elapsed, left = max(now - meter.start, min(HOUR_MS, length // 6)), (budget.until or meter.end) - now

    def at(used: int) -> Json:
        row, step = shared.copy(), limit if used < limit else hard
        row["used"] = amount(used)
        if used >= limit:
            row["state"] = Reading(budget, Level(used, 0, granted)).state
        # The next step, if the period's mean pace reaches it before the reset.
        is_open = step is not None and not budget.pace  # pacing will change the pace
        if is_open and step and 0 < used < step and (wait := (step - used) * elapsed // used) < left:
            row["runs_out_at"] = now + wait
        return row

    return at
