"""The dashboard and the per-IP limit, on NoneBot's own server."""

import hmac
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote

from nonebot import get_adapters

from ...admin.site.server import MOST_BODY_BYTES, AdminSite, Response, SiteRequest
from ...asgi import App, Receive, Scope, Send, SharedLimitMiddleware
from ...weir import Weir
from .config import Config
from .events import ONEBOT, short_name


def mount(server: Any, weir: Weir, site: AdminSite, config: Config) -> None:
    """`server` is the driver's FastAPI or Quart app."""
    if hasattr(server, "add_middleware"):
        server.add_middleware(Front, weir=weir, site=site, config=config)
    else:
        server.asgi_app = Front(server.asgi_app, weir, site, config)
    logging.getLogger("uvicorn.access").addFilter(partial(_is_news, config.botweir_dashboard_path))


def _is_news(dashboard: str, record: logging.LogRecord) -> bool:
    """An open dashboard asks for its figures every few seconds, which would bury the bot's own log."""
    line = record.getMessage()
    return not (f' - "GET {dashboard}api/' in line and line.endswith(" 200"))


class Front:
    """ASGI middleware in front of every route of the bot."""

    def __init__(self, app: App, weir: Weir, site: AdminSite, config: Config) -> None:
        self._app = app
        self._weir = weir
        self._site = site
        self._mount = config.botweir_dashboard_path
        self._exempt = config.botweir_http_exempt

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        path, peer = scope["path"].removeprefix(scope.get("root_path", "")), _peer(scope, receive)
        app: App
        if scope["type"] == "http" and f"{path}/".startswith(self._mount):
            request = _request(scope, path[len(self._mount) - 1 :], peer)
            app, is_spared = partial(self._serve, request), self._site.is_admin(request)
        else:
            app, is_spared = self._app, f"{path}/".startswith(self._exempt) or _is_bot(scope, path)
        if not is_spared:
            app = SharedLimitMiddleware(app, lambda _, hops: self._weir.traffic.admit_http(peer, hops))
        return await app(scope, receive, send)

    async def _serve(self, request: SiteRequest, scope: Scope, receive: Receive, send: Send) -> None:
        if not request.path:
            # Relative, so that it holds behind a proxy that adds a prefix.
            folder = quote(self._mount.split("/")[-2])
            response = Response(308, {"Location": f"./{folder}/"}, b"")
        elif (body := await _body(receive)) is None:
            response = Response(413, {}, f"The body is over {MOST_BODY_BYTES} bytes.".encode())
        else:
            response = await self._site.handle(request._replace(body=body))
        headers = response.headers | {"Content-Length": str(len(response.body))}
        raw = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": response.status, "headers": raw})
        await send({"type": "http.response.body", "body": response.body})


def _is_bot(scope: Scope, path: str) -> bool:
    """Whether a request is for an adapter, which checks its own token or signature."""
    adapters = get_adapters()
    if path[1:].partition("/")[0] not in map(short_name, adapters):
        return False
    if scope["type"] != "websocket" or ONEBOT not in adapters or not path.startswith("/onebot/v11"):
        return True
    # Guesses at OneBot's token are not the bot's traffic.
    token = adapters[ONEBOT].onebot_config.onebot_access_token  # type: ignore[attr-defined]
    offered = "".join(_header(scope, b"authorization")).partition(" ")[2]
    return not token or hmac.compare_digest(offered.encode(), token.encode())


def _peer(scope: Scope, receive: Receive) -> str:
    """The socket's address. uvicorn puts X-Forwarded-For in `client`, whatever `trusted_proxies` says."""
    transport = getattr(getattr(receive, "__self__", None), "transport", None)
    address = transport.get_extra_info("peername") if transport else scope.get("client")
    return str(address[0]) if address else ""


def _header(scope: Scope, wanted: bytes) -> Sequence[str]:
    return [value.decode("latin-1") for name, value in scope["headers"] if name == wanted]


def _request(scope: Scope, path: str, peer: str) -> SiteRequest:
    """Without its body."""
    query = dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True))
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    return SiteRequest(scope["method"], path, query, headers, peer, _header(scope, b"x-forwarded-for"))


async def _body(receive: Receive) -> bytes | None:
    """None: it is too large, or the client left before its end."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MOST_BODY_BYTES:
            break
        if not message.get("more_body"):
            return bytes(body)
    return None
