"""Ways to run and to wait that asyncio lacks."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Tasks(set[asyncio.Task[Any]]):
    """Work that nobody awaits, kept until it ends. The event loop alone would let it be collected."""

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self.add(task)
        task.add_done_callback(self.discard)
        return task


def finish(steps: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that may block but never suspends, so that its code serves synchronous callers too."""
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a synchronous caller had to wait for an event loop")


async def until(condition: Callable[[], object], seconds: float = math.inf) -> None:
    """Poll, for at most `seconds`. It is for shutting down, where no one event says that all has ended."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
