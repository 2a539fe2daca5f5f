"""Cells: the ones in recent use are in memory, and all are in the ledger file."""

import asyncio
import json
import sqlite3
from collections.abc import Sequence
from itertools import islice

from .base import Cell
from .clean import clamp
from .writer import Writer

ABSENT = Cell("", 0)

_MOST = 20_000


class Cells:
    def __init__(self, writer: Writer) -> None:
        self.known: dict[str, Cell] = {}
        self._writer = writer
        self._unsaved: dict[str, Cell] = {}

    async def load(self, keys: Sequence[str]) -> None:
        """Afterwards every key is in `known`, until the caller next awaits."""
        while missing := [key for key in keys if key not in self.known]:
            self.save()
            found = self._fetch(missing)
            await self._writer.done()
            if not found.done() or found.cancelled():
                for key in keys:
                    self.known.setdefault(key, ABSENT)

    def put(self, key: str, cell: Cell) -> None:
        self.known[key] = self._unsaved[key] = cell

    def save(self) -> None:
        """Hand changed cells to the writer. JSON escapes keep any text intact."""
        if self._unsaved:
            rows = [
                (json.dumps(key), json.dumps(v), clamp(until)) for key, (v, until) in self._unsaved.items()
            ]
            self._writer.write("cells", rows)
            self._unsaved = {}

    def trim(self) -> None:
        """Forget the cells that were loaded longest ago."""
        if len(self.known) > _MOST:
            self.known = dict(islice(self.known.items(), len(self.known) - _MOST // 2, None))

    def _fetch(self, keys: list[str]) -> asyncio.Future[list[dict[str, Cell]]]:
        def query(db: sqlite3.Connection) -> dict[str, Cell]:
            marks = ",".join("?" * len(keys))
            return read_cells(db, f"key IN ({marks})", [json.dumps(key) for key in keys])

        def finish(answers: asyncio.Future[list[dict[str, Cell]]]) -> None:
            cells = dict.fromkeys(keys, ABSENT)
            for found in () if answers.cancelled() else answers.result():
                cells |= found
            for key, cell in cells.items():
                if self.known.get(key, ABSENT) is ABSENT:
                    self.known[key] = cell

        future = self._writer.run(lambda ledger: ledger.read(query))
        future.add_done_callback(finish)
        return future


def read_cells(db: sqlite3.Connection, condition: str, values: Sequence[object]) -> dict[str, Cell]:
    rows = db.execute(f"SELECT * FROM cells WHERE {condition}", values)
    return {json.loads(key): Cell(json.loads(value), expires) for key, value, expires in rows}
