"""The embedded store: levels and holds in memory, over a ledger file that one process owns."""

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...budget.meters import Call, Claim, Level, Meter
from ...common.problems import Problems
from ...common.text import BotweirError
from ..base import ActivityLine, R, Reports, Retention, Step
from . import faults, purge
from .activity import NoteBuffer
from .changes import Change, apply
from .clean import MOST, clamp, clean_call, clean_meter, clean_text
from .counters import Gauge, Gauges
from .holds import Holds
from .key_values import ABSENT, KeyValues
from .ledger import Ledger
from .reports import LedgerReports
from .schema import CALL, meter_key, parse_meter
from .writer import Writer

LEDGER_FILE = "ledger.db"

_TICK_S = 0.5
_SWEEP_TICKS = 600
_ROLL_UP_EVERY = 1000  # calls
_BRIEF_MS = 60_000  # a cell that expires sooner is written with the next tick, and nobody waits for it
_REMEMBERED_CALLS = 10_000


class SqliteStore:
    shared = False

    def __init__(
        self,
        path: Path,
        problems: Problems,
        clock: Callable[[], int],
        steady: Callable[[], float] = time.monotonic,
    ) -> None:
        """`clock` gives wall time in milliseconds; `steady` gives the seconds by which holds expire."""
        self.path = path
        self.reports: Reports = LedgerReports(self._catch_up, self._on_damage)
        self.on_change: Callable[[Iterable[Meter]], None] = lambda meters: None
        self._problems = problems
        self._clock = clock
        self._holds = Holds(steady)
        self._notes = NoteBuffer()
        self._checkpointed: set[str] = set()
        self._settled: set[str] = set()
        self._settled_before: set[str] = set()
        self._in_inbox = 0
        self._recoveries = 0
        self._ticker: asyncio.Task[None] | None = None

    @property
    def healthy(self) -> bool:
        return self._ticker is not None and not (self._writer.ledger.fault or self._writer.stalled)

    async def open(self) -> None:
        self._lock = FileLock(self.path.with_name("botweir.lock"), thread_local=False)
        try:
            with suppress(FileExistsError):
                self.path.parent.mkdir(parents=True)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise BotweirError(faults.IN_USE.format(path=self.path.parent)) from None
        except OSError:
            pass  # a full or read-only disk: the ledger meets the same fault, and reports it
        self._writer = Writer(Ledger(self.path), self._problems)
        self._gauges = Gauges(self._writer)
        self._cells = KeyValues(self._writer)
        await self._writer.run(Ledger.open)
        await self._cells.preload(self._clock())
        await self._resume()
        self._ticker = asyncio.create_task(self._tick())

    async def close(self) -> None:
        if self._ticker is None:
            return
        self._ticker.cancel()
        self._ticker = None
        self._flush()
        try:
            await self._writer.stop()
        finally:
            self._lock.release()

    async def levels(self, meters: Sequence[Meter]) -> list[Level]:
        return self._read(self._gauges.ready(meters) or await self._gauges.load(meters))

    async def hold(self, call_id: str, claims: Sequence[Claim]) -> tuple[bool, list[Level]]:
        meters = [claim.meter for claim in claims]
        levels = self._read(self._gauges.ready(meters) or await self._gauges.load(meters))
        if taken := fits(claims, levels):
            self._holds.take(call_id, claims)
        return taken, levels

    async def renew(self, call_ids: Sequence[str]) -> None:
        self._holds.renew(call_ids)

    async def release(self, call_id: str) -> None:
        pledged = call_id in self._checkpointed
        if pledged:
            self._checkpointed.remove(call_id)
            self._writer.write("unpledge", [clean_text(call_id)])
        self._changed(self._holds.drop(call_id))
        if pledged:
            await self._writer.done()

    def checkpoint(self, estimate: Call) -> None:
        if estimate.id not in self._settled:
            self._checkpointed.add(estimate.id)
            self._writer.write("pledge", [clean_call(estimate)])

    async def flush(self) -> None:
        await self._writer.done()

    async def settle(self, call: Call, meters: Sequence[Meter]) -> list[Level]:
        if self._first_settlement(call.id):
            self._record([("settle", [clean_call(call)])])
        # Read before anyone else runs, so that exactly one call is seen to cross each threshold.
        dropped = self._holds.drop(call.id)
        gauges = self._gauges.ready(meters)
        levels = gauges and self._read(gauges)
        self._changed(dropped)
        await self._writer.done()
        return levels or await self.levels(meters)

    async def book(self, batch_id: str, calls: Sequence[Call]) -> bool:
        batch_id, calls = clean_text(batch_id), [clean_call(call) for call in calls]
        # Only gauges that exist now miss these calls: later ones are counted after the write.
        raises = Counter[Gauge]()
        for call in calls:
            for gauge in self._gauges.counting(call):
                raises[gauge] += call.amount(gauge.meter.unit)

        def write(db: sqlite3.Connection) -> bool:
            if is_booked(db, batch_id):
                return False
            apply(db, [("book", [(batch_id, [("past", calls)])])])
            return True

        def finish(booked: asyncio.Future[bool | None]) -> None:
            if not booked.cancelled() and booked.result():
                for gauge, amount in raises.items():
                    gauge.used += amount
                self._changed([gauge.meter for gauge in raises])

        outcome = self._writer.run(lambda ledger: ledger.work(write))
        outcome.add_done_callback(finish)
        booked = await asyncio.shield(outcome)
        if booked is None:
            raise BotweirError(self._writer.ledger.fault or faults.SLOW.format(path=self.path))
        return booked

    async def grant(self, meter: Meter, amount: int) -> None:
        stored = clean_meter(meter)
        self._record(
            [("grants", [(meter_key(stored), stored.start, stored.end, max(-MOST, min(amount, MOST)))])]
        )
        self._changed([meter])
        await self._writer.done()

    async def grants(self, at: int) -> dict[Meter, int]:
        sql = "SELECT meter, amount FROM grants WHERE start <= ?1 AND ?1 < until"
        granted = Counter[Meter]()
        for meter, amount in await self._select(sql, clamp(at)):
            granted[parse_meter(meter)] += int(amount)
        return dict(granted)

    async def update(self, keys: Sequence[str], step: Step[R]) -> R:
        self._cells.trim()
        await self._cells.load(keys)
        now = self._cell_time()
        old = [self._cells.known.get(key, ABSENT) for key in keys]
        cells, result = step([cell.value if cell.expires > now else None for cell in old], now)
        if cells is not None:
            self._cells.put(dict(zip(keys, cells, strict=True)))
            if any(cell.expires > now + _BRIEF_MS for cell in cells):
                self._cells.save()
                await self._writer.done()
        return result

    def note(self, notes: Sequence[ActivityLine]) -> None:
        self._notes.add(notes)

    async def purge(self, retention: Retention) -> None:
        now, retention = self._cell_time(), Retention(*map(clamp, retention))
        await self._tidy(lambda db: purge.begin(db, retention, self._clock()))
        await self._tidy(lambda db: purge.step(db, retention))
        await self._tidy(lambda db: purge.spooled_excerpts(db, retention.calls_before))
        await self._tidy(lambda db: purge.expired_cells(db, now))
        await self._writer.run(Ledger.empty_log)

    async def _resume(self) -> None:
        """Book the pledges that a dead process left."""
        sql = f"SELECT {CALL} FROM inbox WHERE pledged"
        if rows := await self._writer.run(lambda ledger: ledger.tidy(lambda db: db.execute(sql).fetchall())):
            self._record([("settle", rows)])

    def _cell_time(self) -> int:
        return self._clock()

    def _first_settlement(self, call_id: str) -> bool:
        if call_id in self._settled or call_id in self._settled_before:
            return False
        if len(self._settled) >= _REMEMBERED_CALLS:
            self._settled_before, self._settled = self._settled, set()
        self._settled.add(call_id)
        self._checkpointed.discard(call_id)
        return True

    def _record(self, changes: Sequence[Change]) -> None:
        """Add to the history."""
        for kind, rows in changes:
            self._writer.write(kind, rows)
        self._raise(changes)

    def _raise(self, changes: Sequence[Change]) -> list[Meter]:
        """Show in the gauges what was just handed to the writer. Returns the meters that moved."""
        moved = []
        for kind, rows in changes:
            if kind in ("settle", "past"):
                for call in map(Call._make, rows):
                    for gauge in self._gauges.counting(call):
                        gauge.used += call.amount(gauge.meter.unit)
                        moved.append(gauge.meter)
                self._in_inbox += len(rows)
            elif kind == "grants":
                for meter, _, _, amount in rows:
                    moved.append(parse_meter(meter))
                    self._gauges.grant(moved[-1], amount)
        if self._in_inbox >= _ROLL_UP_EVERY:
            self._maintain()
        return moved

    def _read(self, gauges: Sequence[Gauge]) -> list[Level]:
        if expired := self._holds.expire():
            asyncio.get_running_loop().call_soon(self._changed, expired)
        levels = []
        for gauge in gauges:
            held, largest = self._holds.on(gauge.meter)
            levels.append(Level(gauge.used, held, gauge.granted, largest))
        return levels

    def _changed(self, meters: Sequence[Meter]) -> None:
        if meters:
            self.on_change(meters)

    def _flush(self) -> None:
        self._cells.save()
        if changes := self._notes.drain():
            self._record(changes)

    def _maintain(self) -> None:
        self._in_inbox = 0
        self._writer.run(Ledger.maintain)

    async def _catch_up(self) -> Path | str:
        self._flush()
        self._maintain()
        await self._writer.done()
        return self._writer.ledger.readable

    async def _on_damage(self, error: Exception) -> None:
        self._writer.run(lambda ledger: ledger.fail(error))
        await self._writer.done()

    async def _select(self, sql: str, *values: object) -> list[Any]:
        answers = self._writer.run(lambda ledger: ledger.select(sql, values))
        await self._writer.done()
        return answers.result() if answers.done() and not answers.cancelled() else []

    async def _tidy(self, job: Callable[[sqlite3.Connection], bool | None]) -> None:
        while await self._writer.run(lambda ledger: ledger.tidy(job)):
            pass

    async def _tick(self) -> None:
        for tick in count(1):
            await asyncio.sleep(_TICK_S)
            self._writer.watch()
            self._changed(self._holds.expire())
            self._flush()
            ledger = self._writer.ledger
            if not self._writer.stalled and (ledger.fault or (self._in_inbox and tick % 10 == 0)):
                self._maintain()
            if ledger.recoveries != self._recoveries:
                self._recoveries = ledger.recoveries
                self._cells.forget()
                self._changed(self._gauges.forget())
            if tick % _SWEEP_TICKS == 0:
                self._gauges.sweep()


def fits(claims: Sequence[Claim], levels: Sequence[Level]) -> bool:
    for (_, amount, below), level in zip(claims, levels, strict=True):
        if below is not None and level.committed(amount) - level.granted >= below:
            return False
    return True


def is_booked(db: sqlite3.Connection, batch_id: str) -> bool:
    return db.execute("SELECT 1 FROM batches WHERE id = ?", (batch_id,)).fetchone() is not None
