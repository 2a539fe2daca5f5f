"""What a bot's users feel while something long goes on."""

import asyncio
import time

from botweir import Caller, Usage

from .ledger import FIRST_GROUP

PAUSE = 0.01


async def call(weir, number):
    """The seconds that the guard adds to one model call, by one of 1,000 groups."""
    began = time.perf_counter()
    async with weir.meter(
        Caller(FIRST_GROUP + number % 1000, 10_000 + number % 197), "main", "hi"
    ) as metered:
        metered.report(Usage(10, 0, 10))
    return time.perf_counter() - began


async def calls_during(weir, work):
    """The seconds of each call, sorted. One is due every 10 ms, and being late for it counts too."""
    task, waits = asyncio.ensure_future(work), []
    while not (waits and task.done()):
        due = time.perf_counter() + PAUSE
        await asyncio.sleep(PAUSE)
        waits.append(time.perf_counter() - due + await call(weir, len(waits)))
    await task
    return sorted(waits)


def usual_and_slowest(waits):
    return f"{waits[len(waits) // 2] * 1000:.0f} ms", f"{waits[-1] * 1000:.0f} ms"
