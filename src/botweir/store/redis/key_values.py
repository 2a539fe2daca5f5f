"""Shared values. Steps run here on the last ones known, and Redis keeps the results if those still stood."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import repeat
from typing import Any

from ...common.compact import to_json
from ..base import Update, Value
from ..sqlite.key_values import ABSENT, KeyValues
from .server import Script, Server

_HASH = "cells"  # as every release has named it in Redis
_SCRIPT = Script("key_values", _HASH, f"{_HASH}-turn", f"{_HASH}-sweep")
_MOST = 1000  # updates a call
_LAST_EXPIRY = 2**50

# The future gets the step's result in a tuple, or None in an outage.
_Update = tuple[Sequence[str], Update[Any], "asyncio.Future[tuple[Any] | None]"]


class SharedKeyValues:
    def __init__(self, server: Server, now: int, on_outage: Callable[[Exception], None]) -> None:
        self._server = server
        self._on_outage = on_outage
        self._waiting: list[_Update] = []
        self._sender: asyncio.Task[Any] | None = None
        self._offset = now - time.monotonic() * 1000
        self._has_server_time = False

    def start(self, origin: str, local: KeyValues) -> None:
        self._origin, self._local, self._loop = origin, local, asyncio.get_running_loop()

    def now(self) -> int:
        """The server's time, which all nodes share whatever their own clocks say."""
        return int(time.monotonic() * 1000 + self._offset)

    def set_time(self, now: int) -> None:
        # An answer is always a little late, so it moves the clock back only for a real step.
        offset = now - time.monotonic() * 1000
        if not (self._has_server_time and 0 < self._offset - offset < 5000):
            self._offset, self._has_server_time = offset, True

    def update(self, keys: Sequence[str], step: Update[Any]) -> Awaitable[tuple[Any] | None]:
        future: asyncio.Future[tuple[Any] | None] = asyncio.Future(loop=self._loop)
        if self._sender is None:
            return self._lead((keys, step, future))
        self._waiting.append((keys, step, future))
        return future

    async def put_back(self, values: Mapping[str, Value]) -> None:
        """Give Redis the values that it lost, or missed in an outage."""
        keys = list(values)
        for start in range(0, len(keys), _MOST):
            part = keys[start : start + _MOST]
            await self._swap(part, [], {key: values[key] for key in part}, 0)

    async def everything(self) -> dict[str, Value]:
        found = await self._server.call("HGETALL", self._server.key(_HASH), deadline=60)
        return {_text(key): _unpack(value) for key, value in found.items()}

    async def _lead(self, update: _Update) -> tuple[Any] | None:
        """A lone caller sends its own update, which spares it a task and two turns of the loop."""
        self._sender = asyncio.current_task(self._loop)
        try:
            await self._send([update])
        finally:
            self._sender = self._loop.create_task(self._send_waiting()) if self._waiting else None
        return await update[2]

    async def _send_waiting(self) -> None:
        batch: list[_Update] = []
        try:
            while self._waiting:
                batch, self._waiting = self._waiting[:_MOST], self._waiting[_MOST:]
                await self._send(batch)
                await asyncio.sleep(0)  # let those just answered join the next batch
        finally:
            self._give_up(batch)
            self._sender = None

    async def _send(self, batch: list[_Update]) -> None:
        try:
            again = await self._attempt(batch)
        except Exception as error:  # whatever went wrong, decisions must go on without Redis
            self._on_outage(error)
            self._give_up(batch)
        else:
            self._waiting[:0] = again

    def _give_up(self, batch: list[_Update]) -> None:
        for _, _, future in (*batch, *self._waiting):
            if not future.done():
                future.set_result(None)
        self._waiting = []

    async def _attempt(self, batch: list[_Update]) -> list[_Update]:
        """Returns the updates that must run again."""
        self._local.trim()
        known, now = self._local.known, self.now()
        before: dict[str, Value] = {}
        after: dict[str, Value] = {}
        linked: set[str] = set()
        results = []
        for update in batch:
            keys, step, future = update
            if future.done():
                continue
            old = []
            for key in keys:
                value = after.get(key)
                if value is None:
                    value = before[key] = known.get(key, ABSENT)
                old.append(value.value if value.expires > now else None)
            try:
                values, result = step(old, now)
                if values is not None:
                    for index, key in enumerate(keys):
                        after[key] = values[index]
            except Exception as error:  # the step's own fault, handed to its caller
                future.set_exception(error)
                continue
            if len(keys) > 1:
                linked.update(keys)
            results.append((update, result))
        order = sorted(before, key=lambda key: key not in linked) if linked else list(before)
        refused = await self._swap(order, _pack(before, order), after, len(linked))
        self._local.put(after | refused if refused else after)
        again = []
        for update, result in results:
            if refused and not refused.keys().isdisjoint(update[0]):
                again.append(update)
            elif not update[2].done():
                update[2].set_result((result,))
        return again

    async def _swap(
        self, keys: list[str], old: list[str], new: dict[str, Value], linked: int
    ) -> dict[str, Value]:
        latest = min(max([expires for _, expires in new.values()], default=0), _LAST_EXPIRY)
        ask = self._origin, keys, old, _pack(new, keys), linked, latest
        request = to_json(ask).encode(errors="surrogatepass")
        now, *refused = await self._server.run(_SCRIPT, request)
        self.set_time(now)
        return {_text(refused[n]): _unpack(refused[n + 1]) for n in range(0, len(refused), 2)}


def _pack(values: Mapping[str, Value], keys: list[str]) -> list[str]:
    return [
        "" if value is ABSENT else f"{value[1]}:{value[0]}" for value in map(values.get, keys, repeat(ABSENT))
    ]


def _unpack(packed: bytes) -> Value:
    expires, _, value = _text(packed).partition(":")
    return Value(value, int(expires)) if packed else ABSENT


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogatepass")
