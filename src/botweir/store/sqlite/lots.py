"""Reading a ledger's spend as lots, to price it again."""

import sqlite3
from collections.abc import Collection, Iterator

from pydantic_core import from_json

from ...budget.lots import BAND_TOKENS, GUESS, LOT_AMOUNTS, LOT_KEY, LOT_MS, Lot, Priced
from ...budget.periods import DAY_MS, HOUR_MS
from ...common.compact import to_json
from ..clean import SEPARATOR
from . import rollups
from .schema import execute

KEY = ", ".join(LOT_KEY)
SUMS = ", ".join(f"sum({name})" for name in LOT_AMOUNTS)
GUESSED = f"coalesce(cost, 0) * (price = '{GUESS}')"  # of a call

_OF_CALL = {
    "band": f"(input + cached - 1) / {BAND_TOKENS}",
    "only_in": "''",
    "calls": "1",
    "cost": "coalesce(cost, 0)",
    "guessed": GUESSED,
    "unpriced": "cost IS NULL",
}
_OF_SUMS = dict.fromkeys(("seller", "price", "tariff", "extras"), "''") | {
    "at": "last",
    "day_start": rollups.DAY_START,
    "band": "0",
}
_WITHIN = "at >= ?1 AND at < ?2"
_WHOLE_SUMS = ", ".join(f"CAST(sum({name}) AS INTEGER) AS {name}" for name in LOT_AMOUNTS)


def _select(sql_for: dict[str, str], source: str, *more: str) -> str:
    columns = (f"{sql_for.get(name, name)} AS {name}" for name in (*LOT_KEY, *LOT_AMOUNTS))
    return f"SELECT {', '.join((*columns, *more))} FROM {source}"


OF_INBOX = _select(_OF_CALL | {"at": f"max(at - at % {LOT_MS}, day_start)"}, "inbox WHERE NOT checkpoint")
_CALLS = _select(_OF_CALL, f"calls WHERE {_WITHIN}", "id")


def _sums(condition: str) -> str:
    """The hourly totals and members' totals, as lots."""
    hours = (
        f"rollup IN (SELECT +rollup FROM rollups WHERE tier = {rollups.HOUR}"
        f" AND rollup BETWEEN {rollups.number_at(f'?1 - {2 * DAY_MS}')} AND {rollups.number_at('?2')})"
        f" AND last >= ?1 AND last < ?2 AND account != '' AND {condition}"
    )
    totals = _OF_SUMS | rollups.OF_TOTALS | {"user": "''", "only_in": "'totals'"}
    members = _OF_SUMS | rollups.OF_MEMBERS | {"only_in": "'members'"}
    return (
        f"{_select(totals, f'totals WHERE {hours}')} UNION ALL {_select(members, f'members WHERE {hours}')}"
    )


# Format 1 kept no lots. Its sums have a single label, and corrections go to other rows.
_LOTS = _select({}, f"lots WHERE {_WITHIN}") + " UNION ALL " + _sums(f"NOT instr(labels, '{SEPARATOR}')")


def priced(db: sqlite3.Connection, start: int, end: int) -> list[Priced]:
    sql = " UNION ".join(f"SELECT DISTINCT model, seller, tariff FROM ({rows})" for rows in (_LOTS, _CALLS))
    return [Priced(*row) for row in db.execute(sql, (start, end))]


def read(db: sqlite3.Connection, start: int, end: int, only: Collection[Priced] | None) -> Iterator[Lot]:
    """Each hour comes as one text, and is parsed when it is reached.

    A day's lots as objects would hold the event loop up, for the GIL and then for the garbage collector.
    """
    values: list[object] = [start, end]
    source, condition = _sums("cost"), "cost"
    if only is not None:
        source, condition = _LOTS, f"model{rollups.JOIN}seller{rollups.JOIN}tariff"
        condition += " IN (SELECT value FROM json_each(?3))"
        values.append(to_json([SEPARATOR.join(each) for each in only]))
    lots = (
        f"SELECT {KEY}, {_WHOLE_SUMS}, '' AS call_id FROM ({source}) WHERE {condition} GROUP BY {KEY}"
        f" HAVING sum(calls) OR sum(cost) UNION ALL SELECT * FROM ({_CALLS}) WHERE {condition}"
    )
    sql = (
        f"SELECT group_concat(json_array({', '.join(Lot._fields)})) FROM ({lots})"
        f" GROUP BY at / {HOUR_MS} ORDER BY at / {HOUR_MS}"
    )
    return (Lot._make(row) for (hour,) in execute(db, sql, values) for row in from_json(f"[{hour}]"))
