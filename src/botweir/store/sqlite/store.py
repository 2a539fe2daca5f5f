"""The embedded store: levels and holds in memory, over a ledger file that one process owns."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...budget.lots import Lot
from ...budget.meters import Call, Claim, Level, Meter
from ...budget.periods import DAY_MS
from ...common.problems import Problems
from ...common.text import BotweirError
from ..base import ActivityLine, Name, R, Reports, Retention, Update
from ..clean import MOST, clamp, clean_call, clean_meter, clean_text, past
from ..holds import Holds, fits
from . import activity, faults, purge
from .changes import apply
from .counters import Counter, Counters
from .key_values import ABSENT, KeyValues
from .ledger import Ledger
from .records import CALL, Change, meter_key, parse_meter
from .reports import LedgerReports
from .writer import Writer

LEDGER_FILE = "ledger.db"

_TICK_S = 0.5
_MAINTAIN_TICKS = 10
_SWEEP_TICKS = 600
_ROLL_UP_EVERY = 1000  # calls
_BRIEF_MS = 60_000  # a value that expires sooner is written with the next tick, and nobody waits for it
_LOG_TRIES, _LOG_PAUSE_S = 10, 0.1
_REMEMBERED_CALLS = 10_000
_FLOORS_LIFE_MS = 7 * DAY_MS  # after their period, in case the clock is ahead


class SqliteStore:
    """Beyond `Store`, its public parts serve the Redis store, which keeps one as its local copy."""

    def __init__(
        self,
        path: Path,
        problems: Problems,
        clock: Callable[[], int],
        steady: Callable[[], float] = time.monotonic,
        server_clock: Callable[[], int] | None = None,
    ) -> None:
        """`clock` gives wall time in milliseconds; `steady` gives the seconds by which holds expire.

        A local copy of a shared ledger has a `server_clock`, by which its values expire.
        """
        self.path = path
        self.shared = server_clock is not None
        self.reports: Reports = LedgerReports(self.catch_up, self.on_damage)
        self.on_change: Callable[[Iterable[Meter]], None] = lambda meters: None
        self.holds = Holds(steady)
        self._problems = problems
        self._clock = clock
        self._value_clock = server_clock or clock
        self._checkpointed: set[str] = set()
        self._settled: set[str] = set()
        self._settled_before: set[str] = set()
        self._in_inbox = 0
        self._recoveries = 0
        self._ticker: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return self._ticker is not None

    @property
    def healthy(self) -> bool:
        return self.is_open and not (
            self.writer.ledger.fault or self.writer.stalled or self.writer.ledger.lost
        )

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
        self.writer = Writer(Ledger(self.path, is_copy=self.shared), self._problems)
        self.counters = Counters(self.writer)
        self.key_values = KeyValues(self.writer)
        await self.writer.run(Ledger.open)
        await self.key_values.preload(self._clock())
        await self.counters.preload(self._clock())
        if not self.shared:
            self._record(await self.left_over())
        self._ticker = asyncio.create_task(self._tick())

    async def close(self) -> None:
        if self._ticker is None:
            return
        self._ticker.cancel()
        self._ticker = None
        self.key_values.save()
        self.counters.save()
        try:
            await self.writer.stop()
        finally:
            self._lock.release()

    async def levels(self, meters: Sequence[Meter]) -> list[Level]:
        return self.read(self.counters.ready(meters) or await self.counters.load(meters))

    def levels_now(self, meters: Sequence[Meter]) -> list[Level]:
        return [Level(used, 0, granted) for used, granted in map(self.counters.level_now, meters)]

    async def hold(self, call_id: str, claims: Sequence[Claim]) -> tuple[bool, list[Level]]:
        levels = await self.levels([claim.meter for claim in claims])
        if taken := fits(claims, levels):
            self.holds.take(call_id, claims)
        return taken, levels

    async def renew(self, call_ids: Sequence[str]) -> None:
        self.holds.renew(call_ids)

    async def release(self, call_id: str) -> None:
        checkpointed = call_id in self._checkpointed
        if checkpointed:
            self._checkpointed.remove(call_id)
            self.writer.write("release", [(clean_text(call_id),)])
        self._changed(self.holds.drop(call_id))
        if checkpointed:
            await self.writer.done()

    def checkpoint(self, estimate: Call) -> None:
        if estimate.id not in self._settled:
            self._checkpointed.add(estimate.id)
            self.writer.write("checkpoint", [clean_call(estimate)])

    async def flush(self) -> None:
        await self.writer.done()

    async def settle(self, call: Call, meters: Sequence[Meter]) -> list[Level]:
        if self.first_settlement(call.id):
            self._record([("settle", [clean_call(call)])])
        # Read before anyone else runs, so that exactly one call is seen to cross each threshold.
        dropped = self.holds.drop(call.id)
        counters = self.counters.ready(meters)
        levels = counters and self.read(counters)
        self._changed(dropped)
        await self.writer.done()
        return levels or await self.levels(meters)

    async def book(self, batch_id: str, calls: Sequence[Call], corrections: Sequence[Lot] = ()) -> bool:
        batch_id, changes = clean_text(batch_id), past(calls, corrections)
        moves = self.counters.moves(changes)
        # Only counters that were asked for by now miss this batch: later ones are counted after the write.
        unasked = {counter: moves.pop(counter) for counter in list(moves) if not counter.asked}

        def write(db: sqlite3.Connection) -> bool:
            if db.execute("SELECT 1 FROM batches WHERE id = ?", (batch_id,)).fetchone():
                return False
            apply(db, [("book", [(batch_id, changes)])])
            return True

        def finish(booked: asyncio.Future[bool | None]) -> None:
            if not booked.cancelled() and booked.result():
                self._changed(self.counters.move(moves) + self.counters.lower_floors(unasked))
                if corrections:
                    self.counters.forget_saved_costs()

        outcome = self.writer.run(lambda ledger: ledger.work(write))
        outcome.add_done_callback(finish)
        if corrections:  # before any counter that is made meanwhile reads its floor
            self.writer.run(lambda ledger: ledger.floors.forget_costs())
        booked = await asyncio.shield(outcome)
        if booked is None:
            raise BotweirError(self.writer.ledger.fault or faults.SLOW.format(path=self.path))
        return booked

    async def grant(self, meter: Meter, amount: int) -> None:
        self._record(granted(meter, amount))
        self._changed([meter])
        await self.writer.done()

    async def grants(self, at: int) -> dict[Meter, int]:
        sql = "SELECT meter, amount FROM grants WHERE start <= ?1 AND ?1 < until"
        totals = defaultdict[Meter, int](int)
        for meter, amount in await self.select(sql, clamp(at)):
            totals[parse_meter(meter)] += int(amount)
        return dict(totals)

    async def update(self, keys: Sequence[str], step: Update[R]) -> R:
        if self.writer.behind:
            await self.writer.done()
        self.key_values.trim()
        await self.key_values.load(keys)
        now = self._value_clock()
        old = [self.key_values.known.get(key, ABSENT) for key in keys]
        values, result = step([value if expires > now else None for value, expires in old], now)
        if values is not None:
            self.key_values.put(dict(zip(keys, values, strict=True)))
            if any(expires > now + _BRIEF_MS for _, expires in values):
                self.key_values.save()
                await self.writer.done()
        return result

    def add_activity(self, lines: Sequence[ActivityLine], names: Sequence[Name] = ()) -> None:
        self._record(activity.occurred(lines, names))

    async def purge(self, retention: Retention) -> None:
        now, retention = self._value_clock(), Retention(*map(clamp, retention))
        await self.tidy(lambda db: purge.begin(db, retention, self._clock()))
        await self.tidy(lambda db: purge.step(db, retention))
        await self.tidy(lambda db: purge.spooled_excerpts(db, retention.calls_before))
        await self.tidy(lambda db: purge.expired_values(db, now))
        await self.writer.run(lambda ledger: ledger.floors.purge(self._clock() - _FLOORS_LIFE_MS))
        for _ in range(_LOG_TRIES):
            if await self.writer.run(Ledger.empty_log):
                break
            await asyncio.sleep(_LOG_PAUSE_S)

    async def left_over(self) -> list[Change]:
        """What books the checkpoints that a dead process left."""
        sql = f"SELECT {CALL} FROM inbox WHERE checkpoint"
        rows = await self.writer.run(lambda ledger: ledger.tidy(lambda db: db.execute(sql).fetchall()))
        return [("settle", rows)] if rows else []

    def first_settlement(self, call_id: str) -> bool:
        if call_id in self._settled or call_id in self._settled_before:
            return False
        if len(self._settled) >= _REMEMBERED_CALLS:
            self._settled_before, self._settled = self._settled, set()
        self._settled.add(call_id)
        self._checkpointed.discard(call_id)
        return True

    def count_in(self, changes: Sequence[Change], *, own: bool) -> list[Meter]:
        """Show in the counters what was just handed to the writer. Returns the meters that moved."""
        moved = []
        for kind, rows in changes:
            if kind in ("settle", "past"):
                new = own and kind == "settle"
                for call in map(Call._make, rows):
                    for counter in self.counters.counting(call):
                        self.counters.add(counter, call.amount(counter.meter.unit), 0, new=new)
                        moved.append(counter.meter)
                self._in_inbox += len(rows)
            elif kind == "corrected":
                moved += self.counters.move(self.counters.moves([(kind, rows)]))
                self.counters.forget_saved_costs()
            elif kind == "grants":
                for meter, _, _, amount in rows:
                    moved.append(parse_meter(meter))
                    self.counters.grant(moved[-1], amount, new=own)
        if self._in_inbox >= _ROLL_UP_EVERY:
            self._maintain()
        return moved

    def read(self, counters: Sequence[Counter]) -> list[Level]:
        if expired := self.holds.expire():
            asyncio.get_running_loop().call_soon(self._changed, expired)
        levels = []
        for counter in counters:
            (used, more), (held, largest) = counter.level, self.holds.on(counter.meter)
            levels.append(Level(used, held, more, largest))
        return levels

    async def catch_up(self) -> Path | str:
        """Bring the ledger up to date, and say where it can be read."""
        self.key_values.save()
        self._maintain()
        await self.writer.done()
        return self.writer.ledger.readable

    async def on_damage(self, error: Exception) -> None:
        self.writer.run(lambda ledger: ledger.fail(error))
        await self.writer.done()

    async def select(self, sql: str, *values: object) -> list[Any]:
        answers = self.writer.run(lambda ledger: ledger.select(sql, values))
        await self.writer.done()
        return answers.result() if answers.done() and not answers.cancelled() else []

    async def tidy(self, job: Callable[[sqlite3.Connection], bool | None]) -> None:
        while await self.writer.run(lambda ledger: ledger.tidy(job)):
            pass

    def _record(self, changes: Sequence[Change]) -> None:
        for kind, rows in changes:
            self.writer.write(kind, rows)
        self.count_in(changes, own=True)

    def _changed(self, meters: Sequence[Meter]) -> None:
        if meters:
            self.on_change(meters)

    def _maintain(self) -> None:
        self._in_inbox = 0
        self.writer.run(Ledger.maintain)

    async def _tick(self) -> None:
        for tick in count(1):
            await asyncio.sleep(_TICK_S)
            self.writer.watch()
            self._changed(self.holds.expire())
            self.key_values.save()
            ledger, is_due = self.writer.ledger, tick % _MAINTAIN_TICKS == 0
            if not self.writer.stalled and (ledger.fault or is_due):
                self._maintain()
            if ledger.recoveries != self._recoveries:
                self._recoveries = ledger.recoveries
                self.key_values.forget()
                self._changed(self.counters.recount())
            if is_due:
                self.counters.save()
            if tick % _SWEEP_TICKS == 0:
                self.counters.sweep(self._clock())


def granted(meter: Meter, amount: int) -> list[Change]:
    meter = clean_meter(meter)
    return [("grants", [(meter_key(meter), meter.start, meter.end, max(-MOST, min(amount, MOST)))])]
