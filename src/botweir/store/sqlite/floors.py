"""The last level of each running meter, in a small file beside the ledger. Runs on the writer's thread.

A counter never reads below its floor, so a ledger that is locked, damaged or gone hands out no allowance.
The file needs no journal and keeps spare room, so it also works on a full disk. It is only a second
copy: if it is damaged it starts afresh, and its faults are not reported.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...budget.meters import Meter
from . import faults
from .records import meter_key, parse_meter

SUFFIX = ".floors"

_TABLE = """
BEGIN;
CREATE TABLE floors (meter PRIMARY KEY, until, used, granted) WITHOUT ROWID;
CREATE TABLE room AS SELECT zeroblob(200000);
DROP TABLE room;
PRAGMA user_version = 1;
COMMIT;
"""

# What was used and what was granted.
Floor = tuple[int, int]


class Floors:
    def __init__(self, ledger: Path) -> None:
        self._path = ledger.with_suffix(SUFFIX)
        self._db: sqlite3.Connection | None = None

    def running(self, now: int, most: int) -> dict[Meter, Floor]:
        sql = "SELECT meter, used, granted FROM floors WHERE until > ? LIMIT ?"
        floors = {}
        for key, used, granted in self._run(sql, [(now, most)]):
            with suppress(TypeError):  # a kind of meter that only a later release knows
                floors[parse_meter(key)] = int(used), int(granted)
        return floors

    def of(self, meter: Meter) -> Floor:
        rows = self._run("SELECT used, granted FROM floors WHERE meter = ?", [(meter_key(meter),)])
        return (int(rows[0][0]), int(rows[0][1])) if rows else (0, 0)

    def save(self, floors: Sequence[tuple[Meter, Floor]]) -> None:
        # As text, since a sum can pass 64 bits.
        rows = ((meter_key(meter), meter.end, *map(str, floor)) for meter, floor in floors)
        self._run("INSERT OR REPLACE INTO floors VALUES (?, ?, ?, ?)", rows)

    def forget_costs(self) -> None:
        self._run("DELETE FROM floors WHERE json_extract(meter, '$[3]') = ?", [("cost",)])

    def purge(self, before: int) -> None:
        self._run("DELETE FROM floors WHERE until < ?", [(before,)])

    def close(self) -> None:
        """The next use opens the file again."""
        if self._db:
            self._db.close()
        self._db = None

    def _run(self, sql: str, rows: Iterable[Sequence[object]]) -> list[Any]:
        try:
            with self._open() as db:
                if sql.startswith("SELECT"):
                    return db.execute(sql, *rows).fetchall()
                db.executemany(sql, rows)
        except faults.Fault as error:
            self.close()
            if faults.is_lasting(error):
                with suppress(OSError):
                    self._path.unlink()
        return []

    def _open(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = sqlite3.connect(self._path, timeout=0)
            self._db.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
            if self._db.execute("PRAGMA user_version").fetchone() == (0,):
                self._db.executescript(_TABLE)
        return self._db
