"""httpx and httpx2, which are alike. The hook is below redirects and retries, and above every transport."""

import asyncio
import time
import weakref
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from functools import partial
from types import ModuleType
from typing import Any

from ...common.coroutines import finish
from ...llm.routes import Route, recognize
from . import packets
from .bridge import running_loop
from .interceptor import Interceptor
from .pump import Pump, Sink
from .wire import BODY_HEADERS, REFUSED, REFUSED_HEADERS, Answer, Hook

Send = Callable[[Any], Any]


def hooks(httpx: ModuleType, interceptor: Interceptor) -> dict[str, Hook]:
    # A client takes only streams of its own library's kind.
    synchronous = type("Packets", (packets.Packets, httpx.SyncByteStream), {})
    asynchronous = type("Queued", (_Queued, httpx.AsyncByteStream), {})

    def send(original: Send, request: Any, found: Route) -> Any:
        wire = _Wire(httpx, original, request, blocks=True)
        if not (attempt := finish(interceptor.prepare(wire, found))):
            return original(request)
        answer = packets.begin(attempt)
        if isinstance(answer, bytes):
            return wire.response(answer, httpx.ByteStream(answer))
        return wire.response(answer, synchronous(attempt), is_shortened=attempt.hides_usage)

    async def send_async(original: Send, request: Any, found: Route) -> Any:
        wire = _Wire(httpx, original, request, blocks=False)
        if not (running_loop() and (attempt := await interceptor.prepare(wire, found))):
            return await original(request)

        def respond(pump: Pump, answer: Answer | bytes) -> tuple[Any, Sink]:
            stream = asynchronous(pump)
            return wire.response(answer, stream, is_shortened=attempt.hides_usage), stream

        return await Pump(attempt, respond).response()

    def hook(metered: Callable[[Send, Any, Route], Any]) -> Hook:
        def look(original: Any, _client: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            request = args[0] if args else kwargs["request"]
            if request.method == "POST" and (found := recognize("POST", request.url.path, request.headers)):
                return metered(partial(_with_rest, original, args[1:], kwargs), request, found)
            return original(*args, **kwargs)

        return look

    return {"Client._send_single_request": hook(send), "AsyncClient._send_single_request": hook(send_async)}


def _with_rest(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any], request: Any) -> Any:
    return original(request, *args, **{name: kwargs[name] for name in kwargs.keys() - {"request"}})


class _Wire:
    def __init__(self, httpx: ModuleType, original: Send, request: Any, *, blocks: bool) -> None:
        self._httpx = httpx
        self._original = original
        self._request = request
        self._began = time.perf_counter()
        self.blocks = blocks
        self.origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        self.path: str = request.url.path
        self.headers = request.headers

    async def body(self) -> bytes:
        data: bytes = self._request.read() if self.blocks else await self._request.aread()
        return data

    async def send(self, method: str, path: str, data: bytes | None) -> Answer:
        request = self._request
        if method != "POST" or data is not None:
            url = request.url if path == self.path else request.url.copy_with(path=path)
            headers = _without_body(request.headers)
            request = self._httpx.Request(
                method, url, headers=headers, content=data, extensions=request.extensions
            )
        response = self._original(request) if self.blocks else await self._original(request)
        return _Answer(response, blocks=self.blocks)

    def response(self, answer: Answer | bytes, stream: object, *, is_shortened: bool = False) -> Any:
        if isinstance(answer, _Answer):
            real = answer.response
            is_same = not is_shortened and "content-encoding" not in real.headers
            response = self._httpx.Response(
                real.status_code,
                headers=real.headers if is_same else _without_body(real.headers),
                stream=stream,
                extensions=real.extensions,
                default_encoding=real.default_encoding,
            )
            dropped = weakref.ref(response)  # so that dropping it ends the call
            answer.on_close = lambda: self._time(dropped())
        else:
            response = self._httpx.Response(REFUSED, headers=REFUSED_HEADERS, stream=stream)
        response.request = self._request
        self._time(response)
        return response

    def _time(self, response: Any) -> None:
        if response is not None:
            response.elapsed = timedelta(seconds=time.perf_counter() - self._began)


def _without_body(headers: Any) -> list[tuple[bytes, bytes]]:
    return [pair for pair in headers.raw if pair[0].decode("latin-1").lower() not in BODY_HEADERS]


class _Answer:
    def __init__(self, response: Any, *, blocks: bool) -> None:
        self.response = response
        self.status: int = response.status_code
        self.headers = response.headers
        self.on_close: Callable[[], None] | None = None
        self._blocks = blocks
        self._packets: Any = response.iter_bytes() if blocks else response.aiter_bytes()

    async def read(self) -> bytes:
        packet: bytes = next(self._packets, b"") if self._blocks else await anext(self._packets, b"")
        return packet

    async def close(self) -> None:
        on_close, self.on_close = self.on_close, None
        if on_close:
            on_close()
        if self._blocks:
            self._packets.close()
            self.response.close()
        else:
            await self._packets.aclose()
            await self.response.aclose()


class _Queued:
    def __init__(self, pump: Pump) -> None:
        self._pump = pump
        self._queue: asyncio.Queue[bytes | BaseException] = asyncio.Queue()
        self.feed_data = self.set_exception = self._queue.put_nowait

    def feed_eof(self) -> None:
        self._queue.put_nowait(b"")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while packet := await self._queue.get():
                if isinstance(packet, BaseException):
                    raise packet
                yield packet
        finally:
            self._pump.abandon()

    async def aclose(self) -> None:
        await self._pump.close()
