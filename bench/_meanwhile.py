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
    """The seconds of each call and the whole process's CPU seconds meanwhile, sorted.

    One is due every 10 ms, and being late for it counts too.
    """
    task, waits = asyncio.ensure_future(work), []
    while not (waits and task.done()):
        due, cpu = time.perf_counter() + PAUSE, time.process_time()
        await asyncio.sleep(PAUSE)
        wait = time.perf_counter() - due + await call(weir, len(waits))
        waits.append((wait, time.process_time() - cpu))
    await task
    return sorted(waits)


def usual_and_slowest(waits):
    """Little CPU in the slowest means that it waited for the disk or for a core."""
    (usual, _), (slowest, cpu) = waits[len(waits) // 2], waits[-1]
    return f"{usual * 1000:.0f} ms", f"{slowest * 1000:.0f} ms ({cpu * 1000:.0f} of CPU)"
