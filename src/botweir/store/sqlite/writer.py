"""The one thread that writes the ledger. Changes and jobs run in the order in which they were given."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from ...common.problems import Problems, log
from . import faults
from .ledger import Ledger
from .records import Change

T = TypeVar("T")

PATIENCE = 6  # calls of `watch` for which a decision waits on a stalled disk
_PROBLEM, _NOTICE = "ledger", "ledger_gone"


class _Batch:
    """What one turn of the event loop asked for."""

    __slots__ = ("looks", "outcomes", "steps", "waiters")

    def __init__(self) -> None:
        self.steps: list[Any] = []  # changes, and (job, its future)
        self.waiters: list[asyncio.Future[None]] = []
        self.outcomes: list[tuple[asyncio.Future[Any], Any, Exception | None]] = []
        self.looks = 0


class Writer:
    def __init__(self, ledger: Ledger, problems: Problems) -> None:
        self.ledger = ledger
        self.stalled = False
        self._problems = problems
        self._loop = asyncio.get_running_loop()
        self._next: _Batch | None = None
        self._sent: deque[_Batch] = deque()
        self._queue: SimpleQueue[list[_Batch] | None] = SimpleQueue()
        self._stopped = False
        threading.Thread(target=self._serve, name="botweir-ledger", daemon=True).start()

    def write(self, kind: str, rows: Sequence[Any]) -> None:
        steps = self._batch().steps
        if steps and steps[-1][0] == kind:
            steps[-1][1].extend(rows)
        else:
            steps.append((kind, list(rows)))

    def run(self, job: Callable[[Ledger], T]) -> asyncio.Future[T]:
        """Run a job after everything given so far, however long that takes."""
        future: asyncio.Future[T] = self._loop.create_future()
        if self._stopped:
            future.cancel()
        self._batch().steps.append((job, future))
        return future

    def done(self) -> asyncio.Future[None]:
        """Resolves when everything given so far is committed or has run, or patience has run out."""
        future: asyncio.Future[None] = self._loop.create_future()
        batch = self._next or (self._sent[-1] if self._sent else None)
        if batch is None or self.stalled or self._stopped:
            future.set_result(None)
        else:
            batch.waiters.append(future)
        return future

    @property
    def behind(self) -> bool:
        """Those who need not wait for a write should wait now: a loop that never idles starves the thread."""
        return bool(self._sent) and self._sent[0].looks > 1

    def watch(self) -> None:
        """Let waiters go if the disk has stalled. Counting looks, not seconds, ignores a frozen loop."""
        for batch in () if self.stalled else self._sent:
            batch.looks += 1
        if self._sent and self._sent[0].looks > PATIENCE:
            self.stalled = True
            self._report()
            for batch in filter(None, (*self._sent, self._next)):
                _wake(batch)

    async def stop(self) -> None:
        closed = self.run(Ledger.close)
        self._send()
        self._queue.put(None)
        self._stopped = True
        await closed

    def _batch(self) -> _Batch:
        if self._stopped:
            return _Batch()
        if self._next is None:
            self._next = _Batch()
            self._loop.call_soon(self._send)
        return self._next

    def _send(self) -> None:
        if self._next:
            self._sent.append(self._next)
            self._queue.put([self._next])
            self._next = None

    def _finish(self, batches: list[_Batch]) -> None:
        self.stalled = False
        self._report()
        for batch in batches:
            self._sent.popleft()
            for future, result, error in batch.outcomes:
                if future.cancelled():
                    continue
                if error:
                    future.set_exception(error)
                else:
                    future.set_result(result)
            _wake(batch)

    def _report(self) -> None:
        if fault := faults.SLOW.format(path=self.ledger.path) if self.stalled else self.ledger.fault:
            self._problems.report(_PROBLEM, fault)
        else:
            self._problems.clear(_PROBLEM)
        if self.ledger.notice:
            self._problems.report(_NOTICE, self.ledger.notice, urgent=self.ledger.lost)

    def _serve(self) -> None:
        running = True
        while running and (batches := self._queue.get()):
            while running and not self._queue.empty():
                more = self._queue.get()
                running = more is not None
                batches += more or ()
            self._carry_out(batches)
            with suppress(RuntimeError):  # the loop ended without closing the store
                self._loop.call_soon_threadsafe(self._finish, batches)

    def _carry_out(self, batches: list[_Batch]) -> None:
        changes: list[Change] = []
        for batch in batches:
            for step in batch.steps:
                if isinstance(step[0], str):
                    changes.append(step)
                    continue
                self._commit(changes)
                changes = []
                job, future = step
                try:
                    batch.outcomes.append((future, job(self.ledger), None))
                except Exception as error:  # handed to whoever asked; the thread must live on
                    batch.outcomes.append((future, None, error))
        self._commit(changes)

    def _commit(self, changes: list[Change]) -> None:
        if not changes:
            return
        try:
            self.ledger.write(changes)
        except Exception:  # a bug, not a fault of the file; the thread must live on
            log.exception("Changes to the ledger were lost | 部分用量未能写入账本，已丢失")


def _wake(batch: _Batch) -> None:
    for waiter in batch.waiters:
        if not waiter.done():
            waiter.set_result(None)
    batch.waiters.clear()
