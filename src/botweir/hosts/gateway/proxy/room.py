"""A limit on the memory that requests' bodies take, for one and for all at once."""

import asyncio
import gc
import re
from itertools import islice
from typing import Self

from aiohttp import web

from ....common.text import Text
from ....llm.forms import is_form
from ..bodies import MOST_LLM_BYTES, TooLarge, read_request
from .errors import Rejection, busy, invalid

MOST_BYTES_IN_FLIGHT = 256 << 20

_SMALL = 1 << 20
_KEPT_FOR_SMALL = 32 << 20  # so that a burst of pictures does not stop ordinary talk
_WAIT_SECONDS = 10
_MOST_LEFT_BEHIND = 32 << 20
# Once parsed, a JSON value takes about this much, however short it was.
_VALUE_BYTES = 100
_MOST_VALUES = 500_000
_WORTH_COUNTING = 64 << 10
_NOT_MARKS = bytes(byte for byte in range(256) if byte not in b"{[,")
_STRING_OR_MARK = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[{\[,]', re.DOTALL)

_TOO_LARGE = Text("The body is over 64 MiB.", "请求体超过了 64 MiB。")
_TOO_MANY = Text("The body has over 500,000 JSON values.", "请求体包含的 JSON 值超过了 50 万个。")
_UNREADABLE = Text("The body is cut short or wrongly compressed.", "请求体不完整，或压缩格式有误。")
_FULL = Text(
    "The requests in flight already take all of their 256 MiB. Try again shortly.",
    "进行中的请求已占满 256 MiB 的上限，请稍后再试。",
)


class Room:
    def __init__(self) -> None:
        self.taken = 0
        self.freed = asyncio.Event()
        self._left_behind = 0

    def failed(self, size: int) -> None:
        """Its traceback keeps a body in a cycle, and the collector goes by counts of objects, not sizes."""
        self._left_behind += size
        if self._left_behind > _MOST_LEFT_BEHIND:
            self._left_behind = 0
            asyncio.get_running_loop().call_soon(gc.collect)


class Share:
    """One request's part of the room. It is given back when the last `with` around it ends."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._size = self._users = 0

    def __enter__(self) -> Self:
        self._users += 1
        return self

    def __exit__(self, failure: object, *exc: object) -> None:
        self._users -= 1
        if not self._users:
            if failure:
                self._room.failed(self._size)
            self._room.taken -= self._size
            self._size = 0
            self._room.freed.set()

    async def read(self, request: web.BaseRequest) -> bytes:
        """Raises Rejection. A body whose length is known waits for room, unread."""
        try:
            if (length := request.content_length or 0) <= MOST_LLM_BYTES:
                await self._wait_for(length)
            data = await read_request(request, MOST_LLM_BYTES, self._grow)
        except TooLarge:
            raise Rejection(413, "request_too_large", _TOO_LARGE) from None
        except (TimeoutError, web.RequestPayloadError):
            raise invalid(_UNREADABLE) from None
        if len(data) > _WORTH_COUNTING and not is_form(data):
            self._grow(len(data) + _values_in(data) * _VALUE_BYTES)
        return data

    async def _wait_for(self, size: int) -> None:
        if not self._fits(size):
            try:
                async with asyncio.timeout(_WAIT_SECONDS):
                    while not self._fits(size):
                        self._room.freed.clear()
                        await self._room.freed.wait()
            except TimeoutError:
                raise busy(_FULL) from None
        self._grow(size)

    def _fits(self, size: int) -> bool:
        most = MOST_BYTES_IN_FLIGHT - (_KEPT_FOR_SMALL if size > _SMALL else 0)
        return self._room.taken - self._size + size <= most

    def _grow(self, size: int) -> None:
        if size > self._size:
            # One that is partly read may finish in the small ones' part. To wait here could be for ever.
            if self._room.taken - self._size + size > MOST_BYTES_IN_FLIGHT:
                raise busy(_FULL)
            self._room.taken += size - self._size
            self._size = size


def _values_in(data: bytes) -> int:
    """About as many as the JSON has, without parsing it."""
    count = len(data.translate(None, _NOT_MARKS))
    if count > _MOST_VALUES:  # unless they are inside its strings
        marks = islice(_STRING_OR_MARK.finditer(data), 3 * _MOST_VALUES)
        count = sum(data[mark.start()] != ord('"') for mark in marks)
        if count >= _MOST_VALUES:
            raise Rejection(413, "request_too_large", _TOO_MANY)
    return count
