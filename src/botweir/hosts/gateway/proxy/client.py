"""Requests to the vendors, and what the bot is told of their answers."""

from collections.abc import Iterator

from aiohttp import (
    BytesPayload,
    ClientConnectorError,
    ClientError,
    ClientHttpProxyError,
    ClientResponse,
    ClientSession,
    ClientTimeout,
    ConnectionTimeoutError,
    DummyCookieJar,
    TCPConnector,
    web,
)
from aiohttp.abc import AbstractStreamWriter
from multidict import CIMultiDict
from yarl import URL

from ....common.problems import Problems
from ....common.text import Text
from ..bodies import MOST_LLM_BYTES, TooLarge, read_body
from .errors import Rejection
from .tunnels import is_http, shown, socks_connector
from .upstreams import Upstream

_TIMEOUT = ClientTimeout(total=None, sock_connect=10, sock_read=600)
_WRITE_BYTES = 1 << 18
_COPIED_BYTES = 1 << 19
_NOT_PASSED = (
    *("Connection", "Keep-Alive", "Transfer-Encoding", "Content-Length", "Content-Encoding", "Trailer"),
    *("Set-Cookie", "Alt-Svc", "Strict-Transport-Security", "Access-Control-Allow-Origin"),
)

_UNREACHABLE = Text("The upstream {host} cannot be reached: {error}", "无法连接服务商 {host}：{error}")
_NO_TUNNEL = Text(
    "The upstream {host} cannot be reached through this machine's proxy {proxy}: {error}. "
    "Check that the proxy is running, and HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY.",
    "无法通过本机设置的代理 {proxy} 连接服务商 {host}：{error}。"
    "请确认代理已启动，并检查 HTTPS_PROXY、HTTP_PROXY、ALL_PROXY 和 NO_PROXY。",
)
_NO_ANSWER = Text("the connection timed out", "连接超时")
_BAD_PROXY = Text("its address is not an HTTP or SOCKS proxy's", "它不是有效的 HTTP 或 SOCKS 代理地址")
_BROKE_OFF = Text("The upstream's answer broke off ({error}).", "服务商的响应中断了（{error}）。")
_REDIRECT = Text(
    "The upstream answered with a redirect, which is never followed. Check its base URL.",
    "服务商返回了重定向，网关不会跟随。请检查服务商的接口地址。",
)


class Redirected(Rejection):
    """Passed on, a redirect would send the bot to the vendor unmetered."""


class Body(BytesPayload):
    """Knows whether it has left for the vendor. Until then, a call can have cost nothing."""

    has_left = False

    def __init__(self, pieces: list[bytes]) -> None:
        super().__init__(b"")
        self._pieces, self._size = pieces, sum(map(len, pieces))

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self.has_left = True
        # Bit by bit and then forgotten, so that a large body is not kept twice while the model thinks.
        pieces, self._pieces = self._pieces, []
        for data in _joined(pieces, self._size or 0):
            for start in range(0, len(data), _WRITE_BYTES):
                await writer.write(memoryview(data)[start : start + _WRITE_BYTES])


def _joined(pieces: list[bytes], size: int) -> Iterator[bytes]:
    """Small pieces are joined for one write, and a large one is not copied."""
    step = max(1, len(pieces) * _WRITE_BYTES // (size + 1))
    for start in range(0, len(pieces), step):
        some = pieces[start : start + step]
        if size > _COPIED_BYTES and step > 1 and (length := sum(map(len, some))) > _COPIED_BYTES:
            yield from _joined(some, length)
        else:
            yield b"".join(some)


class Client:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._sessions: dict[str | None, ClientSession] = {}  # by SOCKS proxy

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, socks: str | None) -> ClientSession:
        if socks not in self._sessions:
            connector = socks_connector(socks) if socks else TCPConnector(limit=0)
            session = ClientSession(connector=connector, timeout=_TIMEOUT, cookie_jar=DummyCookieJar())
            self._sessions[socks] = session
        return self._sessions[socks]

    async def send(
        self, upstream: Upstream, method: str, url: URL, headers: CIMultiDict[str], body: Body | None = None
    ) -> ClientResponse:
        """The head of the answer. Release it when done."""
        problem = f"upstream/{upstream.base.raw_authority}"
        proxy = upstream.proxy
        socks = proxy if proxy and not is_http(proxy) else None
        try:
            answer = await self._session(socks).request(
                method, url, headers=headers, data=body, proxy=None if socks else proxy, allow_redirects=False
            )
        except Exception as error:
            if not (text := _unreachable(upstream, error, has_left=bool(body and body.has_left))):
                if isinstance(error, ClientError | TimeoutError):
                    raise broke_off(error) from None
                raise
            self._problems.report(problem, text)
            raise Rejection(502, "upstream_unreachable", text) from None
        self._problems.clear(problem)
        if 300 <= answer.status < 400:
            answer.release()
            raise Redirected(502, "upstream_redirect", _REDIRECT)
        return answer


def _unreachable(upstream: Upstream, error: Exception, *, has_left: bool) -> Text | None:
    """None: the error came once there was a connection."""
    reason: object
    if isinstance(error, ClientConnectorError):
        reason = error.os_error
    elif isinstance(error, ConnectionTimeoutError):
        reason = _NO_ANSWER
    elif isinstance(error, ClientHttpProxyError):
        reason = f"HTTP {error.status}"
    elif has_left or not upstream.proxy:
        return None
    elif isinstance(error, ValueError):
        reason = _BAD_PROXY  # its own text would quote the password
    else:  # the SOCKS library's errors share no base, and aiohttp's may quote the request
        reason = type(error).__name__ if isinstance(error, ClientError | TimeoutError) else error
    text = _NO_TUNNEL if upstream.proxy else _UNREACHABLE
    return text.format(host=upstream.base.authority, proxy=shown(upstream.proxy or ""), error=reason)


async def read_answer(answer: ClientResponse) -> bytes:
    try:
        return await read_body(answer.content, MOST_LLM_BYTES, seconds=None)
    except (ClientError, TimeoutError, TooLarge) as error:
        raise broke_off(error) from None
    finally:
        answer.release()


def broke_off(error: Exception) -> Rejection:
    # Only its class is named: its text may quote the request.
    text = _BROKE_OFF.format(error=type(error).__name__)
    return Rejection(504 if isinstance(error, TimeoutError) else 502, "upstream_error", text)


def answer_headers(answer: ClientResponse) -> CIMultiDict[str]:
    headers = answer.headers.copy()
    for name in _NOT_PASSED:
        headers.popall(name, None)
    return headers


def passed_on(answer: ClientResponse, body: bytes, upstream: Upstream) -> web.Response:
    body = upstream.without_key(body) if answer.status >= 400 else body
    return web.Response(status=answer.status, body=body, headers=answer_headers(answer))
