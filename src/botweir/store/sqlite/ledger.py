"""A ledger file that takes every write. All of this runs on the writer's thread.

While the main file cannot be written, changes go to a standby ledger: a file beside it or, failing
that, memory. The standby also lists them in its spool, and they are replayed, once, when the main file
works again. A main file that is damaged or too new is left exactly as it is.
"""

import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from ...common.text import Text
from . import faults, schema
from .changes import apply, is_one_statement, roll_up
from .faults import Fault
from .floors import Floors
from .migrations import FORMAT
from .records import Change, decode, encode

T = TypeVar("T")

_RETRY_S = 1.0


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


class Ledger:
    def __init__(self, path: Path, *, is_copy: bool = False) -> None:
        """The history of a ledger that `is_copy` can be fetched again."""
        self.path = path
        self.floors = Floors(path)
        self.fault: Text | None = None
        self.notice: Text | None = None  # of what became of the file, though it works now
        self._is_copy = is_copy
        self._opened = 0  # as last written to the file, by which to know it again
        self._inode: int | None = None  # of the file that `_main` has open
        self.readable: Path | str = path  # where reports should look
        self.recoveries = 0  # each may bring history that earlier reads could not see
        self._standby_path = path.with_suffix(".standby.db")
        self._main: sqlite3.Connection | None = None
        self._standby: sqlite3.Connection | None = None
        self._standby_target: Path | str = self._standby_path
        self._has_standby_file = False  # all that the file holds is in `_standby`
        self._retry_at = 0.0
        self._given_up_on: object = None
        self._missed_history = False

    @property
    def lost(self) -> bool:
        return self.notice == faults.LOST.format(path=self.path)

    def open(self) -> None:
        if not _size(self.path) and self.floors.running(0, 1):
            self._report_loss()
        if self._standby_path.exists():
            with suppress(*Fault):  # then it is left alone, and memory stands in if need be
                self._to_file()
        self._recover()

    def close(self) -> None:
        if self.fault:
            self._recover()
        self._watch_file()
        self.work(roll_up)
        self.floors.close()
        if self._standby and self._standby_target != self._standby_path:
            with suppress(*Fault), closing(schema.read_write(self._standby_path)) as file:
                if schema.fact(file, "standby") in (0, schema.fact(self._standby, "standby")):
                    self._standby.backup(file)
        for db in (self._main, self._standby):
            if db:
                db.close()

    def write(self, changes: Sequence[Change]) -> None:
        if self._main and not self.fault:
            try:
                with nullcontext() if is_one_statement(changes) else transaction(self._main):
                    return apply(self._main, changes)
            except Fault as error:
                self.fail(error)
        try:
            return self._spool(changes)
        except Fault as error:
            self._to_memory()
            self.fail(error)
        return self._spool(changes)

    def work(self, job: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run a job that only the main file can take, in a transaction. None: it could not be done."""
        if self._main and not self.fault:
            try:
                with transaction(self._main):
                    return job(self._main)
            except Fault as error:
                self.fail(error)
        return None

    def tidy(self, job: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run a job that changes no sum, on whichever ledger is being written."""
        if not (self.fault and self._standby):
            return self.work(job)
        with suppress(*Fault), transaction(self._standby):  # the next write meets the same fault
            return job(self._standby)
        return None

    def read(self, query: Callable[[sqlite3.Connection], T]) -> list[T]:
        """The answer of the main ledger, then that of the standby, as far as each can be read."""
        answers = []
        if self._main:
            try:
                answers.append(query(self._main))
            except Fault as error:
                self._missed_history = True
                self.fail(error)
        elif self.readable == schema.frozen(self.path):
            with suppress(*Fault), closing(schema.read_only(self.readable)) as db:
                answers.append(query(db))
        if self._standby:
            with suppress(*Fault):  # the next write meets the same fault
                answers.append(query(self._standby))
        return answers

    def select(self, sql: str, values: Sequence[object]) -> list[Any]:
        return [row for rows in self.read(lambda db: db.execute(sql, values).fetchall()) for row in rows]

    def empty_log(self) -> bool:
        """Deleted text lingers in the write-ahead log until it is cut. False: a reader is in the way."""

        def is_busy(db: sqlite3.Connection) -> bool:
            (wait_ms,) = db.execute("PRAGMA busy_timeout").fetchone()
            db.execute("PRAGMA busy_timeout = 0")  # every call would wait with it
            try:
                return bool(db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
            finally:
                db.execute(f"PRAGMA busy_timeout = {wait_ms}")

        return not any(self.read(is_busy))

    def maintain(self) -> None:
        if self.fault and time.monotonic() >= self._retry_at and self._given_up_on != self._stamp():
            self._recover()
        self._watch_file()
        self.tidy(roll_up)

    def _watch_file(self) -> None:
        """SQLite goes on writing a file that was deleted, emptied or replaced, and says nothing."""
        main, inode = self._main, _inode(self.path)
        if self.fault or not main or (inode == self._inode and _size(self.path)):
            return
        copy = self.path.with_name(f"{self.path.name}.partial")
        try:
            if inode is None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                copy.unlink(missing_ok=True)
                with closing(sqlite3.connect(copy)) as db:
                    main.backup(db)
            # The log must be empty before it goes, and must go before another file is opened beside it.
            if inode != self._inode and main.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                return
            main.close()
            self.floors.close()  # the whole folder may be gone
            self._main, self._missed_history = None, True
            for ending in ("-wal", "-shm", "") if inode == self._inode else ("-wal", "-shm"):
                Path(f"{self.path}{ending}").unlink(missing_ok=True)
            if inode is None:
                copy.rename(self.path)
                self.notice = faults.PUT_BACK.format(path=self.path)
        except Fault as error:
            self.fail(error)
        else:
            self._recover()

    def _report_loss(self) -> None:
        if not self._is_copy:
            self.notice = faults.LOST.format(path=self.path)

    def _recover(self) -> None:
        try:
            if self._main and self._given_up_on:
                self._main.close()
                self._main, self._missed_history = None, True  # it may be another file by now
            if self._main is None:
                self._main = schema.read_write(self.path)
                self._inode = _inode(self.path)
                schema.check(self._main)
            # A retry does not wait for a lock, since every call would wait with it.
            self._main.execute(f"PRAGMA busy_timeout = {0 if self.fault else schema.LOCK_WAIT_MS}")
            with transaction(self._main):
                if self._opened not in (0, schema.fact(self._main, "opened")):
                    self._report_loss()
                self._replay(self._main)
            self._opened = schema.fact(self._main, "opened")
            self._main.execute(f"PRAGMA busy_timeout = {schema.LOCK_WAIT_MS}")
        except Fault as error:
            self._missed_history |= self._main is None
            self.fail(error)
            return
        self.fault, self._given_up_on, self.readable = None, None, self.path
        self.recoveries += self._missed_history
        self._missed_history = False
        if self._standby:
            self._standby.close()
            self._standby, self._standby_target = None, self._standby_path
            if self._has_standby_file:
                self._has_standby_file = False
                with suppress(OSError):  # a second replay would add nothing
                    self._standby_path.unlink()

    def _replay(self, main: sqlite3.Connection) -> None:
        done = 0
        if self._standby:
            name = f"replayed {schema.fact(self._standby, 'standby')}"
            done = schema.fact(main, name)
            for seq, changes in self._standby.execute(
                "SELECT seq, changes FROM spool WHERE seq > ?", (done,)
            ):
                apply(main, decode(changes))
                done = seq
            apply(main, [("facts", [(name, done)])])
        # Always write something: an empty transaction succeeds even on a full disk.
        apply(main, [("facts", [("opened", time.time_ns())])])

    def fail(self, error: Exception) -> None:
        self._retry_at = time.monotonic() + _RETRY_S
        if self._standby is None:
            try:
                self._to_file()
            except Fault:
                self._to_memory()
        lasting = faults.is_lasting(error)
        if lasting:
            self._given_up_on = self._stamp()
        self.readable = self._standby_target if lasting or not self._main else self.path
        if not self._main and faults.is_full(self.path, error) and self._can_be_read_frozen():
            self.readable = schema.frozen(self.path)
        on_disk = self._standby_target == self._standby_path
        outlook = faults.STANDBY_ON_DISK if on_disk else faults.STANDBY_IN_MEMORY
        self.fault = outlook.format(fault=faults.describe(self.path, error))

    def _can_be_read_frozen(self) -> bool:
        with suppress(*Fault), closing(schema.read_only(schema.frozen(self.path))) as db:
            return not _size(Path(f"{self.path}-wal")) and schema.format_of(db) == FORMAT
        return False

    def _spool(self, changes: Sequence[Change]) -> None:
        assert self._standby
        with transaction(self._standby):
            if not schema.fact(self._standby, "standby"):
                apply(self._standby, [("facts", [("standby", secrets.token_hex(8))])])
            apply(self._standby, changes)
            self._standby.execute(
                "INSERT INTO spool (at, changes) VALUES (?, ?)",
                (time.time_ns() // 1_000_000, encode(changes)),
            )

    def _to_file(self) -> None:
        self._standby = schema.read_write(self._standby_path)
        self._has_standby_file = True

    def _to_memory(self) -> None:
        had_file, self._has_standby_file = self._has_standby_file, False
        self._standby_target = f"file:{secrets.token_hex(8)}?mode=memory&cache=shared"
        memory = schema.read_write(self._standby_target)
        if self._standby:
            with suppress(*Fault), closing(self._standby):  # unreadable too: it stays for a later start
                self._standby.backup(memory)
                self._has_standby_file = had_file
        self._standby = memory

    def _stamp(self) -> object:
        try:
            stat = self.path.stat()
        except OSError:
            return "absent"
        return stat.st_ino, stat.st_size, stat.st_mtime_ns


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None
