"""Values by key: the ones in recent use are in memory, and all are in the ledger file."""

import asyncio
import json
import sqlite3
from collections.abc import Mapping, Sequence
from itertools import islice
from json.encoder import encode_basestring_ascii as _quote

from ..base import Value
from ..clean import clamp
from .writer import Writer

ABSENT = Value("", 0)

_MOST = 20_000


class KeyValues:
    def __init__(self, writer: Writer) -> None:
        self.known: dict[str, Value] = {}
        self._writer = writer
        self._unsaved: dict[str, Value] = {}
        self._complete = False  # `known` has every live value, so a miss needs no look at the file

    async def preload(self, now: int) -> None:
        condition = f"expires > ? LIMIT {_MOST}"
        for values in await self._writer.run(
            lambda ledger: ledger.read(lambda db: read_values(db, condition, (now,)))
        ):
            self.known |= values
        self._complete = len(self.known) < _MOST

    async def load(self, keys: Sequence[str]) -> None:
        """Afterwards each of these values that exists is in `known`, until the caller next awaits.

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

    def put(self, values: Mapping[str, Value]) -> None:
        self.known.update(values)
        self._unsaved.update(values)

    def save(self) -> None:
        if self._unsaved:
            self._writer.write("key_values", value_rows(self._unsaved))
            self._unsaved = {}

    def trim(self) -> None:
        """Forget the values that were loaded longest ago."""
        if len(self.known) > _MOST:
            self.known = dict(islice(self.known.items(), len(self.known) - _MOST // 2, None))
            self._complete = False

    def forget(self) -> None:
        self.known, self._complete = {}, False

    def _fetch(self, keys: list[str]) -> asyncio.Future[list[dict[str, Value]]]:
        def query(db: sqlite3.Connection) -> dict[str, Value]:
            places = ",".join("?" * len(keys))
            return read_values(db, f"key IN ({places})", [_quote(key) for key in keys])

        def finish(answers: asyncio.Future[list[dict[str, Value]]]) -> None:
            values = dict.fromkeys(keys, ABSENT)
            for found in () if answers.cancelled() else answers.result():
                values |= found
            for key, value in values.items():
                if self.known.get(key, ABSENT) is ABSENT:
                    self.known[key] = value

        future = self._writer.run(lambda ledger: ledger.read(query))
        future.add_done_callback(finish)
        return future


def read_values(db: sqlite3.Connection, condition: str, arguments: Sequence[object]) -> dict[str, Value]:
    rows = db.execute(f"SELECT key, value, expires FROM key_values WHERE {condition}", arguments)
    return {json.loads(key): Value(json.loads(value), expires) for key, value, expires in rows}


def value_rows(values: Mapping[str, Value]) -> list[tuple[str, str, int]]:
    """JSON's escapes keep any text intact."""
    return [(_quote(key), _quote(value), clamp(expires)) for key, (value, expires) in values.items()]
