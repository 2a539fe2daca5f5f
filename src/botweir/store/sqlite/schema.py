"""The layout of a ledger file, and opening one."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...budget.meters import Call, Meter
from ..base import Totals

FORMAT = 1
LOCK_WAIT_MS = 250
ROWS_A_STATEMENT = 32
_MOST_PAGES_CHECKED = 8000

CALL = ", ".join(Call._fields)
# Names are kept once, in `names`.
DETAIL_WIDTH = Call._fields.index("nickname")
DETAIL = ", ".join(Call._fields[:DETAIL_WIDTH])
AMOUNTS = ", ".join(Totals._fields)

TABLES = f"""
CREATE TABLE marks (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- Settling writes one row here. Rows move on to `calls` and the rollups in bulk.
CREATE TABLE inbox ({CALL}, pledged, PRIMARY KEY (id)) WITHOUT ROWID;
CREATE TABLE calls ({DETAIL});
CREATE INDEX calls_by_member ON calls (account, user, at);
CREATE INDEX calls_by_time ON calls (at);

-- Rollups: see slots.py. `detailed`: every call of the slot is still in `calls`.
CREATE TABLE slots (slot INTEGER PRIMARY KEY, tier, first, last, detailed);
CREATE INDEX slots_by_tier ON slots (tier, slot, first, last);
-- The account '' stands for all accounts.
CREATE TABLE totals (slot, account, model, purpose, {AMOUNTS}, last,
    PRIMARY KEY (slot, account, model, purpose)) WITHOUT ROWID;
CREATE TABLE accounts (slot, account, {AMOUNTS}, last, PRIMARY KEY (slot, account)) WITHOUT ROWID;
CREATE TABLE members (slot, account, user, model, {AMOUNTS}, last,
    PRIMARY KEY (slot, account, user, model)) WITHOUT ROWID;
CREATE INDEX members_by_user ON members (slot, user);

-- The user '' is the group itself.
CREATE TABLE names (account, user, name, at, PRIMARY KEY (account, user)) WITHOUT ROWID;
CREATE INDEX group_names ON names (account, name) WHERE user = '';
CREATE TABLE grants (meter PRIMARY KEY, start, until, amount) WITHOUT ROWID;
CREATE TABLE batches (id PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE cells (key PRIMARY KEY, value, expires) WITHOUT ROWID;
CREATE INDEX cells_by_expiry ON cells (expires);
CREATE TABLE notes (at, kind, rule, account, user, until, times, detail, folds);
CREATE INDEX notes_by_subject ON notes (account, user, kind, rule, at);
CREATE INDEX notes_by_time ON notes (folds, at);
CREATE TABLE note_counts (hour, kind, times, PRIMARY KEY (hour, kind)) WITHOUT ROWID;

-- In a standby ledger: the changes that the main one is owed.
CREATE TABLE spool (seq INTEGER PRIMARY KEY, at, changes);

-- In a node's copy of a shared ledger: recent entries, and the last one applied of each origin.
CREATE TABLE journal (origin, seq, at, changes, UNIQUE (origin, seq));
CREATE TABLE origins (origin PRIMARY KEY, seq) WITHOUT ROWID;
"""


class NewerFormatError(sqlite3.DatabaseError):
    """The file was written by a later release."""


class DamagedFileError(sqlite3.DatabaseError):
    """The file is a database, but not a sound ledger."""


def read_only(target: Path | str) -> sqlite3.Connection:
    """`target` is a file, or the URI of a database in memory."""
    uri = target if isinstance(target, str) else f"{_uri(target)}?mode=ro"
    db = _connect(uri)
    db.execute("PRAGMA read_uncommitted = ON")  # a database in memory has no snapshots to read from
    return db


def read_write(target: Path | str) -> sqlite3.Connection:
    """Open or create a ledger. Raises, having written nothing, if the file is not one that we know."""
    db = _connect(target if isinstance(target, str) else _uri(target))
    try:
        known = holds_ledger(db)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA cache_size = -8000")
        db.execute("PRAGMA journal_size_limit = 8000000")
        if not known:
            db.executescript(f"BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {FORMAT}; COMMIT;")
    except sqlite3.Error:
        db.close()
        raise
    return db


def holds_ledger(db: sqlite3.Connection) -> bool:
    """False for an empty database. Raises for any other that this release cannot use."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise NewerFormatError(f"format {version}")
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    if (version or tables) and not (version and "inbox" in tables):
        raise DamagedFileError("not a botweir ledger")
    return bool(version)


def check(db: sqlite3.Connection) -> None:
    """Look for damage before writing. In a big file that is too slow, and damage shows when it is met."""
    (pages,) = db.execute("PRAGMA page_count").fetchone()
    if (
        pages <= _MOST_PAGES_CHECKED
        and (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok"
    ):
        raise DamagedFileError(verdict)


def execute(db: sqlite3.Connection, sql: str, values: Sequence[object] = ()) -> list[Any]:
    """Run a statement that adds amounts up. Sums past 64 bits are taken in floating point."""
    try:
        return db.execute(sql, values).fetchall()
    except sqlite3.OperationalError as error:
        if "integer overflow" not in str(error):
            raise
        return db.execute(sql.replace("sum(", "total("), values).fetchall()


def insert(db: sqlite3.Connection, head: str, rows: Sequence[Sequence[object]], tail: str = "") -> None:
    """Many rows a statement: each statement must win the GIL back from a busy event loop."""
    for start in range(0, len(rows), ROWS_A_STATEMENT):
        part = rows[start : start + ROWS_A_STATEMENT]
        marks = ",".join([f"({'?,' * (len(part[0]) - 1)}?)"] * len(part))
        db.execute(f"{head} VALUES {marks} {tail}", [value for row in part for value in row])


def mark(db: sqlite3.Connection, name: str, default: Any = 0) -> Any:
    row = db.execute("SELECT value FROM marks WHERE name = ?", (name,)).fetchone()
    return row[0] if row else default


to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def meter_key(meter: Meter) -> str:
    """A field with a default is named only when set, so adding one keeps the keys of earlier grants."""
    defaults = Meter._field_defaults
    more = {name: value for name in sorted(defaults) if (value := getattr(meter, name)) != defaults[name]}
    return to_json([*meter[:6], more] if more else meter[:6])


def parse_meter(key: str) -> Meter:
    values = json.loads(key)
    fields = dict(zip(Meter._fields, values[:6], strict=False), **(values[6] if values[6:] else {}))
    return Meter(**{name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()})  # type: ignore[arg-type]


def _uri(path: Path) -> str:
    # An empty authority, so that a Windows network path is not read as a host.
    uri = path.absolute().as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri,
        LOCK_WAIT_MS / 1000,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=256,
        uri=True,
    )
