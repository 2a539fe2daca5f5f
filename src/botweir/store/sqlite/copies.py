"""Copying a ledger: as a file, or as changes that add it to another."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from ...common.atomic import move
from ...common.text import BotweirError, Text
from . import faults, schema
from .changes import MERGES
from .migrations import checkpoint_column
from .records import CALL, COLUMNS, Change, without_excerpts

_PART_ROWS = 5000
_EXISTS = Text("{path} exists already. Choose another name.", "{path} 已存在，请换一个文件名。")
_NO_LEDGER = Text("There is no ledger at {path}.", "{path} 处没有账本。")
_NOT_WRITTEN = Text("{path} could not be written: {error}", "无法写入 {path}：{error}")


def ledger_in_use(data_dir: Path) -> Path:
    """The embedded ledger or a node's copy of a shared one, whichever was written last."""
    files = [*data_dir.glob("ledger.db*"), *data_dir.glob("shared-*.db*")]
    ledgers = [file for file in files if file.suffixes in ([".db"], [".db-wal"]) and file.stat().st_size]
    newest = max(ledgers, key=lambda file: file.stat().st_mtime_ns, default=data_dir / "ledger.db")
    return newest.with_suffix(".db")


def backup(ledger: Path, target: Path) -> None:
    """Copy a ledger, as of one moment, while another process goes on writing it. Its format stays."""
    if not ledger.is_file():
        raise BotweirError(_NO_LEDGER.format(path=ledger))
    if target.exists():
        raise BotweirError(_EXISTS.format(path=target))
    partial = target.with_name(f"{target.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        with closing(schema.read_only(ledger)) as db:
            db.execute("VACUUM INTO ?", (str(partial.absolute()),))
        with closing(sqlite3.connect(partial)) as copy, copy:
            # Calls under way settle after this moment, and Redis would have each beside its estimate.
            copy.execute(f"DELETE FROM inbox WHERE {checkpoint_column(schema.format_of(copy))}")
        move(partial, target)
    except faults.Fault as error:
        with suppress(OSError):
            partial.unlink()
        if faults.is_lasting(error):
            raise BotweirError(faults.describe(ledger, error)) from error
        raise BotweirError(_NOT_WRITTEN.format(path=target, error=error)) from error


def sums(db: sqlite3.Connection) -> Iterator[Change]:
    """All of the history but its single calls."""
    for table in MERGES:
        if table != "calls":
            yield from table_rows(db, table)
    yield "past", without_excerpts(db.execute(f"SELECT {CALL} FROM inbox WHERE NOT checkpoint"))


def table_rows(db: sqlite3.Connection, table: str) -> Iterator[Change]:
    cursor = db.execute(f"SELECT {COLUMNS[table]} FROM {table}")
    while rows := cursor.fetchmany(_PART_ROWS):
        yield table, rows
