"""Any table of the dashboard as a file: CSV that a spreadsheet reads as meant, or indented JSON."""

import asyncio
import csv
import io
import json
import re
from collections.abc import Awaitable, Callable
from functools import partial

from ...budget.periods import Calendar
from ...common.text import Text
from ...weir import Weir
from . import feed, history, usage
from .params import ApiError, Params
from .shapes import Json

_MOST_CALLS = 200_000
_TOO_MANY = Text(
    "There are more than 200,000 calls. Export one member, or today alone.",
    "调用超过 20 万条。请只导出一个成员，或只导出今日。",
)

_TIMES = frozenset({"at", "until", "start", "end", "resets_at", "runs_out_at"})
_AMOUNTS = frozenset({"cost", "guessed_cost", "used", "limit", "hard", "granted"})
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# Excel would round a long id, drop a leading zero, or make a date of `1/2`.
_CONVERTED = re.compile(r"(?![1-9][0-9]{0,10}$)(?=.*\d)[\d\s.,/:%eE+\-]+")


async def export(weir: Weir, params: Params) -> tuple[str, str, bytes]:
    """The file's name, its media type and its bytes."""
    table, kind = params.choice("table", _TABLES), params.choice("format", ("csv", "json"), "csv")
    rows, calendar = await _TABLES[table](weir, params), weir.rules.calendar
    body = await asyncio.to_thread(_csv if kind == "csv" else _json, rows, calendar)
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


def _csv(rows: list[Json], calendar: Calendar) -> bytes:
    def cell(key: str, value: object) -> object:
        if key in _TIMES and isinstance(value, int):
            return f"{calendar.local(value):%Y-%m-%d %H:%M:%S}"
        if isinstance(value, tuple):
            value = " ".join(value)
        if not isinstance(value, str) or key in _AMOUNTS:
            return value
        if _FORMULA.match(value):
            return f"'{value}"
        return f"{value}\t" if _CONVERTED.fullmatch(value) else value

    columns = [key for key, value in rows[0].items() if not isinstance(value, list)] if rows else []
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows([cell(key, row[key]) for key in columns] for row in rows)
    # Without the byte order mark, Excel reads Chinese in the system's code page.
    return out.getvalue().encode("utf-8-sig", errors="replace")


def _with_daily_limit(row: Json) -> Json:
    daily = (b for b in row["budgets"] if b["period"] == "day" and b["unit"] == "tokens")
    daily = (b for b in daily if not (b["models"] or b["plugins"] or b["purposes"]))
    kept = {key: value for key, value in row.items() if key != "budgets"}
    return kept | {"daily_token_limit": min((budget["limit"] for budget in daily), default=None)}


async def _groups(weir: Weir, params: Params) -> list[Json]:
    view = await usage.usage(weir, params)
    return [_with_daily_limit(row) for row in view["groups"] + view["others"]]


async def _budgets(weir: Weir, params: Params) -> list[Json]:
    view = await usage.usage(weir, params)
    owners = [{"group_id": "", "budgets": view["pools"]}, *view["groups"], *view["others"]]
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


async def _activity(weir: Weir, params: Params) -> list[Json]:
    rows: list[Json] = (await feed.activity(weir, params, limit=feed.MOST_NOTES))["notes"]
    return rows


_TABLES: dict[str, Callable[[Weir, Params], Awaitable[list[Json]]]] = {
    "groups": _groups,
    "budgets": _budgets,
    "members": _members,
    "calls": _calls,
    "history": partial(_history, "bars"),
    "models": partial(_history, "models"),
    "purposes": partial(_history, "purposes"),
    "plugins": partial(_history, "plugins"),
    "top_groups": partial(_history, "top_groups"),
    "activity": _activity,
}
