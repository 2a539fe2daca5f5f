"""Sends a burst of small frames in one system call. A call each costs more than the whole guard.

aiohttp has no public way to do this. On a release whose insides we have not read, frames go one by one.
"""

import asyncio
from contextlib import suppress
from time import perf_counter
from typing import Any

import aiohttp

# Before adding one, check that its WebSocketWriter sends only through `self.transport`, and only bytes.
KNOWN_AIOHTTP = ("3.14.",)

# Frames further apart came in separate reads, and holding one would only add a turn of the loop.
_BURST_SECONDS = 0.0001
_MOST_BYTES = 1 << 16
_CLOSE_FRAME = b"\x88"


class _Cork:
    """Stands in for a transport. A lone frame leaves at once, and the rest within this turn of the loop."""

    def __init__(self, transport: asyncio.WriteTransport) -> None:
        self._transport = transport
        self._held: list[bytes] = []
        self._size = 0
        self._burst_until = 0.0
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        self._flush()  # whatever else aiohttp does to the transport comes after the frames held
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        # aiohttp shuts the real transport straight after a close frame.
        is_urgent = self._size + len(data) > _MOST_BYTES or data[:1] == _CLOSE_FRAME
        if is_urgent or (not self._held and perf_counter() > self._burst_until):
            self._flush()
            self._transport.write(data)
            self._burst_until = perf_counter() + _BURST_SECONDS
            return
        if not self._held:
            asyncio.get_running_loop().call_soon(self._flush)
        self._held.append(data)
        self._size += len(data)

    def _flush(self) -> None:
        if self._held:
            held, self._held, self._size = self._held, [], 0
            if not self.is_closing():
                self._transport.write(b"".join(held))


def cork(socket: Any) -> None:
    if aiohttp.__version__.startswith(KNOWN_AIOHTTP):
        with suppress(AttributeError):  # even a patch release may move it
            socket._writer.transport = _Cork(socket._writer.transport)
