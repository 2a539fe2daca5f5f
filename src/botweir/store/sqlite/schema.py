"""Opening a ledger file, and running statements on it."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .migrations import FORMAT, MIGRATIONS

LOCK_WAIT_MS = 250
ROWS_A_STATEMENT = 32
_MOST_PAGES_CHECKED = 8000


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


def frozen(path: Path) -> str:
    """A URI to read a ledger on a full disk, which has no room for helper files. It ignores the log."""
    return f"{_uri(path)}?immutable=1"


def read_write(target: Path | str) -> sqlite3.Connection:
    """Open, create or migrate a ledger. Raises, having written nothing, if the file is unknown or damaged."""
    db = _connect(target if isinstance(target, str) else _uri(target))
    try:
        version = format_of(db)
        if version < FORMAT:
            check(db)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA cache_size = -8000")
        db.execute("PRAGMA journal_size_limit = 8000000")
        if steps := "".join(MIGRATIONS[version:]):
            # One transaction, so a process that is killed leaves the file in its old format.
            db.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {FORMAT}; COMMIT;")
    except sqlite3.Error:
        db.close()
        raise
    return db


def format_of(db: sqlite3.Connection) -> int:
    """0 for an empty database. Raises for any other that this release cannot use."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise NewerFormatError(f"format {version}")
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    if (version or tables) and not (version and "inbox" in tables):
        raise DamagedFileError("not a botweir ledger")
    return int(version)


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
        places = ",".join([f"({'?,' * (len(part[0]) - 1)}?)"] * len(part))
        db.execute(f"{head} VALUES {places} {tail}", [value for row in part for value in row])


def fact(db: sqlite3.Connection, name: str, default: Any = 0) -> Any:
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return row[0] if row else default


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
