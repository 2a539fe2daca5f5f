"""aiohttp. Each POST gets a last middleware, which is below redirects and the program's own middlewares."""

import inspect
from collections.abc import Awaitable, Callable
from copy import copy
from types import ModuleType
from typing import Any

from ...llm.routes import Route, recognize
from ..reading import next_packet
from .interceptor import Interceptor
from .pump import Pump, Sink
from .wire import BODY_HEADERS, REFUSED, REFUSED_HEADERS, REFUSED_REASON, Answer, Hook

Send = Callable[[Any], Awaitable[Any]]

_BUFFER_BYTES = 1 << 16


def hooks(aiohttp: ModuleType, interceptor: Interceptor) -> dict[str, Hook]:
    if not hasattr(aiohttp.ClientRequest, "update_body"):  # since 3.12
        raise ImportError(f"aiohttp {aiohttp.__version__} is too old")

    def middleware(request: Any, handler: Send) -> Awaitable[Any]:
        found = recognize(request.method, request.url.path, request.headers)
        return metered(request, handler, found) if found else handler(request)

    async def metered(request: Any, handler: Send, found: Route) -> Any:
        wire = _Wire(aiohttp, handler, request)
        if attempt := await interceptor.prepare(wire, found):
            return await Pump(attempt, wire.respond).response()
        return await handler(await wire.changed("POST", wire.path, None))

    def look(original: Any, session: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (args[0] if args else kwargs["method"]).upper() == "POST":
            own = kwargs.get("middlewares")
            kwargs["middlewares"] = (*((session._middlewares if own is None else own) or ()), middleware)
        return original(*args, **kwargs)

    return {"ClientSession._request": look}


class _Wire:
    blocks = False

    def __init__(self, aiohttp: ModuleType, handler: Send, request: Any) -> None:
        self._aiohttp = aiohttp
        self._handler = handler
        self._request = request
        self._once_read: bytes | None = None  # a body that may not be readable twice
        self.origin = str(request.url.origin())
        self.path: str = request.url.path
        self.headers = request.headers

    async def body(self) -> bytes:
        payload = self._request.body
        data: bytes = await payload.as_bytes() if payload else b""
        if not isinstance(payload, self._aiohttp.BytesPayload):
            self._once_read = data
        return data

    async def changed(self, method: str, path: str, data: bytes | None) -> Any:
        if method == "POST" and data is None and (data := self._once_read) is None:
            return self._request
        request = copy(self._request)
        request.method, request.headers, request._body = method, request.headers.copy(), None
        if path != self.path:
            request.url = request.original_url = request.url.with_path(path, keep_query=True)
        if data is None:
            request.chunked = request.compress = None
            for name in BODY_HEADERS:
                request.headers.popall(name, None)
        await request.update_body(data)
        return request

    async def send(self, method: str, path: str, data: bytes | None) -> Answer:
        if not self._request.session.auto_decompress:
            self.headers["Accept-Encoding"] = "identity"
        return _Answer(await self._handler(await self.changed(method, path, data)))

    def respond(self, pump: Pump, answer: Answer | bytes) -> tuple[Any, Sink]:
        """The response stands on the pump, and not on the real connection, which may have to outlive it."""
        from multidict import CIMultiDict, CIMultiDictProxy

        request, connection = self._request, _Connection(pump)
        if isinstance(answer, _Answer):
            response = copy(answer.response)
            response._cache, response._writer = {}, None
            if pump.attempt.hides_usage and "Content-Length" in answer.headers:
                headers = response.headers.copy()
                del headers["Content-Length"]
                response._cache, response._headers = {}, CIMultiDictProxy(headers)
        else:
            has_writer = "stream_writer" in inspect.signature(self._aiohttp.ClientResponse).parameters  # 3.14
            response = request.response_class(
                "POST",
                request.original_url,
                writer=None,
                continue100=None,
                timer=None,
                request_info=request.request_info,
                traces=[],
                loop=request.loop,
                session=request.session,
                **({"stream_writer": connection} if has_writer else {}),
            )
            response.version, response.status, response.reason = request.version, REFUSED, REFUSED_REASON
            response._headers, response._raw_headers = CIMultiDictProxy(CIMultiDict(REFUSED_HEADERS)), ()
        response._closed, response._connection = False, connection
        response.content = self._aiohttp.StreamReader(connection, _BUFFER_BYTES, loop=request.loop)
        response.content.on_eof(connection.release)
        response.wait_for_close = connection.wait
        return response, response.content


class _Answer:
    def __init__(self, response: Any) -> None:
        self.response = response
        self.status: int = response.status
        self.headers = response.headers

    async def read(self) -> bytes:
        return await next_packet(self.response.content)

    async def close(self) -> None:
        self.response.release()  # an unfinished answer's connection is closed, which stops the vendor


class _Connection:
    """As much of a connection, its protocol and its writer as a response asks for."""

    protocol = transport = None
    connected = True
    output_size = 0
    _reading_paused = False  # read before 3.14

    def __init__(self, pump: Pump) -> None:
        self._pump = pump
        self._callbacks: list[Callable[[], None]] = []
        self._is_released = False

    def add_callback(self, callback: Callable[[], None]) -> None:
        if self._is_released:
            callback()
        else:
            self._callbacks.append(callback)

    def release(self) -> None:
        self._is_released = True
        self._pump.abandon()
        while self._callbacks:
            self._callbacks.pop()()

    close = release

    async def wait(self) -> None:
        await self._pump.close()

    def pause_reading(self) -> None:
        pass

    def resume_reading(self, resume_parser: bool = True) -> None:
        pass
