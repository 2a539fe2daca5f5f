"""A per-IP request limit for any ASGI app. It needs only the standard library."""

from collections.abc import Awaitable, Callable, Iterable, MutableMapping, Sequence
from typing import Any

from .rate import http
from .rate.bucket import require_positive
from .rate.limiter import Limiter

__all__ = ["RateLimitMiddleware", "SharedLimitMiddleware"]

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Exempt = Callable[[Scope], bool]
Admit = Callable[[str, Sequence[str]], Awaitable[tuple[bool, http.Headers]]]
_RawHeaders = list[tuple[bytes, bytes]]

_MOST_CACHED_HEADERS = 1024
_NO_ADDRESS = ("",)  # clients on a Unix socket, who share one bucket


class RateLimitMiddleware:
    """Give each client address `capacity` requests at once, and `refill` more a minute.

    `X-Forwarded-For` counts only when it comes from one of `trusted_proxies`. A request for which
    `exempt(scope)` is true is neither counted nor refused. A WebSocket handshake is one request.
    """

    def __init__(
        self,
        app: App,
        capacity: int = 24,
        refill: int = 8,
        trusted_proxies: Iterable[str] = (),
        enabled: bool = True,
        exempt: Exempt | None = None,
    ) -> None:
        require_positive("refill", refill)
        self.app = app
        self.enabled = enabled
        self._exempt = exempt
        self._limiter = Limiter(capacity, refill, http.REFILL_PERIOD)
        self._proxies = http.TrustedProxies(trusted_proxies)
        self._reads_forwarded = bool(self._proxies)
        self._headers_by_remaining: dict[int, _RawHeaders] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not self.enabled or (self._exempt and self._exempt(scope)):
            return await self.app(scope, receive, send)
        peer = (scope.get("client") or _NO_ADDRESS)[0]
        key = self._proxies.client_key(peer, _forwarded_for(scope) if self._reads_forwarded else ())
        remaining, wait = self._limiter.decide(key)
        if wait != 0:
            headers = _encode(http.limit_headers(self._limiter.bucket, remaining, wait))
            return await _refuse(scope, receive, send, headers)
        headers = self._headers_by_remaining.get(remaining) or self._allowed_headers(remaining)
        return await self.app(scope, receive, _adding(headers, send))

    def _allowed_headers(self, remaining: int) -> _RawHeaders:
        if len(self._headers_by_remaining) >= _MOST_CACHED_HEADERS:
            self._headers_by_remaining.clear()
        headers = _encode(http.limit_headers(self._limiter.bucket, remaining, 0))
        self._headers_by_remaining[remaining] = headers
        return headers


class SharedLimitMiddleware:
    """The same guard with the decision left to `admit`, such as a Weir's `traffic.admit_http`.

    The limit then follows that Weir's `http_limit` settings, and is shared with its other nodes.
    """

    def __init__(self, app: App, admit: Admit, exempt: Exempt | None = None) -> None:
        self.app = app
        self._admit = admit
        self._exempt = exempt

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or (self._exempt and self._exempt(scope)):
            return await self.app(scope, receive, send)
        peer = (scope.get("client") or _NO_ADDRESS)[0]
        allowed, headers = await self._admit(peer, _forwarded_for(scope))
        if not allowed:
            return await _refuse(scope, receive, send, _encode(headers))
        return await self.app(scope, receive, _adding(_encode(headers), send))


def _forwarded_for(scope: Scope) -> list[str]:
    found = []
    for name, value in scope["headers"]:  # a comprehension costs a call of its own on Python 3.11
        if name == b"x-forwarded-for":
            found.append(value.decode("latin-1"))
    return found


def _encode(headers: http.Headers) -> _RawHeaders:
    return [(name.lower().encode(), value.encode()) for name, value in headers]


def _adding(headers: _RawHeaders, send: Send) -> Send:
    # The annotations are strings because this function is built anew for each request.
    def send_with_headers(message: "Message") -> "Awaitable[None]":
        if message["type"] == "http.response.start":
            # An app may send the same message and list again, so neither is changed.
            message = {**message}
            message["headers"] = [*message.get("headers", ()), *headers]
        return send(message)

    return send_with_headers


async def _refuse(scope: Scope, receive: Receive, send: Send, headers: _RawHeaders) -> None:
    response = "http.response"
    if scope["type"] == "websocket":
        await receive()
        response = "websocket.http.response"
        if response not in (scope.get("extensions") or ()):
            # This server cannot answer a handshake with a status of our choice. It sends 403.
            return await send({"type": "websocket.close", "code": 1013})
    headers += _BODY_HEADERS
    await send({"type": f"{response}.start", "status": http.REFUSAL_STATUS, "headers": headers})
    return await send({"type": f"{response}.body", "body": http.REFUSAL_BODY})


_BODY_HEADERS = _encode(
    [("Content-Type", http.REFUSAL_CONTENT_TYPE), ("Content-Length", str(len(http.REFUSAL_BODY)))]
)
