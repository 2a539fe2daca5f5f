"""Sums over calls' prompts, by hour and by day. As in `totals`, the account '' stands for all."""

import sqlite3

from ...budget.meters import PromptSum
from ...common.compact import to_json
from . import rollups
from .records import COLUMNS
from .schema import execute

_KEY = "rollup, account, kind, plugin, model, seller"
_SUMS = "sum(input), sum(cached), sum(calls), max(last)"
MERGE = (
    f"ON CONFLICT ({_KEY}) DO UPDATE SET input = input + excluded.input,"
    " cached = cached + excluded.cached, calls = calls + excluded.calls, last = max(last, excluded.last)"
)

_FIELD = "json_extract(value, '$[{}]')".format
_OF_INBOX = (
    f"SELECT {rollups.HOUR_OF_CALL} AS rollup, account, {_FIELD(0)} AS kind, {_FIELD(1)} AS plugin, model,"
    f" seller, sum({_FIELD(2)}) AS input, sum({_FIELD(3)}) AS cached, count(*) AS calls, max(at) AS last"
    " FROM inbox, json_each(CASE WHEN json_valid(prompt) THEN prompt ELSE '[]' END)"
    " WHERE NOT checkpoint GROUP BY 1, 2, 3, 4, 5, 6"
)
ROLL_UP = (
    f"INSERT INTO prompts ({COLUMNS['prompts']})"
    f" SELECT CASE WHEN column1 THEN {rollups.above(rollups.DAY)} ELSE rollup END,"
    f" CASE WHEN column2 THEN '' ELSE account END, kind, plugin, model, seller, {_SUMS}"
    f" FROM ({_OF_INBOX}) CROSS JOIN (VALUES (0, 0), (0, 1), (1, 0), (1, 1))"
    f" GROUP BY 1, 2, 3, 4, 5, 6 {MERGE}"
)


def read(db: sqlite3.Connection, start: int, end: int, account: str) -> list[PromptSum]:
    """An hour that the range cuts counts whole."""
    (whole,), cut = rollups.pieces(db, (start, end))
    sql = (
        "SELECT kind, plugin, sum(input), sum(cached), model, seller, sum(calls), max(last)"
        " FROM json_each(?) AS part CROSS JOIN prompts ON rollup = +part.value WHERE account = ?"
        " GROUP BY kind, plugin, model, seller"
    )
    rows = execute(db, sql, (to_json([*whole, *(hour.number for hour in cut)]), account))
    return [PromptSum._make(int(v) if isinstance(v, float) else v for v in row) for row in rows]


def drop_hours(db: sqlite3.Connection, before: int, most: int) -> int:
    """Only the last day is ever read by the hour. Returns how many rows went."""
    return db.execute(
        f"DELETE FROM prompts WHERE ({_KEY}) IN (SELECT {_KEY} FROM prompts"
        " WHERE rollup IN (SELECT +rollup FROM rollups WHERE tier = ? AND last < ?) LIMIT ?)",
        (rollups.HOUR, before, most),
    ).rowcount
