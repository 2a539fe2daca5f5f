"""Where calls go, and with whose key."""

import os
from collections.abc import Callable, Container
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import quote, unquote_plus

from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from ....common.problems import Problems
from ....common.text import Text
from ....settings.gateway import LLM_KEY_ENV
from ....settings.model import Settings
from .errors import Rejection
from .paths import ROOTED, Target, path_under, route_under
from .tunnels import system_proxy

_GOOGLE_KEY = "X-Goog-Api-Key"
KEY_HEADERS = ("X-Api-Key", "Api-Key", _GOOGLE_KEY, "Authorization")
GOOGLE_KEY_PARAMETER = "key"
# The SDKs that send these add the version themselves, so their base URLs have none.
_ADDS_VERSION = ("Anthropic-Version", _GOOGLE_KEY)
_NOT_PASSED = frozenset(
    (
        *("host", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
        *("content-length", "content-encoding", "content-type", "accept-encoding"),
        *("cookie", "origin", "referer", "forwarded", "via", "x-real-ip", "cf-connecting-ip"),
    )
)
_NOT_PASSED_PREFIXES = ("x-botweir-", "x-forwarded-", "x-original-", "proxy-")
# A bot may carry a secret in any header, so another vendor gets only these.
_HARMLESS = frozenset(
    ("accept", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta", "x-dashscope-sse")
)
_HARMLESS_PARAMETERS = ("alt", "api-version")

_NO_VARIABLE = Text(
    "The environment variable named in {key} is not set, or does not hold a key.",
    "{key} 指定的环境变量没有设置，或其内容不是密钥。",
)
_NO_DEFAULT = Text(
    "No default upstream is set. Start the gateway with --llm BASE_URL, or call /to/<provider id>.",
    "尚未设置默认服务商。请用 --llm 指定接口地址，或改用 /to/<服务商 ID>。",
)
_NO_ROW = Text(
    "No row of providers has the id that follows /to/. The ids are: {ids}",
    "providers 中没有 /to/ 后面的这个 ID。现有：{ids}",
)


class Upstream(NamedTuple):
    base: URL
    key: str  # held by the gateway; empty if it holds none
    is_addressed: bool  # at the origin that the bot called, the only one that may see the bot's own key
    proxy: str | None
    model: str = ""
    routes: tuple[str, ...] = ()
    free_routes: tuple[str, ...] = ()
    prefix: str | None = None  # the bot's, before each route. None: the route alone says where it is

    def aimed(self, target: Target, headers: Container[str]) -> Self:
        """For one request of the bot's."""
        adds_version = any(map(headers.__contains__, _ADDS_VERSION)) and not target.route.startswith(ROOTED)
        if target.provider is not None or (adds_version and target.prefix):
            return self._replace(prefix=target.prefix)
        return self

    @lru_cache(256)  # noqa: B019 - a few small tuples may outlive their settings
    def url(self, route: str, query: str) -> URL:
        base = self.base
        root = base.raw_path.rstrip("/").removesuffix("/chat/completions")  # some bots ask for all of it
        added = quote((self.prefix or "") + route, safe="/:@")
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=route_under(root, added) if self.prefix is None else path_under(root, added),
            query_string="&".join(filter(None, (base.raw_query_string, query))),
            encoded=True,
        )

    def query(self, request: web.BaseRequest, shows_client_key: Callable[[str], bool]) -> str:
        """What goes on of the bot's query."""

        def passes(pair: str) -> bool:
            name, _, value = pair.partition("=")
            name = unquote_plus(name)
            if shows_client_key(value) or shows_client_key(unquote_plus(value)):
                return False
            if not self.is_addressed:
                return name in _HARMLESS_PARAMETERS
            return not (self.key and name == GOOGLE_KEY_PARAMETER)

        sent = request.rel_url.raw_query_string
        return sent and "&".join(filter(passes, sent.split("&")))

    def headers(
        self,
        request: web.BaseRequest,
        shows_client_key: Callable[[str], bool],
        content_type: str = "application/json",
    ) -> CIMultiDict[str]:
        sent = request.headers
        headers = CIMultiDict(
            (name, value)
            for name, value in sent.items()
            if _passes(name.lower(), self.is_addressed) and not shows_client_key(value)
        )
        if self.key:
            for name in KEY_HEADERS:
                headers.popall(name, None)
            # It goes where the bot's SDK puts a key.
            usual = _GOOGLE_KEY if GOOGLE_KEY_PARAMETER in request.query else "Authorization"
            name = next(filter(sent.__contains__, KEY_HEADERS), usual)
            headers[name] = f"Bearer {self.key}" if name == "Authorization" else self.key
        headers["Content-Type"] = content_type
        return headers

    def without_key(self, error: bytes) -> bytes:
        """Some vendors quote a key that they refuse."""
        return error.replace(self.key.encode(), b"***") if self.key else error


def _passes(name: str, is_addressed: bool) -> bool:
    if is_addressed:
        return name not in _NOT_PASSED and not name.startswith(_NOT_PASSED_PREFIXES)
    return name in _HARMLESS


class Upstreams:
    def __init__(self, settings: Settings, problems: Problems) -> None:
        self._problems = problems
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        problems, gateway = self._problems, settings.gateway
        problems.clear_all("key/", "upstream/")
        key = self._key(gateway.llm_key_env, "gateway.llm_key_env")
        home = URL(gateway.llm)
        self._rows: dict[str, Upstream | Text] = {}  # a text says why the row cannot be used
        for index, row in enumerate(settings.providers):
            setting, base = f"providers[{index}].api_key_env", URL(row.base_url or gateway.llm)
            own_key = self._key(row.api_key_env, setting)
            if not base:
                self._rows[row.id] = _NO_DEFAULT
            elif row.api_key_env and not own_key:
                self._rows[row.id] = _NO_VARIABLE.format(key=setting)
            else:
                held = own_key or (key if home and base.origin() == home.origin() else "")
                proxy = system_proxy(base)
                self._rows[row.id] = Upstream(base, held, True, proxy, row.model, row.routes, row.free_routes)
        usable = [row for row in self._rows.values() if isinstance(row, Upstream)]
        routes = tuple(route for row in usable if row.base == home for route in row.routes)
        free = tuple(route for row in usable if row.base == home for route in row.free_routes)
        self.default = Upstream(home, key, True, system_proxy(home), "", routes, free) if home else None
        self.holds_key = bool(key) or any(row.key for row in usable)

    def addressed(self, provider_id: str | None) -> Upstream:
        """The one that a path names. Raises Rejection."""
        if provider_id is None:
            found = self.default or _NO_DEFAULT
        else:
            found = self._rows.get(provider_id) or _NO_ROW.format(ids=", ".join(self._rows) or "-")
        if isinstance(found, Upstream):
            return found
        raise Rejection(404, "no_upstream", found)

    def fallback(self, name: str) -> Upstream | None:
        """The row with this id, or else this model at the default upstream. None: it cannot be used."""
        row = self._rows.get(name)
        if row is None:
            return self.default._replace(model=name) if self.default and name else None
        return row if isinstance(row, Upstream) and row.model else None

    def fallback_from(self, addressed: Upstream, name: str) -> Upstream | None:
        """The same, for a call that the bot addressed to this upstream."""
        other = self.fallback(name)
        if other is None or other.base.origin() == addressed.base.origin():
            return other
        # The default upstream expects the bot's own key, and this call came with another vendor's.
        lacks_key = not other.key and self.default and other.base.origin() == self.default.base.origin()
        return None if lacks_key else other._replace(is_addressed=False)

    def _key(self, variable: str, setting: str) -> str:
        key = os.environ.get(variable, "").strip()
        if key and key.isascii() and key.isprintable():
            return key
        if key or variable not in ("", LLM_KEY_ENV):
            self._problems.report(f"key/{setting}", _NO_VARIABLE.format(key=setting))
        return ""
