"""Cells: the ones in recent use are in memory, and all are in the ledger file."""

import asyncio
import json
import sqlite3
from collections.abc import Mapping, Sequence
from itertools import islice
from json.encoder import encode_basestring_ascii as _quote

from ..base import Value
from .clean import clamp
from .writer import Writer

ABSENT = Value("", 0)

_MOST = 20_000


class KeyValues:
    def __init__(self, writer: Writer) -> None:
        self.known: dict[str, Value] = {}
        self._writer = writer
        self._unsaved: dict[str, Value] = {}
        self._complete = False  # `known` has every live cell, so a miss needs no look at the file

    async def preload(self, now: int) -> None:
        condition = f"expires > ? LIMIT {_MOST}"
        for cells in await self._writer.run(
            lambda ledger: ledger.read(lambda db: read_cells(db, condition, (now,)))
        ):
            self.known |= cells
        self._complete = len(self.known) < _MOST

    async def load(self, keys: Sequence[str]) -> None:
        """Afterwards each of these cells that exists is in `known`, until the caller next awaits.

        A stalled disk is not asked: nobody waits for its answers, so the questions would only pile up.
        """
        while not (self._complete or self._writer.stalled) and (
            missing := [key for key in keys if key not in self.known]
        ):
            self.save()
            found = self._fetch(missing)
            await self._writer.done()
            if not found.done() or found.cancelled():
                return

    def put(self, cells: Mapping[str, Value]) -> None:
        self.known.update(cells)
        self._unsaved.update(cells)

    def save(self) -> None:
        if self._unsaved:
            self._writer.write("cells", cell_rows(self._unsaved))
            self._unsaved = {}

    def trim(self) -> None:
        """Forget the cells that were loaded longest ago."""
        if len(self.known) > _MOST:
            self.known = dict(islice(self.known.items(), len(self.known) - _MOST // 2, None))
            self._complete = False

    def forget(self) -> None:
        self.known, self._complete = {}, False

    def _fetch(self, keys: list[str]) -> asyncio.Future[list[dict[str, Value]]]:
        def query(db: sqlite3.Connection) -> dict[str, Value]:
            marks = ",".join("?" * len(keys))
            return read_cells(db, f"key IN ({marks})", [_quote(key) for key in keys])

        def finish(answers: asyncio.Future[list[dict[str, Value]]]) -> None:
            cells = dict.fromkeys(keys, ABSENT)
            for found in () if answers.cancelled() else answers.result():
                cells |= found
            for key, cell in cells.items():
                if self.known.get(key, ABSENT) is ABSENT:
                    self.known[key] = cell

        future = self._writer.run(lambda ledger: ledger.read(query))
        future.add_done_callback(finish)
        return future


def read_cells(db: sqlite3.Connection, condition: str, values: Sequence[object]) -> dict[str, Value]:
    rows = db.execute(f"SELECT * FROM cells WHERE {condition}", values)
    return {json.loads(key): Value(json.loads(value), expires) for key, value, expires in rows}


def cell_rows(cells: Mapping[str, Value]) -> list[tuple[str, str, int]]:
    """JSON's escapes keep any text intact."""
    return [(_quote(key), _quote(value), clamp(expires)) for key, (value, expires) in cells.items()]
