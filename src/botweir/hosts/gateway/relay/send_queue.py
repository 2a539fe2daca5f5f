"""The way out to one side of a link, with lanes in which frames wait without holding up the rest."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Literal

from aiohttp import ClientWebSocketResponse, web

from ....common.problems import log

Socket = web.WebSocketResponse[Literal[False]] | ClientWebSocketResponse[Literal[False]]
Job = Callable[[], Awaitable[object]]

# What a waiting frame costs besides its bytes.
_OVERHEAD = 1024
# A quick job that takes longer than this finishes in its lane, and other frames go on.
_PATIENCE_SECONDS = 0.1


class SendQueue:
    def __init__(self, socket: Socket, most_bytes: int) -> None:
        self.socket = socket
        self.lanes: dict[str, deque[tuple[int, Job]]] = {}
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._room = most_bytes
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._quick: asyncio.Task[None] | None = None

    def queue(self, lane: str, size: int, job: Job, *, is_quick: bool = False) -> None:
        """Run `job`, which holds `size` bytes, after those in its lane. All frames wait for a quick one."""
        if lane not in self.lanes:
            self.lanes[lane] = deque()
            self._workers[lane] = asyncio.create_task(self._work(lane))
        if is_quick:
            self._quick = self._workers[lane]
        self.lanes[lane].append((size + _OVERHEAD, job))
        self._room -= size + _OVERHEAD
        if self._room < 0:
            self._has_room.clear()

    async def make_way(self) -> None:
        """Wait until another frame may be taken. The reader stops meanwhile, which is back-pressure."""
        await self.await_quick_job()
        await self._has_room.wait()

    async def await_quick_job(self) -> None:
        quick, self._quick = self._quick, None
        if quick:
            await asyncio.sleep(0)  # nearly always enough, and far cheaper than a timer
            if not quick.done():
                await asyncio.wait((quick,), timeout=_PATIENCE_SECONDS)

    async def flush(self) -> None:
        """Wait until the lanes are empty."""
        while self._workers:
            await asyncio.wait(self._workers.values())

    def cancel(self) -> None:
        for worker in self._workers.values():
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
                self._has_room.set()
        del self.lanes[lane], self._workers[lane]
