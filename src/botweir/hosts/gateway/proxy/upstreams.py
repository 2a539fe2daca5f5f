"""Where calls go, and with whose key."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote_plus
from urllib.request import getproxies, proxy_bypass

from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from ....common.problems import Problems
from ....common.text import Text
from ....settings.gateway import LLM_KEY_ENV
from ....settings.model import Settings
from ..peers import is_loopback
from .paths import ROOTED

_GOOGLE_KEY = "X-Goog-Api-Key"
KEY_HEADERS = ("X-Api-Key", "Api-Key", _GOOGLE_KEY, "Authorization")
GOOGLE_KEY_PARAMETER = "key"
# What a base URL for OpenAI's API has, and a vendor's own API has not.
_COMPATIBLE = re.compile(r"(/compatible-(mode|api)|/api|/openai)?(/v\d\w*)?(/openai)?\Z")
# As with Anthropic's and Google's SDKs, a base URL may leave out the version of these.
_SDK_ADDS_VERSION = re.compile(r"messages|projects/|publishers/|models/.+:(\w+(Contents?|Tokens)|predict)\Z")
_NOT_PASSED = frozenset(
    (
        *("host", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
        *("content-length", "content-encoding", "content-type", "accept-encoding"),
        *("cookie", "origin", "referer", "forwarded", "via", "x-real-ip", "cf-connecting-ip"),
    )
)
_NOT_PASSED_PREFIXES = ("x-botweir-", "x-forwarded-", "proxy-")
# A bot may carry a secret in any header, so another vendor gets only these.
_HARMLESS = frozenset(
    ("accept", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta", "x-dashscope-sse")
)
_HARMLESS_PARAMETERS = ("alt", "api-version")

_NO_VARIABLE = Text(
    "The environment variable named in {key} is not set, or does not hold a key.",
    "{key} 指定的环境变量没有设置，或其内容不是密钥。",
)


class Upstream(NamedTuple):
    base: URL
    key: str  # held by the gateway; empty if it holds none
    is_home: bool  # at the origin of `--llm`, the only one that may see the bot's own key
    proxy: URL | None
    model: str = ""

    @lru_cache(256)  # noqa: B019 - a few small tuples may outlive their settings
    def url(self, route: str, query: str) -> URL:
        base = self.base
        query = "&".join(filter(None, (base.raw_query_string, query)))
        path = base.raw_path.rstrip("/").removesuffix("/chat/completions")  # some bots ask for all of it
        if route.startswith(ROOTED):
            path = _COMPATIBLE.sub("", path, count=1)
        elif not path or _SDK_ADDS_VERSION.match(route):
            path = path.removesuffix("/openai")
            path += "" if path.rpartition("/")[2].startswith("v1") else "/v1"
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=f"{path}/{quote(route, safe='/:@')}",
            query_string=query,
            encoded=True,
        )

    def query(self, request: web.BaseRequest, is_client_key: Callable[[str], bool]) -> str:
        """What goes on of the bot's query."""

        def passes(pair: str) -> bool:
            name, _, value = map(unquote_plus, pair.partition("="))
            if not self.is_home:
                return name in _HARMLESS_PARAMETERS
            return name != GOOGLE_KEY_PARAMETER or not (self.key or is_client_key(value))

        sent = request.rel_url.raw_query_string
        return sent and "&".join(filter(passes, sent.split("&")))

    def headers(
        self,
        request: web.BaseRequest,
        is_client_key: Callable[[str], bool],
        content_type: str = "application/json",
    ) -> CIMultiDict[str]:
        sent = request.headers
        headers = CIMultiDict(
            [(name, value) for name, value in sent.items() if _passes(name.lower(), self.is_home)]
        )
        for name in KEY_HEADERS:
            if name in headers and (self.key or any(map(is_client_key, headers.getall(name)))):
                del headers[name]
        if self.key:
            # It goes where the bot's SDK puts a key.
            usual = _GOOGLE_KEY if GOOGLE_KEY_PARAMETER in request.query else "Authorization"
            name = next(filter(sent.__contains__, KEY_HEADERS), usual)
            headers[name] = f"Bearer {self.key}" if name == "Authorization" else self.key
        headers["Content-Type"] = content_type
        return headers

    def without_key(self, error: bytes) -> bytes:
        """Some vendors quote a key that they refuse."""
        return error.replace(self.key.encode(), b"***") if self.key else error


def _passes(name: str, is_home: bool) -> bool:
    return (
        name not in _NOT_PASSED and not name.startswith(_NOT_PASSED_PREFIXES)
        if is_home
        else name in _HARMLESS
    )


def _proxy(address: str) -> URL | None:
    """The system's HTTP proxy for this address. aiohttp would look it up in a thread, for every call."""
    url = URL(address)
    proxy = getproxies().get(url.scheme)
    if not proxy or is_loopback(url.host or "") or proxy_bypass(url.host or ""):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


class Upstreams:
    def __init__(self, settings: Settings, problems: Problems) -> None:
        self._problems = problems
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        problems = self._problems
        for key in [key for key in problems.current if key.startswith(("key/", "upstream/"))]:
            problems.clear(key)
        gateway = settings.gateway
        key = self._key(gateway.llm_key_env, "gateway.llm_key_env")
        self.default = Upstream(URL(gateway.llm), key, True, _proxy(gateway.llm)) if gateway.llm else None
        self.holds_default_key = bool(key)
        self._providers: dict[str, Upstream] = {}
        for index, row in enumerate(settings.providers):
            own_key = self._key(row.api_key_env, f"providers[{index}].api_key_env")
            if not (address := row.base_url or gateway.llm) or (row.api_key_env and not own_key):
                continue
            base = URL(address)
            is_home = self.default is not None and base.origin() == self.default.base.origin()
            self._providers[row.id] = Upstream(
                base, own_key or (key if is_home else ""), is_home, _proxy(address), row.model
            )
        self.holds_key = bool(key) or any(upstream.key for upstream in self._providers.values())

    def provider(self, provider_id: str) -> Upstream | None:
        """None if it has no row, or its key is missing."""
        return self._providers.get(provider_id)

    def _key(self, variable: str, setting: str) -> str:
        key = os.environ.get(variable, "").strip()
        if key and key.isascii() and key.isprintable():
            return key
        if key or variable not in ("", LLM_KEY_ENV):
            self._problems.report(f"key/{setting}", _NO_VARIABLE.format(key=setting))
        return ""
