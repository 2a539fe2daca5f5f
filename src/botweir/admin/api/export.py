"""Any table of the dashboard as a file: CSV that a spreadsheet reads as meant, or indented JSON."""

import asyncio
import csv
import io
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple, get_args

from ...budget.meters import Call, Level, Meter
from ...budget.periods import Calendar
from ...budget.verdict import Budget, Reading
from ...common.text import Text
from ...common.units import Unit
from ...weir import Weir
from . import feed, history, shapes, usage
from .params import ApiError, Params
from .shapes import NO_SPEND, Json

_MOST_CALLS = 200_000
_TOO_MANY = Text(
    "There are more than 200,000 calls. Export one member, or today alone.",
    "调用超过 20 万条。请只导出一个成员，或只导出今日。",
)

_TIMES = frozenset({"at", "until", "start", "end", "resets_at", "runs_out_at"})
_AMOUNTS = frozenset({"cost", "guessed_cost", "used", "limit", "hard", "granted"})
_MEASURES: dict[Unit, str] = {"tokens": "used_tokens", "cost": "cost", "calls": "calls"}
_NOTHING = shapes.spend(NO_SPEND)
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# Excel would round a long id, drop a leading zero, or make a date of `1/2`.
_CONVERTED = re.compile(r"(?![1-9][0-9]{0,10}$)(?=.*\d)[\d\s.,/:%eE+\-]+")


class _Table(NamedTuple):
    rows: Callable[[Weir, Params], Awaitable[list[Json]]]
    columns: Sequence[str]  # for the header of a file with no rows


async def export(weir: Weir, params: Params) -> tuple[str, str, bytes]:
    """The file's name, its media type and its bytes."""
    table, kind = params.choice("table", _TABLES), params.choice("format", ("csv", "json"), "csv")
    rows, calendar = await _TABLES[table].rows(weir, params), weir.rules.calendar
    write = partial(_csv, _TABLES[table].columns) if kind == "csv" else _json
    body = await asyncio.to_thread(write, rows, calendar)
    name = f"botweir-{table}-{calendar.local(weir.clock.now()):%Y%m%d-%H%M}.{kind}"
    return name, "text/csv; charset=utf-8" if kind == "csv" else "application/json", body


def _json(rows: list[Json], calendar: Calendar) -> bytes:
    def readable(row: Json) -> Json:
        return row | {key: calendar.local(row[key]).isoformat() for key in _TIMES & row.keys() if row[key]}

    # In pieces, which lets the event loop's thread run meanwhile.
    pieces = json.JSONEncoder(ensure_ascii=False, indent=2).iterencode([readable(row) for row in rows])
    out = io.StringIO()
    out.writelines(piece for piece in pieces)
    return f"{out.getvalue()}\n".encode(errors="replace")


def _csv(columns: Sequence[str], rows: list[Json], calendar: Calendar) -> bytes:
    def cell(key: str, value: object) -> object:
        if key in _TIMES and isinstance(value, int):
            return f"{calendar.local(value):%Y-%m-%d %H:%M:%S}"
        if isinstance(value, tuple):
            value = " ".join(value)
        if not isinstance(value, str) or key.partition(":")[0] in _AMOUNTS:
            return value
        if _FORMULA.match(value):
            return f"'{value}"
        return f"{value}\t" if _CONVERTED.fullmatch(value) else value

    if rows:
        columns = [key for key, value in rows[0].items() if not isinstance(value, list)]
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows([cell(key, row[key]) for key in columns] for row in rows)
    # Without the byte order mark, Excel reads Chinese in the system's code page.
    return out.getvalue().encode("utf-8-sig", errors="replace")


def _with_daily_limit(row: Json) -> Json:
    daily = (b for b in row["budgets"] if b["period"] == "day" and b["unit"] == "tokens")
    daily = (b for b in daily if not (b["models"] or b["plugins"] or b["purposes"]))
    daily = (b for b in daily if b["mode"] == "enforced")
    kept = {key: value for key, value in row.items() if key != "budgets"}
    return kept | {"daily_token_limit": min((budget["limit"] for budget in daily), default=None)}


async def _groups(weir: Weir, params: Params) -> list[Json]:
    view = await usage.usage(weir, params)
    return [_with_daily_limit(row) for row in view["groups"] + view["others"]]


async def _budgets(weir: Weir, params: Params) -> list[Json]:
    view = await usage.usage(weir, params)
    shared, own = [{"group_id": "", "budgets": view["pools"]}], view["groups"] + view["others"]
    choices = {"all": shared + own, "shared": shared, "own": own}
    owners = choices[params.choice("show", choices, "all")]
    return [{"group_id": owner["group_id"], **budget} for owner in owners for budget in owner["budgets"]]


async def _members(weir: Weir, params: Params) -> list[Json]:
    return [_with_daily_limit(row) for row in (await usage.members(weir, params))["members"]]


async def _calls(weir: Weir, params: Params) -> list[Json]:
    calls = await usage.find_calls(weir, params, _MOST_CALLS + 1)
    if len(calls) > _MOST_CALLS:
        raise ApiError(_TOO_MANY, 413)
    return await asyncio.to_thread(lambda: [usage.call_row(call) for call in calls])


async def _history(key: str, weir: Weir, params: Params) -> list[Json]:
    rows: list[Json] = (await history.history(weir, params, top=10**9))[key]
    return rows


async def _bars(weir: Weir, params: Params) -> list[Json]:
    """With a split, each part gets a column, in the measure that was asked for."""
    view, by = await history.history(weir, params), params.text("by").lower()
    measure = _MEASURES[params.choice("unit", get_args(Unit), "tokens")]
    names = [part["name"] for part in view[f"{by}s"]] if by else []

    def columns(bar: Json) -> Json:
        amounts = {part["name"]: part[measure] for part in bar["parts"]}
        return {f"{measure}: {name}": amounts.get(name, _NOTHING[measure]) for name in names}

    return [bar | columns(bar) for bar in view["bars"]]


async def _activity(weir: Weir, params: Params) -> list[Json]:
    rows: list[Json] = (await feed.activity(weir, params, limit=feed.MOST_NOTES))["notes"]
    return rows


_GROUP = ("group_id", "name", "remark")
_SPENDER = (*_NOTHING, "state", "state_rule")
_NO_BUDGET = Budget("", "group", "day", Meter((), (), (), "tokens", 0, 0), 0, 0, "enforced")
_NO_CALL = Call("", 0, 0, "", "", "", "", 0, 0, 0, 0)
_NOTE = (
    "at",
    "kind",
    "observed",
    "rule",
    *_GROUP,
    "user_id",
    "nickname",
    "times",
    "until",
    "ended",
    "reason",
)
_TABLES = {
    "groups": _Table(_groups, (*_GROUP, *_SPENDER, "history_tokens", "daily_token_limit")),
    "budgets": _Table(_budgets, ("group_id", *shapes.budget_row(Reading(_NO_BUDGET, Level()), 0))),
    "members": _Table(_members, ("user_id", "nickname", *_SPENDER, "daily_token_limit")),
    "calls": _Table(_calls, tuple(usage.call_row(_NO_CALL))),
    "history": _Table(_bars, ("start", "end", *shapes.full_spend(NO_SPEND))),
    **{key: _Table(partial(_history, key), ("name", *_NOTHING)) for key in ("models", "purposes", "plugins")},
    "top_groups": _Table(partial(_history, "top_groups"), (*_GROUP, *_NOTHING)),
    "activity": _Table(_activity, _NOTE),
}
