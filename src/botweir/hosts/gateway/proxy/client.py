"""Requests to the vendors, and what the bot is told of their answers."""

from aiohttp import (
    BytesPayload,
    ClientConnectorError,
    ClientError,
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
from .upstreams import Upstream

_TIMEOUT = ClientTimeout(total=None, sock_connect=10, sock_read=600)
_NOT_PASSED = (
    *("Connection", "Keep-Alive", "Transfer-Encoding", "Content-Length", "Content-Encoding", "Trailer"),
    *("Set-Cookie", "Alt-Svc", "Strict-Transport-Security", "Access-Control-Allow-Origin"),
)

_UNREACHABLE = Text("The upstream {host} cannot be reached: {error}", "无法连接上游 {host}：{error}")
_NO_ANSWER = Text("the connection timed out", "连接超时")
_BROKE_OFF = Text("The upstream's answer broke off ({error}).", "上游的响应中断了（{error}）。")
_REDIRECT = Text(
    "The upstream answered with a redirect, which is never followed. Check its base URL.",
    "上游返回了重定向，网关不会跟随。请检查上游的接口地址。",
)


class Redirected(Rejection):
    """Passed on, a redirect would send the bot to the vendor unmetered."""


class Body(BytesPayload):
    """Knows whether it has left for the vendor. Until then, a call can have cost nothing."""

    has_left = False

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self.has_left = True
        await super().write_with_length(writer, content_length)


class Client:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._session = ClientSession(
            connector=TCPConnector(limit=0), timeout=_TIMEOUT, cookie_jar=DummyCookieJar()
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, upstream: Upstream, method: str, url: URL, headers: CIMultiDict[str], body: Body | None = None
    ) -> ClientResponse:
        """The head of the answer. Release it when done."""
        problem = f"upstream/{upstream.base.raw_authority}"
        try:
            answer = await self._session.request(
                method, url, headers=headers, data=body, proxy=upstream.proxy, allow_redirects=False
            )
        except (ClientConnectorError, ConnectionTimeoutError) as error:
            reason = error.os_error if isinstance(error, ClientConnectorError) else _NO_ANSWER
            text = _UNREACHABLE.format(host=upstream.base.authority, error=reason)
            self._problems.report(problem, text)
            raise Rejection(502, "upstream_unreachable", text) from None
        except (ClientError, TimeoutError) as error:
            raise broke_off(error) from None
        self._problems.clear(problem)
        if 300 <= answer.status < 400:
            answer.release()
            raise Redirected(502, "upstream_redirect", _REDIRECT)
        return answer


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
