"""Reaches the weir's event loop from wherever a request is made.

The metering is written once, as coroutines. For a synchronous client they block and never suspend,
so `finish` runs them with no loop.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent import futures
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")
Job = Callable[[], Coroutine[Any, Any, T]]

# A loop that is silent for this long may be waiting for the very thread that waits for it.
_SILENT_SECONDS = 1
_LOOK_SECONDS = 0.1


class StandsStill(Exception):
    """The weir's loop cannot answer before the request is over. Any but an optional job awaits it."""


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Bridge:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._asked_at: float | None = None  # since when a sign of life is awaited

    async def run(self, job: Job[T], context: Context, *, blocks: bool, is_optional: bool = False) -> T:
        """Run a job on the weir's loop. One that `is_optional` is dropped if nobody waits for it any more."""
        is_home = running_loop() is self.loop
        if is_home and not blocks:
            return await job()
        if is_home and is_optional:
            raise StandsStill
        outcome = self.post(job, context)
        waiting = None if blocks else asyncio.wrap_future(outcome)
        try:
            while not outcome.done():
                if is_home or self._is_silent():
                    raise StandsStill
                if waiting:
                    await asyncio.wait([waiting], timeout=_LOOK_SECONDS)
                else:
                    futures.wait([outcome], _LOOK_SECONDS)
        except BaseException:
            if is_optional:
                outcome.cancel()
            raise
        finally:
            if waiting:
                waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        return outcome.result()

    def post(self, job: Job[T], context: Context) -> futures.Future[T]:
        """Leave a job with the loop. Jobs begin in the order in which they were left."""
        outcome: futures.Future[T] = futures.Future()

        def begin() -> None:
            if outcome.cancelled():
                return
            task = self.loop.create_task(job(), context=context.copy())
            self._tasks.add(task)
            task.add_done_callback(end)
            outcome.add_done_callback(lambda _: self.soon(task.cancel) if outcome.cancelled() else None)

        def end(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            with suppress(futures.InvalidStateError):
                if error := asyncio.CancelledError() if task.cancelled() else task.exception():
                    outcome.set_exception(error)
                else:
                    outcome.set_result(task.result())

        if running_loop() is self.loop:
            begin()
        else:
            self.soon(begin)
        return outcome

    def soon(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(callback)

    def _is_silent(self) -> bool:
        if (asked_at := self._asked_at) is None:
            self._asked_at = asked_at = time.monotonic()
            self.soon(self._answer)
        return not self.loop.is_running() or time.monotonic() - asked_at > _SILENT_SECONDS

    def _answer(self) -> None:
        self._asked_at = None
