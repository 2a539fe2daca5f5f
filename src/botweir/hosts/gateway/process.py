"""The gateway as a program: its event loop, its log and its signals."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from .banner import banner
from .server import Gateway

_OPEN_FILES = 10_240  # the most that macOS grants


def run(main: Coroutine[Any, Any, None]) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("botweir").setLevel(logging.INFO)
    if sys.platform == "win32":
        asyncio.run(main)
    else:
        import resource

        import uvloop

        # A call takes two sockets and a waiter one, and a shell allows as few as 256.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(ValueError, OSError):  # a sandbox may forbid it
                resource.setrlimit(
                    resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard)
                )
        uvloop.run(main)


async def serve(gateway: Gateway) -> None:
    """Run until Ctrl+C or SIGTERM, then drain. A second signal cuts the drain short."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal() -> None:
        gateway.hurry = stop.is_set()
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(on_signal))
    async with gateway:
        gc.freeze()  # the collector need never look at the imported modules again
        print(banner(gateway), flush=True)
        await stop.wait()
