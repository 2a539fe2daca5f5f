"""requests. A session looks an adapter up for each try, redirects included, and gets ours in front of it."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import wrapt

from ...common.coroutines import finish
from ...llm.routes import recognize
from . import packets
from .interceptor import Interceptor
from .wire import BODY_HEADERS, REFUSED, REFUSED_HEADERS, REFUSED_REASON, Answer, Hook

_PACKET_BYTES = 1 << 16


class _AnyHeaders:
    def __contains__(self, name: object) -> bool:
        return True


_ANY_HEADERS = _AnyHeaders()


def hooks(requests: ModuleType, interceptor: Interceptor) -> dict[str, Hook]:
    def send(adapter: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        wire = _Wire(lambda sent: adapter.send(sent, *args, **kwargs), request)
        found = recognize(request.method, wire.path, request.headers)
        if not (found and (attempt := finish(interceptor.prepare(wire, found)))):
            return adapter.send(request, *args, **kwargs)
        answer = packets.begin(attempt)
        if isinstance(answer, _Answer):
            response, answer.response = answer.response, None  # so that dropping it ends the call
            response.raw = _Raw(packets.Packets(attempt), response.raw)
            response._content, response._content_consumed = False, False
            if attempt.hides_usage:
                response.headers.pop("content-length", None)
        else:
            response = requests.Response()
            response.status_code, response.reason, response.url = REFUSED, REFUSED_REASON, request.url
            response.headers.update(REFUSED_HEADERS)
            response.raw, response.encoding, response.connection = io.BytesIO(answer), "utf-8", adapter  # type: ignore[arg-type]
        response.request = request
        return response

    class Adapter(wrapt.ObjectProxy):  # type: ignore[type-arg]
        @property
        def send(self) -> Any:
            return partial(send, self.__wrapped__)

    def look(original: Any, _session: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        adapter = original(*args, **kwargs)
        url = (args[0] if args else kwargs["url"]).partition("?")[0]
        return Adapter(adapter) if recognize("POST", unquote(url), _ANY_HEADERS) else adapter

    return {"Session.get_adapter": look}


class _Wire:
    blocks = True

    def __init__(self, send: Callable[[Any], Any], request: Any) -> None:
        self._send = send
        self._request = request
        self._url = urlsplit(request.url)
        self.origin = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"
        self.path: str = unquote(self._url.path)
        self.headers = request.headers

    async def body(self) -> bytes:
        body = self._request.body or b""
        if isinstance(body, str | bytes | bytearray):
            return _as_bytes(body)
        # A file or a generator can be read only once.
        data = _as_bytes(body.read()) if hasattr(body, "read") else b"".join(map(_as_bytes, body))
        self._request.body, self._request._body_position = data, None
        if self.headers.pop("transfer-encoding", None):
            self.headers["Content-Length"] = str(len(data))
        return data

    async def send(self, method: str, path: str, data: bytes | None) -> Answer:
        request = self._request
        if method != "POST" or data is not None:
            request = request.copy()
            request.method, request.body = method, data
            if path != self.path:
                request.url = self._url._replace(path=quote(path, "/:@")).geturl()
            for name in BODY_HEADERS:
                request.headers.pop(name, None)
            request.prepare_content_length(data)
        return _Answer(self._send(request))


def _as_bytes(part: str | bytes | bytearray) -> bytes:
    return part.encode() if isinstance(part, str) else bytes(part)


class _Answer:
    def __init__(self, response: Any) -> None:
        self.response = response
        self.status: int = response.status_code
        self.headers = response.headers
        raw = self._raw = response.raw
        if response._content is not False:  # a cache or a mock has read it already
            self._packets = iter([response.content or b""])
        elif not hasattr(raw, "stream"):
            self._packets = iter(partial(raw.read, _PACKET_BYTES), b"")
        elif hasattr(raw, "read1") and not raw.chunked:
            self._packets = iter(partial(raw.read1, _PACKET_BYTES, decode_content=True), b"")
        else:
            self._packets = raw.stream(_PACKET_BYTES, decode_content=True)

    async def read(self) -> bytes:
        packet: bytes = next(self._packets, b"")
        return packet

    async def close(self) -> None:
        # A connection whose answer was read to its end is back in its pool by now.
        for name in ("close", "release_conn"):
            getattr(self._raw, name, lambda: None)()


class _Raw(io.RawIOBase):
    """What a response reads from. It is always decompressed."""

    def __init__(self, source: packets.Packets, real: object) -> None:
        self._source = source
        self._real = real
        self._rest = memoryview(b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __del__(self) -> None:
        pass  # the source ends its call without keeping anyone waiting

    def readable(self) -> bool:
        return True

    def read1(self, amt: int | None = None, decode_content: bool | None = None) -> bytes:
        rest = self._rest or memoryview(self._source.read())
        size = len(rest) if amt is None or amt < 0 else amt
        self._rest = rest[size:]
        return bytes(rest[:size])

    def read(self, amt: int | None = None, decode_content: bool | None = None) -> bytes:
        return b"".join(self.stream(None)) if amt is None or amt < 0 else self.read1(amt)

    def readinto(self, buffer: Any) -> int:
        data = self.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def stream(self, amt: int | None = _PACKET_BYTES, decode_content: bool | None = None) -> Iterator[bytes]:
        return iter(partial(self.read1, amt), b"")

    def release_conn(self) -> None:
        self._source.close()

    def close(self) -> None:
        self._source.close()
        super().close()
