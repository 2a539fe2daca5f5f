"""The gateway as a program: its event loop, its log and its signals."""

import asyncio
import atexit
import gc
import logging
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue
from typing import Any

from .banner import banner
from .server import Gateway

_OPEN_FILES = 10_240  # the most that macOS grants
_YOUNG_OBJECTS = 10_000  # at the usual 700, the calls in flight keep the collector busy for nothing


def run(main: Coroutine[Any, Any, None]) -> None:
    _start_log()
    if sys.platform == "win32":
        from .windows import new_event_loop

        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(main)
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


def on_stop(stop: Callable[[bool], object]) -> None:
    """Call `stop` whenever the process is asked to end, with True if it has only seconds left."""
    loop = asyncio.get_running_loop()

    def ask(is_urgent: bool) -> None:
        with suppress(RuntimeError):  # the loop has ended already
            loop.call_soon_threadsafe(stop, is_urgent)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ask(False))
    if sys.platform == "win32":
        from .windows import on_console_event

        on_console_event(ask)


async def serve(gateway: Gateway) -> None:
    """Run until Ctrl+C or SIGTERM, then drain. A second signal cuts the drain short."""
    stop = asyncio.Event()

    def on_signal(is_urgent: bool) -> None:
        gateway.hurry = is_urgent or stop.is_set()
        stop.set()

    on_stop(on_signal)
    async with gateway:
        gc.freeze()  # the collector need never look at the imported modules again
        gc.set_threshold(_YOUNG_OBJECTS)
        print(banner(gateway), flush=True)
        await stop.wait()


def _start_log() -> None:
    handler: logging.Handler = logging.StreamHandler()
    # A click in a Windows console, or Ctrl+S in any, holds up whoever writes to it.
    if sys.stderr and sys.stderr.isatty():
        records: SimpleQueue[logging.LogRecord] = SimpleQueue()
        writer, handler = QueueListener(records, handler), QueueHandler(records)
        writer.start()
        atexit.register(writer.stop)
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[handler]
    )
    logging.getLogger("botweir").setLevel(logging.INFO)
