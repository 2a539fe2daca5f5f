"""Passes a streamed answer on, event by event."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import ClientError, ClientResponse, StreamReader, web

from ....llm.events import EventSplitter
from ..bodies import MOST_LLM_BYTES, TooLarge
from .client import answer_headers, broke_off, read_answer
from .errors import Rejection
from .tallies import MessagesTally, Tally
from .upstreams import Upstream

_LINGER_SECONDS = 1


class Stream:
    def __init__(self, answer: ClientResponse, tally: Tally, upstream: Upstream) -> None:
        self._answer = answer
        self._tally = tally
        self._upstream = upstream
        self._splitter = EventSplitter()

    async def pass_on(
        self, request: web.BaseRequest, settle: Callable[[], Awaitable[None]]
    ) -> web.StreamResponse:
        """`settle` is awaited before the last event goes out."""
        response = web.StreamResponse(status=self._answer.status, headers=answer_headers(self._answer))
        response.headers["X-Accel-Buffering"] = "no"
        try:
            await response.prepare(request)
            try:
                events = await self._next()
                while not self._tally.ended:
                    await response.write(events)
                    events = await self._next()
            except Rejection as fault:
                anthropic = isinstance(self._tally, MessagesTally)
                events = b"event: error\ndata: %b\n\n" % fault.body(anthropic=anthropic)
            await settle()
            await self._finish(response, events)
        except ConnectionError:
            await self._await_usage()
        except asyncio.CancelledError:
            await self._await_usage()
            raise
        finally:
            self._answer.release()  # an unfinished answer's connection is closed, which stops the vendor
        return response

    async def _next(self) -> bytes:
        """What the client gets of the next packet."""
        splitter, tally = self._splitter, self._tally
        try:
            packet = await _packet(self._answer.content)
            if splitter.pending > MOST_LLM_BYTES:
                raise TooLarge
        except (ClientError, TimeoutError, TooLarge) as error:
            raise broke_off(error) from None
        if packet:
            events = b"".join(map(tally.event, splitter.feed(packet)))
        else:
            events = b"".join(map(tally.last, splitter.close()))
            if tally.usage_follows:
                tally.end()
            tally.ended = True
        return self._upstream.without_key(events) if tally.failed else events

    async def _finish(self, response: web.StreamResponse, last: bytes) -> None:
        """Read to the end, which keeps the upstream's connection for the next call."""
        content = self._answer.content
        if self._tally.ended:
            last += b"".join(event.raw for event in self._splitter.close())
            if not content.at_eof():
                await response.write(last)
                last = b""
                with suppress(Rejection, TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        last = await read_answer(self._answer)
        await response.write_eof(last)

    async def _await_usage(self) -> None:
        """Many clients hang up once they have the reply, a moment before its usage arrives."""
        tally = self._tally
        with suppress(TimeoutError, Rejection):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (tally.usage_follows or tally.failed) and not tally.ended:
                    await self._next()


async def _packet(content: StreamReader) -> bytes:
    try:
        return await content.readany()
    except ClientError as error:
        # aiohttp reports a broken connection ahead of the bytes that came before it, usage and all.
        content.set_exception(None)  # type: ignore[arg-type]
        packet = content.read_nowait()
        content.set_exception(error)
        if not packet:
            raise
        return packet
