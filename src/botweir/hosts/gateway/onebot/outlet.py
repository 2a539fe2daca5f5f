"""The way out to one side of a link, with lanes in which frames wait without holding up the rest."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Literal

from aiohttp import ClientWebSocketResponse, web

log = logging.getLogger("botweir")

Socket = web.WebSocketResponse[Literal[False]] | ClientWebSocketResponse[Literal[False]]
Job = Callable[[], Awaitable[object]]

# What a waiting frame costs besides its bytes.
_OVERHEAD = 1024


class Outlet:
    def __init__(self, socket: Socket, most_bytes: int) -> None:
        self.socket = socket
        self.lanes: dict[str, deque[tuple[int, Job]]] = {}
        self.has_room = asyncio.Event()  # the reader stops while this is clear, which is back-pressure
        self.has_room.set()
        self._room = most_bytes
        self._workers: set[asyncio.Task[None]] = set()

    def queue(self, lane: str, size: int, job: Job) -> asyncio.Task[None] | None:
        """Run `job`, which holds `size` bytes, after those in its lane. Returns a new lane's task."""
        worker = None
        if lane not in self.lanes:
            self.lanes[lane] = deque()
            worker = asyncio.create_task(self._work(lane))
            self._workers.add(worker)
            worker.add_done_callback(self._workers.discard)
        self.lanes[lane].append((size + _OVERHEAD, job))
        self._room -= size + _OVERHEAD
        if self._room < 0:
            self.has_room.clear()
        return worker

    async def flush(self, seconds: float) -> None:
        """Wait until the lanes are empty, or for this long."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._workers and (left := deadline - loop.time()) > 0:
            await asyncio.wait(self._workers, timeout=left)

    def cancel(self) -> None:
        for worker in self._workers:
            worker.cancel()

    async def _work(self, lane: str) -> None:
        jobs = self.lanes[lane]
        while jobs:
            size, job = jobs.popleft()
            try:
                await job()
            except ConnectionError:
                pass  # that side's reader sees it too, and ends the link
            except Exception:  # a fault in one frame must not strand those behind it
                log.exception("botweir: a OneBot frame could not be relayed")
            self._room += size
            if self._room >= 0:
                self.has_room.set()
        del self.lanes[lane]
