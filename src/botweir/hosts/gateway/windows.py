"""What a server needs on Windows: a loop that outlives a lost client, and word of its console's end."""

import asyncio
import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any

assert sys.platform == "win32"

_CTRL_BREAK, _WINDOW_CLOSED, _SHUTDOWN = 1, 2, 6
_LAST_SECONDS = 20  # longer than Windows waits
_NETNAME_DELETED = 64

_Handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
_handlers: list[object] = []  # Windows holds only their addresses


def new_event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.ProactorEventLoop(_Proactor())
    loop.set_exception_handler(_log_unless_hung_up)
    return loop


def on_console_event(stop: Callable[[bool], object]) -> None:
    """Call `stop` from another thread on Ctrl+Break, and with True if only seconds are left."""

    def handle(event: int) -> bool:
        if event == _CTRL_BREAK:
            stop(False)
        elif event in (_WINDOW_CLOSED, _SHUTDOWN):
            stop(True)
            time.sleep(_LAST_SECONDS)  # Windows ends the process as soon as this returns
        return event == _CTRL_BREAK

    _handlers.append(handler := _Handler(handle))
    ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)


class _Proactor(asyncio.IocpProactor):
    """asyncio's own stops listening for good when a client hangs up before it is accepted."""

    def accept(self, listener: Any) -> asyncio.Future[Any]:
        return asyncio.create_task(self._next_client(listener))

    async def _next_client(self, listener: Any) -> Any:
        while True:
            try:
                return await super().accept(listener)
            except OSError as error:
                if not _is_hang_up(error):
                    raise


def _log_unless_hung_up(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio logs a traceback when it closes a socket that the other side has reset."""
    if not _is_hang_up(context.get("exception")):
        loop.default_exception_handler(context)


def _is_hang_up(error: object) -> bool:
    is_reset = isinstance(error, ConnectionResetError | ConnectionAbortedError)
    return is_reset or getattr(error, "winerror", None) == _NETNAME_DELETED
