"""Spend over time, in bars."""

import asyncio
import heapq
from collections.abc import Mapping
from datetime import date, timedelta
from itertools import pairwise
from typing import get_args

from ...budget.periods import HOUR_MS, Calendar
from ...common.text import Text
from ...common.units import Period, Unit
from ...store.base import Label, Totals
from ...weir import Weir
from . import shapes
from .names import group_names
from .params import ApiError, Params
from .shapes import Json

_SPLITS: tuple[Label, ...] = ("model", "purpose", "plugin")
_LONGEST_DAYS = 36_600
_BACKWARDS = Text("The first date must not be after the last.", "开始日期不能晚于结束日期。")
_TOO_LONG = Text("The dates must be within 100 years of each other.", "起止日期不能相隔超过 100 年。")


async def history(weir: Weir, params: Params, *, top: int = 10) -> Json:
    reports, account = weir.store.reports, params.text("group_id")
    by = params.choice("by", _SPLITS, "model")
    others = [split for split in _SPLITS if split != by]
    unit: Unit = params.choice("unit", get_args(Unit), "tokens")
    step, edges = await edges_of(weir, params)
    bars, other_totals, accounts, names = await asyncio.gather(
        reports.series(by, edges, account),
        asyncio.gather(*(reports.totals(other, edges[0], edges[-1], account) for other in others)),
        reports.totals("account", edges[0], edges[-1], account),
        group_names(weir),
    )
    parts = {name for bar in bars for name in bar}
    splits = {
        by: {name: Totals.of(bar[name] for bar in bars if name in bar) for name in parts},
        **dict(zip(others, other_totals, strict=True)),
    }
    total = Totals.of(splits[by].values())
    return {
        "step": step,
        "total_tokens": total.tokens,
        "total": shapes.full_spend(total),
        "bars": [
            {
                "start": start,
                "end": end,
                **shapes.full_spend(Totals.of(bar.values())),
                "parts": _split(bar, unit),
            }
            for (start, end), bar in zip(pairwise(edges), bars, strict=True)
        ],
        "models": _split(splits["model"], unit),
        "purposes": _split(splits["purpose"], unit),
        "plugins": _split(splits["plugin"], unit),
        "top_groups": [
            shapes.group_label(weir, name, names) | shapes.spend(totals)
            for name, totals in heapq.nlargest(top, accounts.items(), key=lambda item: getattr(item[1], unit))
        ],
    }


def _split(totals: Mapping[str, Totals], unit: Unit) -> list[Json]:
    ranked = sorted(totals.items(), key=lambda item: (-getattr(item[1], unit), -item[1].tokens, item[0]))
    return [{"name": name, **shapes.spend(amounts)} for name, amounts in ranked]


async def edges_of(weir: Weir, params: Params) -> tuple[Period, list[int]]:
    calendar, now = weir.rules.calendar, weir.clock.now()
    if params.text("from") or params.text("to"):
        first, last = params.day("from"), params.day("to")
        if not 0 <= (last - first).days <= _LONGEST_DAYS:
            raise ApiError(_BACKWARDS if last < first else _TOO_LONG)
        return _between(calendar, first, last)
    span, today = params.choice("range", ("24h", "7d", "30d", "all"), "24h"), calendar.day_of(now)
    if span == "24h":
        end = (now // HOUR_MS + 1) * HOUR_MS
        return "hour", list(range(end - 24 * HOUR_MS, end + 1, HOUR_MS))
    first = today - timedelta(days=29 if span == "30d" else 6)
    if span == "all" and (stored := await weir.store.reports.span()):
        first, today = min(first, calendar.day_of(stored[0])), max(today, calendar.day_of(stored[1]))
    return _between(calendar, first, today)


def _between(calendar: Calendar, first: date, last: date) -> tuple[Period, list[int]]:
    """Budget days from `first` to `last`, in a step that gives a readable number of bars."""
    start, end = calendar.start_of(first), calendar.start_of(last + timedelta(days=1))
    days = (last - first).days + 1
    if days <= 2:
        return "hour", [start, *range((start // HOUR_MS + 1) * HOUR_MS, end, HOUR_MS), end]
    step: Period = "day" if days <= 92 else "week" if days <= 550 else "month"
    edges = [start]
    while edges[-1] < end:
        edges.append(min(end, calendar.window(step, edges[-1]).end))
    return step, edges
