"""The dashboard, its sign-in and the admin API, for hosts that have no sign-in of their own."""

import gzip
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...budget.amounts import duration
from ...common.text import Text
from ...weir import Weir
from ..api.params import MOST_BODY_BYTES, ApiError, Params
from ..api.routes import AdminApi, Reply, json_reply, refusal
from .access import SESSION_SECONDS, TOKEN_VARIABLE, SignIn

__all__ = ["MOST_BODY_BYTES", "AdminSite", "Response", "SiteRequest"]

_FILES = {
    "index.html": "text/html; charset=utf-8",
    "app.js": "text/javascript; charset=utf-8",
    "app.css": "text/css; charset=utf-8",
}
_ALWAYS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_MOST_SIGN_IN_BYTES = 8192

_NOT_FOUND = Text("There is no such page.", "没有这个页面。")
_SIGN_IN = Text(
    "Sign in, or send the admin token as a bearer token.", "请先登录，或以 Bearer 方式提供管理令牌。"
)
_WRONG_TOKEN = Text("That is not the admin token.", "管理令牌不正确。")
_LOCKED = Text("Too many wrong tokens. Try again in {wait}.", "错误次数过多，请在 {wait}后重试。")
_CROSS_SITE = Text(
    "This request came from another site. Behind a reverse proxy, pass the Host header on.",
    "该请求来自其他网站。如果使用了反向代理，请转发 Host 请求头。",
)
_IN_FILE = Text("The admin token is in {path}", "管理令牌保存在 {path}")
_GIVEN = Text(
    f"The admin token is the one that you set ({TOKEN_VARIABLE}).", f"管理令牌即你设置的 {TOKEN_VARIABLE}。"
)


class SiteRequest(NamedTuple):
    method: str
    path: str  # below the mount, such as "/" or "/api/usage"
    query: Mapping[str, str]
    headers: Mapping[str, str]  # looked up in lower case
    peer: str  # the socket's address
    forwarded_for: Sequence[str] = ()  # each X-Forwarded-For header
    body: bytes = b""


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class AdminSite:
    """Mount it anywhere. Its links are relative, so the page's address must end in a slash."""

    def __init__(self, weir: Weir, token: str | None = None) -> None:
        """Without `token` or BOTWEIR_ADMIN_TOKEN, a token is made once and kept in the data folder."""
        self._weir = weir
        self._api = AdminApi(weir)
        self._sign_in = SignIn(weir.data_dir, weir.problems, token, weir.clock.wall)

    @property
    def token(self) -> str:
        """Opening `<the page>#token=<this>` signs a browser in."""
        return self._sign_in.token

    @property
    def token_hint(self) -> Text:
        """Where the operator finds the token, for the log."""
        path = self._sign_in.token_file
        return _IN_FILE.format(path=path.absolute()) if path else _GIVEN

    def is_admin(self, request: SiteRequest) -> bool:
        """Needs no body. A wrong bearer token counts as a guess, once however often it is asked about."""
        if (token := _bearer_token(request)) is not None:
            return self._sign_in.try_token(self._client(request), token)
        return not _is_cross_site(request) and any(map(self._sign_in.is_session, self._sessions(request)))

    async def handle(self, request: SiteRequest) -> Response:
        name = request.path.removeprefix("/") or "index.html"
        try:
            if name.startswith("api/"):
                if not self.is_admin(request):
                    raise self._turned_away(request, _SIGN_IN, is_guess=_bearer_token(request) is not None)
                route = name.removeprefix("api/")
                return _response(await self._api.handle(request.method, route, request.query, request.body))
            if request.method == "POST" and name in ("sign-in", "sign-out"):
                return self._session(request, opens=name == "sign-in")
            if request.method in ("GET", "HEAD") and name in _FILES:
                return _file_response(name, request.headers)
            raise ApiError(_NOT_FOUND, 404)
        except ApiError as error:
            response = _response(refusal(error, Params(request.query).language))
            if error.status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            elif error.status == 429:
                response.headers["Retry-After"] = str(error.details["retry_after"])
            return response

    def _session(self, request: SiteRequest, *, opens: bool) -> Response:
        if _is_cross_site(request):
            raise ApiError(_CROSS_SITE, 403)
        if opens:
            token = Params.from_body(request.body[:_MOST_SIGN_IN_BYTES]).text("token", required=True)
            if not self._sign_in.try_token(self._client(request), token):
                raise self._turned_away(request, _WRONG_TOKEN, is_guess=True)
        for session in self._sessions(request):
            self._sign_in.end_session(session)
        value, seconds = (self._sign_in.new_session(), SESSION_SECONDS) if opens else ("", 0)
        # With no Path the cookie covers the mount, wherever a host or a proxy has put it.
        cookie = f"{self._sign_in.cookie_name}={value}; Max-Age={seconds}; HttpOnly; SameSite=Strict"
        is_secure = request.headers.get("origin", "").startswith("https:")
        response = _response(json_reply({"signed_in": opens}))
        response.headers["Set-Cookie"] = f"{cookie}; Secure" if is_secure else cookie
        return response

    def _sessions(self, request: SiteRequest) -> list[str]:
        cookies = (cookie.strip().partition("=") for cookie in request.headers.get("cookie", "").split(";"))
        return [value for name, _, value in cookies if name == self._sign_in.cookie_name]

    def _turned_away(self, request: SiteRequest, text: Text, *, is_guess: bool) -> ApiError:
        """A browser that is merely signed out must hear so, even from an address that is locked out."""
        if _is_cross_site(request):
            return ApiError(_CROSS_SITE, 403)
        if is_guess and (wait := self._sign_in.wait(self._client(request))):
            return ApiError(_LOCKED.format(wait=duration(wait)), 429, retry_after=wait)
        return ApiError(text, 401)

    def _client(self, request: SiteRequest) -> str:
        return self._weir.traffic.proxies.client_key(request.peer, request.forwarded_for)


def _bearer_token(request: SiteRequest) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else None


def _is_cross_site(request: SiteRequest) -> bool:
    """SameSite is not enough: another port or a sibling subdomain counts as the same site."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Over plain HTTP, browsers send only Origin.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower()


def _response(reply: Reply) -> Response:
    headers = _ALWAYS | {"Content-Type": reply.content_type, "Cache-Control": "no-store"}
    if reply.filename:
        headers["Content-Disposition"] = f'attachment; filename="{reply.filename}"'
    return Response(reply.status, headers, reply.body)


def _file_response(name: str, asked: Mapping[str, str]) -> Response:
    plain, zipped, tag = _file(name)
    headers = _ALWAYS | {
        "Content-Type": _FILES[name],
        "Cache-Control": "no-cache",
        "ETag": tag,
        "Vary": "Accept-Encoding",
    }
    if asked.get("if-none-match") == tag:
        return Response(304, headers, b"")
    if "gzip" in asked.get("accept-encoding", ""):
        return Response(200, headers | {"Content-Encoding": "gzip"}, zipped)
    return Response(200, headers, plain)


@cache
def _file(name: str) -> tuple[bytes, bytes, str]:
    # A wheel carries the page inside the package; a checkout has it where AstrBot looks for it.
    here = Path(__file__).resolve().parents[1]
    folder = here / "page" if (here / "page").is_dir() else here.parents[2] / "pages" / "dashboard"
    content = (folder / name).read_bytes()
    return content, gzip.compress(content), f'W/"{hashlib.sha256(content).hexdigest()[:16]}"'
