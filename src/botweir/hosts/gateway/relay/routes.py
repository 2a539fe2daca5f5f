"""Where a connection to /ws leads, and the handshake with each side."""

import asyncio
import os
import re
from typing import Any, Literal, NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from ....common.problems import Problems, log
from ....common.text import BotweirError, Text
from ....settings.gateway import GatewaySettings
from ...onebot import identity
from ..access import KEY_PARAMETER

LARGEST_FRAME = 64 << 20

_DIAL_SECONDS = 10
_PATH = re.compile(r"/ws(?:/(?P<number>[1-9][0-9]{0,3}))?(?:/(?P<role>api|event))?/?")
_OWN_HEADERS = ("x-botweir-", "sec-websocket-")
# The cookie may be an admin's session; the rest belong to one hop.
_KEPT_BACK = frozenset(
    ("cookie", "host", "connection", "upgrade", "keep-alive", "te", "content-length", "transfer-encoding")
)
_VIA = f"1.1 botweir-{os.urandom(4).hex()}"
# aiohttp refuses a frame that reaches its limit. Frames stay bytes, which spares decoding them.
_SOCKET: dict[str, Any] = {"max_msg_size": LARGEST_FRAME + 1, "autoping": False, "decode_text": False}

_NOT_A_SOCKET = Text(
    "This is a OneBot v11 WebSocket; point the QQ client's reverse WebSocket here.",
    "这是 OneBot v11 的 WebSocket 地址，请把协议端的反向 WebSocket 指向这里。",
)
_NO_TARGET = Text(
    "botweir has nowhere to relay this connection. Start it with --bot and the bot's WebSocket address "
    "(or, for forward WebSocket, --qq and the QQ client's).",
    "botweir 不知道该把这个连接转发到哪里。请用 --bot 指定机器人的 WebSocket 地址"
    "（正向 WebSocket 则用 --qq 指定协议端的地址）。",
)
_NO_PATH = Text("No OneBot endpoint has this path; use /ws.", "没有这个 OneBot 路径，请使用 /ws。")
_LOOP = Text(
    "--bot or --qq points at botweir itself; give the other program's address.",
    "--bot 或 --qq 指向了 botweir 自己，请填写对方程序的地址。",
)
_BAD_HEADERS = Text("A header cannot be passed on as it is.", "有请求头含有无法转发的字符。")
_FAR_SIDE = Text("the relay's target", "中继目标")
_UNREACHABLE = Text(
    "Cannot reach {address} ({error}). Is it running, and is the address right?",
    "无法连接 {address}（{error}）。请确认它已启动且地址正确。",
)
_REFUSED = Text(
    "{address} refused a OneBot connection (HTTP {status}). Check the access token and the path.",
    "{address} 拒绝了 OneBot 连接（HTTP {status}）。请检查 access token 和路径。",
)


class Unrouted(BotweirError):
    def __init__(self, status: int, text: Text) -> None:
        super().__init__(text)
        self.status = status


class Destination(NamedTuple):
    url: URL
    is_forward: bool  # the bot dialled us, and we dial the QQ side
    account: str  # its QQ number or, where the handshake has none, a key that starts with "@"
    role: str  # "api", "event" or "universal"

    @property
    def shown(self) -> str:
        """Without the query, which may hold a token."""
        return str(self.url.with_query(None))


def find_route(request: web.BaseRequest, gateway: GatewaySettings) -> Destination:
    path = _PATH.fullmatch(request.path)
    if path is None:
        raise Unrouted(404, _NO_PATH)
    if not web.WebSocketResponse(protocols=_protocols(request)).can_prepare(request):
        raise Unrouted(400, _NOT_A_SOCKET)
    if any(_VIA in via for via in request.headers.getall("Via", ())):
        log.warning("%s", _LOOP)
        raise Unrouted(508, _LOOP)
    self_id, number = identity(request.headers.get("X-Self-ID")), int(path["number"] or 1)
    role = path["role"] or "universal"
    # A QQ client that dials gives its number; a bot that dials does not.
    if gateway.bot and not path["number"] and (self_id or not gateway.qq):
        role = request.headers.get("X-Client-Role", role).lower()
        return Destination(_below(gateway.bot, path["role"]), False, self_id or "@", role)
    if number > len(gateway.qq):
        log.warning("%s", _NO_TARGET)
        raise Unrouted(503, _NO_TARGET)
    url = gateway.qq[number - 1]
    return Destination(_below(url, path["role"]), True, f"@{url}", role)


async def upgrade(request: web.BaseRequest, protocol: str | None) -> web.WebSocketResponse[Literal[False]]:
    socket = web.WebSocketResponse[Literal[False]](
        compress=False, protocols=[protocol] if protocol else [], **_SOCKET
    )
    await socket.prepare(request)
    return socket


class Dialler:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._session: aiohttp.ClientSession | None = None

    async def dial(
        self, request: web.BaseRequest, route: Destination
    ) -> aiohttp.ClientWebSocketResponse[Literal[False]]:
        """With the peer's own headers and query, so that the other side decides whom to let in."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )
        headers = [
            (name, value)
            for name, value in request.headers.items()
            if name.lower() not in _KEPT_BACK and not name.lower().startswith(_OWN_HEADERS)
        ]
        query = [(name, value) for name, value in request.query.items() if name != KEY_PARAMETER]
        problem = f"onebot/{route.shown}"
        try:
            async with asyncio.timeout(_DIAL_SECONDS):
                socket: aiohttp.ClientWebSocketResponse[Literal[False]] = await self._session.ws_connect(
                    route.url.update_query(query),
                    headers=[*headers, ("Via", _VIA)],
                    protocols=_protocols(request),
                    **_SOCKET,
                )
        except aiohttp.WSServerHandshakeError as error:
            log.warning("%s", _REFUSED.format(address=route.shown, status=error.status))
            status = error.status if 400 <= error.status < 600 else 502
            raise Unrouted(status, _REFUSED.format(address=_FAR_SIDE, status=error.status)) from None
        except ValueError:
            raise Unrouted(400, _BAD_HEADERS) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # Only the error's kind is shown: its text may quote the address, token and all.
            kind = type(error).__name__
            self._problems.report(problem, _UNREACHABLE.format(address=route.shown, error=kind))
            raise Unrouted(502, _UNREACHABLE.format(address=_FAR_SIDE, error=kind)) from None
        self._problems.clear(problem)
        return socket

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _protocols(request: web.BaseRequest) -> list[str]:
    return request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()


def _below(url: str, role: str | None) -> URL:
    address = URL(url)
    return address.with_path(f"{address.path.rstrip('/')}/{role}", keep_query=True) if role else address
