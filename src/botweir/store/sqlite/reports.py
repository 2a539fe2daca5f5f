"""Views of a ledger for people, read on a thread and a connection of their own."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic_core import from_json

from ...budget.lots import Lot, Priced
from ...budget.meters import Call, PromptSum
from ...budget.periods import HOUR_MS
from ...common.compact import to_json
from ...common.problems import log
from ..base import ActivityLine, Label, Order, Totals
from ..clean import clamp, clean_text
from . import faults, lots, prompts, queries, rollups, schema
from .records import COLUMNS, DETAIL, FIELDS

T = TypeVar("T")

_ORDERS: dict[Order, str] = {"time": "at", "tokens": "input + cached + output", "cost": "cost"}
_FLAGS = [name for name, default in Call._field_defaults.items() if isinstance(default, bool)]


class LedgerReports:
    def __init__(
        self, catch_up: Callable[[], Awaitable[Path | str]], on_damage: Callable[[Exception], Awaitable[None]]
    ) -> None:
        """`catch_up` brings the ledger up to date and says where it is."""
        self._catch_up = catch_up
        self._on_damage = on_damage

    async def totals(
        self, by: Literal["account", "user"] | Label, start: int, end: int, account: str = ""
    ) -> dict[str, Totals]:
        return (await self._bars(by, (start, max(start, end)), account))[0]

    async def series(self, by: Label, edges: Sequence[int], account: str = "") -> list[dict[str, Totals]]:
        return await self._bars(by, edges, account) if len(edges) > 1 else []

    async def prompts(self, start: int, end: int, account: str = "") -> list[PromptSum]:
        return await self._read(
            lambda db: prompts.read(db, clamp(start), clamp(end), clean_text(account)), []
        )

    async def calls(
        self,
        account: str,
        user: str | None,
        start: int,
        *,
        order: Order = "time",
        descending: bool = True,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Call]:
        way = "DESC" if descending else "ASC"
        rank = f"{_ORDERS[order]} {way}, at {way}, rowid {way}"
        who = [clean_text(name) for name in (account, user) if name is not None]
        sql = (
            f"SELECT {DETAIL},"
            " coalesce((SELECT name FROM names WHERE account = c.account AND user = nullif(c.user, '')), ''),"
            " coalesce((SELECT name FROM names WHERE account = c.account AND user = ''), '')"
            " FROM calls AS c WHERE rowid IN (SELECT rowid FROM calls INDEXED BY calls_by_member"
            f" WHERE account = ? {'' if user is None else 'AND user = ?'} AND at >= ?"
            f" ORDER BY {rank} LIMIT ? OFFSET ?) ORDER BY {rank}"
        )
        rows = await self._rows(sql, *who, clamp(start), clamp(limit), clamp(offset))
        return [_call(row) for row in rows]

    async def activity(
        self, *, account: str = "", user: str = "", limit: int = 200, holding: str = ""
    ) -> list[ActivityLine]:
        sql = (
            f"SELECT {COLUMNS['activity']} FROM activity WHERE ? IN ('', account) AND ? IN ('', user)"
            " AND instr(detail, ?) ORDER BY at DESC, rowid DESC LIMIT ?"
        )
        rows = await self._rows(sql, clean_text(account), clean_text(user), holding, clamp(limit))
        return [line._replace(folds=bool(line.folds)) for line in map(ActivityLine._make, rows)]

    async def activity_counts(self, start: int) -> dict[str, int]:
        sql = "SELECT kind, sum(times) FROM activity_counts WHERE hour > ? GROUP BY kind"
        return dict(await self._rows(sql, clamp(start) - HOUR_MS))

    async def accounts(self) -> set[str]:
        sql = (
            "SELECT json_group_array(account) FROM (SELECT account FROM accounts"
            " WHERE rollup IN (SELECT +rollup FROM rollups WHERE tier = ?) AND calls"
            " UNION SELECT account FROM names WHERE user = '' UNION SELECT account FROM activity)"
        )
        return {
            account for (found,) in await self._rows(sql, rollups.TOP) for account in from_json(found)
        } - {""}

    async def group_names(self) -> dict[str, str]:
        return await self._names("account", "user = ''")

    async def nicknames(self, account: str) -> dict[str, str]:
        return await self._names("user", "account = ? AND user != ''", clean_text(account))

    async def names(self, members: Sequence[tuple[str, str]]) -> dict[tuple[str, str], str]:
        pairs = to_json([(clean_text(account), clean_text(user)) for account, user in members if user])
        source = (
            "json_each(?) CROSS JOIN names"
            " ON account = json_extract(value, '$[0]') AND user = json_extract(value, '$[1]')"
        )
        rows: list[Any] = await self._read(
            lambda db: queries.in_one_row(db, "account, user, name", source, [pairs]), []
        )
        return {(account, user): name for account, user, name in rows}

    async def priced(self, start: int, end: int) -> list[Priced]:
        return await self._read(lambda db: lots.priced(db, clamp(start), clamp(end)), [])

    async def lots(self, start: int, end: int, only: Collection[Priced] | None = None) -> Iterator[Lot]:
        return await self._read(lambda db: lots.read(db, clamp(start), clamp(end), only), iter(()))

    async def span(self) -> tuple[int, int] | None:
        rows = await self._rows("SELECT min(first), max(last) FROM rollups WHERE tier = ?", rollups.TOP)
        return rows[0] if rows and rows[0][0] is not None else None

    async def _bars(self, by: str, edges: Sequence[int], account: str) -> list[dict[str, Totals]]:
        edges, account = [clamp(edge) for edge in edges], clean_text(account)
        return await self._read(lambda db: queries.series(db, by, edges, account), [{} for _ in edges[1:]])

    async def _names(self, key: str, condition: str, *values: object) -> dict[str, str]:
        sql = f"SELECT json_group_object({key}, name) FROM names WHERE {condition}"
        return await self._read(lambda db: from_json(schema.execute(db, sql, values)[0][0]), {})

    async def _rows(self, sql: str, *values: object) -> list[Any]:
        return await self._read(lambda db: schema.execute(db, sql, values), [])

    async def _read(self, query: Callable[[sqlite3.Connection], T], nothing: T) -> T:
        target = await self._catch_up()

        def read() -> T:
            with closing(schema.read_only(target)) as db:
                db.execute("PRAGMA temp_store = MEMORY")
                db.execute("BEGIN")
                return query(db)

        try:
            return await asyncio.to_thread(read)
        except sqlite3.Error as error:
            log.warning("A report could not be read from %s: %s", target, error)
            if faults.is_lasting(error):
                await self._on_damage(error)
            return nothing


def _call(row: Sequence[Any]) -> Call:
    fields = dict(zip((*FIELDS["calls"], "nickname", "group_name"), row, strict=True))
    fields.update((name, bool(fields[name])) for name in _FLAGS)
    return Call(**fields)
