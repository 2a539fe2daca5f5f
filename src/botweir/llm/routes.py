"""Which API a request speaks, by its method and path. No body is read for this.

A route is the end of a path: what a client adds to the vendor's base URL.
"""

import re
from collections.abc import Container
from typing import NamedTuple

from .api import Api
from .apis import APIS

# Feishu's messages are at /im/v1/messages.
_OTHER_SERVICE = re.compile(r"/im/v\d|/(?:web)?hooks?/")
_VERSION = re.compile(r"v\d+(?:alpha|beta)?\d*|beta|openai|anthropic|codex")
_DOTS = re.compile(r"(?:^|/)\.+(?:/|$)")
_LONGEST_PATH = 1000


class Route(NamedTuple):
    api: Api
    route: str


def _by_ending() -> dict[str, list[tuple[Api, re.Pattern[str]]]]:
    table: dict[str, list[tuple[Api, re.Pattern[str]]]] = {}
    # The longer name first, so that chat/completions is not taken for completions.
    for api in sorted(APIS, key=lambda api: -len(api.name)):
        for ending in api.endings or [api.name.rpartition("/")[2]]:
            table.setdefault(ending, []).append((api, re.compile(f"/({api.routes})\\Z")))
    return table


_BY_ENDING = _by_ending()
_FREE = [(api, re.compile(api.free_routes)) for api in APIS if api.free_routes]


def recognize(method: str, path: str, headers: Container[str] = ()) -> Route | None:
    """The paid API behind any request of the process, under any base URL. None for every other request.

    `method` is in capitals. `path` is decoded and has no query. The names of the `headers`, in any case
    or in small letters, only add the calls that an SDK makes under a base URL that looks like no vendor's.
    A few other services do use a vendor's very path. `Api.read` raises BadRequest for their bodies.
    """
    if method != "POST":
        return None
    path = path.rstrip("/")
    candidates = _BY_ENDING.get(path.rpartition("/")[2].rpartition(":")[2])
    if not candidates or len(path) > _LONGEST_PATH:
        return None
    for api, pattern in candidates:
        is_vendor = not api.sdk_header or api.sdk_header in headers or _is_under_vendor(path, api.name)
        if is_vendor and (found := pattern.search(path)):
            return Route(api, found[1])
    return None


def _is_under_vendor(path: str, name: str) -> bool:
    base = path.rpartition(f"/{name}")[0].rstrip("/")
    above, _, last = base.rpartition("/")
    is_api = _VERSION.fullmatch(last) or above.endswith("/deployments")
    return bool(is_api) and not _OTHER_SERVICE.search(base)


def paid_api(method: str, route: str) -> Api | None:
    """For a request that is known to be for a vendor, and whose base URL is known."""
    if method != "POST" or len(route) > _LONGEST_PATH or _DOTS.search(route):
        return None
    candidates = _BY_ENDING.get(route.rpartition("/")[2].rpartition(":")[2], ())
    return next((api for api, pattern in candidates if pattern.match(f"/{route}")), None)


def free_api(method: str, route: str) -> Api | None:
    """The same for a route that spends nothing."""
    if len(route) > _LONGEST_PATH or _DOTS.search(route):
        return None
    return next((api for api, pattern in _FREE if pattern.fullmatch(f"{method} {route}")), None)
