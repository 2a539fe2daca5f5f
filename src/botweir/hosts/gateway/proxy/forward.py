"""Moves one metered call's bytes between the bot and the vendor."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import ClientError, ClientResponse, web
from multidict import CIMultiDict

from ....guard.calls.exchange import MOST_POLLS, POLL_SECONDS, Exchange
from ....guard.calls.ledger_id import LEDGER_HEADER
from ....llm.failures import Failure
from ...reading import next_packet
from ..bodies import MOST_LLM_BYTES, TooLarge
from .client import Body, Client, Redirected, answer_headers, broke_off, passed_on, read_answer
from .errors import Rejection
from .upstreams import Upstream

_LINGER_SECONDS = 1


class Forward:
    def __init__(
        self,
        client: Client,
        request: web.BaseRequest,
        exchange: Exchange,
        before_end: Callable[[], Awaitable[None]],
    ) -> None:
        """`before_end` is awaited before the answer's last bytes go to the bot."""
        self._before_end = before_end
        self._client = client
        self._request = request
        self._exchange = exchange
        self._own_headers: dict[str, str] = {}
        self._body: Body | None = None
        self._begun: web.StreamResponse | None = None

    def patience(self) -> float:
        return self._exchange.patience() if self._body and self._body.has_left else 0

    async def run(self, upstream: Upstream, headers: CIMultiDict[str], query: str) -> web.StreamResponse:
        if ledger_id := await self._exchange.call.ledger_id.get():
            self._own_headers[LEDGER_HEADER] = ledger_id
        while True:
            answer = await self._send(upstream, headers, query)
            try:
                response = await self._pass_on(answer, upstream)
            finally:
                answer.release()  # an unfinished answer's connection is closed, which stops the vendor
            if not self._exchange.goes_again:
                return response

    async def follow(self, upstream: Upstream, headers: CIMultiDict[str], query: str) -> None:
        """Ask after a background response until it ends."""
        exchange = self._exchange
        try:
            for _ in range(MOST_POLLS):
                await asyncio.sleep(POLL_SECONDS)
                if not (route := exchange.result_route):
                    break
                try:
                    answer = await self._client.send(upstream, "GET", upstream.url(route, query), headers)
                    await exchange.polled(answer.status, await read_answer(answer))
                except Rejection as fault:
                    await exchange.polled(fault.status, b"")
        finally:
            await exchange.call.settle()

    async def _send(self, upstream: Upstream, headers: CIMultiDict[str], query: str) -> ClientResponse:
        exchange = self._exchange
        route, pieces = exchange.outgoing()
        url = upstream.url(route, query)
        if exchange.call.request.stream and url.scheme == "http":
            # llama.cpp hangs up after a stream without a word, and the next call would be lost on that
            # connection. Without TLS a new one costs next to nothing.
            headers["Connection"] = "close"
        body = self._body = Body(pieces)
        del pieces  # or a large body would be kept twice
        try:
            answer = await self._client.send(upstream, self._request.method, url, headers, body)
        except Redirected:
            exchange.call.fail(Failure.REJECTED)
            raise
        except BaseException:
            exchange.call.fail(Failure.LOST if body.has_left else Failure.UNSENT)
            raise
        exchange.answered(answer.status, answer.headers.get("Content-Type", ""))
        return answer

    async def _pass_on(self, answer: ClientResponse, upstream: Upstream) -> web.StreamResponse:
        exchange, reader = self._exchange, self._exchange.reader
        if reader.is_stream:
            await self._write(answer, b"")
        try:
            while True:
                data = await exchange.feed(await next_packet(answer.content))
                data = upstream.without_key(data) if reader.failure else data
                if exchange.ended:
                    break
                if reader.pending > MOST_LLM_BYTES:
                    raise TooLarge
                if data:
                    await self._write(answer, data)
        except (ClientError, TimeoutError, TooLarge) as error:
            error.__traceback__ = None  # the answer keeps its error, and so would keep the body in a cycle
            await exchange.broke_off()
            return await self._tell(broke_off(error))
        if not exchange.goes_again:
            await self._before_end()
        if self._begun is None:
            response = passed_on(answer, data, upstream)
            response.headers.update(self._own_headers)
            return response
        with suppress(ConnectionError):
            await self._finish(self._begun, answer, data + reader.close() if reader.is_stream else data)
        return self._begun

    async def _write(self, answer: ClientResponse, data: bytes) -> None:
        with suppress(ConnectionError):  # the bot has hung up, and `patience` says how long to read on
            if self._begun is None:
                self._begun = web.StreamResponse(status=answer.status, headers=answer_headers(answer))
                self._begun.headers.update({"X-Accel-Buffering": "no", **self._own_headers})
                await self._begun.prepare(self._request)
            if data and self._request.transport:
                await self._begun.write(data)

    async def _finish(self, response: web.StreamResponse, answer: ClientResponse, last: bytes) -> None:
        """Read to the end, which keeps the upstream's connection for the next call."""
        if not self._request.transport:
            return
        if not answer.content.at_eof():
            await response.write(last)
            last = b""
            with suppress(Rejection, TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    last = await read_answer(answer)
        await response.write_eof(last)

    async def _tell(self, fault: Rejection) -> web.StreamResponse:
        """Once the status has gone out, a stream can still carry an error. A plain answer can only break."""
        if self._begun is None:
            raise fault
        transport = self._request.transport
        reader = self._exchange.reader
        if transport and reader.is_stream and (event := reader.error_event(fault.body(self._exchange.api))):
            with suppress(ConnectionError):
                await self._begun.write_eof(event)
        elif transport:
            transport.close()
        return self._begun
