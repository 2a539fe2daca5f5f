"""What a path at the gateway asks of the proxy, and which path that is at the vendor."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from ....llm.api import Api
from ....llm.routes import free_api, paid_api

# The SDKs of Gemini, Ollama, DashScope and Azure put these after a bare origin, where others have /v1.
ROOTED = ("v1alpha/", "v1beta/", "v1beta1/", "api/", "openai/")

# Anthropic's SDK adds /v1 to whatever base URL it is given.
_PATH = re.compile(r"(/v1(?=/|\Z))?(?:/groups/([^/]+))?(/v1(?=/|\Z))?/*(.*?)/?", re.DOTALL)
_LONGEST_PATH = 1000
_DEEPEST_PREFIX = 8
# A vendor's server might read one of these as another path than the one that was judged.
_ODD = re.compile(r"[%\\;?#\x00-\x1f\x7f\ud800-\udfff\ufffd]|(^|/)[.\s]+(/|\Z)")
_VERSION = re.compile(r"v\d\w*/")
_ENDS_IN_VERSION = re.compile(r"/v\d\w*(/openai)?\Z")
_BEFORE_A_FREE_ROUTE = re.compile(r"\A\Z|(^|/)(v\d\w*|beta|api|openai|anthropic)/\Z")
# Under /api these are the vendors', and the rest is the dashboard's.
_VENDORS_ROOT = re.compile(r"v1(alpha|beta1?)/|openai/|api/(v\d|(pull|push|create|copy|delete|blobs)\b)")
# What a base URL for OpenAI's API has, and a vendor's own API has not.
_COMPATIBLE = re.compile(r"(/compatible-(mode|api)|/api|/openai)?(/v\d\w*)?(/openai)?\Z")
# As with Anthropic's and Google's SDKs, a base URL may leave out the version of these.
_SDK_ADDS_VERSION = re.compile(r"messages|projects/|publishers/|models/.+:(\w+(Contents?|Tokens)|predict)\Z")
_ANY_API = Api()


class Target(NamedTuple):
    provider: str | None  # None: the default upstream
    group: str  # named in the path
    prefix: str  # what the bot put before the route, such as `api/paas/v4/`
    route: str  # empty if the path is odd
    api: Api = _ANY_API  # whose shape an error takes
    is_paid: bool = False
    is_free: bool = False
    lacks_version: bool = False  # the bot's base URL should end in /v1

    def listed_in(self, method: str, patterns: tuple[str, ...]) -> str:
        """The path of the first of a provider's patterns that this request fits. Empty: none does."""
        path = (self.prefix + self.route).removeprefix("v1/")
        for pattern in patterns if self.route else ():
            wanted, _, listed = pattern.rpartition(" ")
            if wanted in ("", method) and fnmatchcase(path, listed.removeprefix("v1/").replace("[", "[[]")):
                return listed
        return ""


@lru_cache(256)
def target_of(method: str, raw_path: str, is_keyed: bool) -> Target | None:
    """None: the path is not the proxy's. After a client key, every path that gets here is."""
    provider = None
    if raw_path.startswith("/to/"):
        name, slash, rest = raw_path.removeprefix("/to/").partition("/")
        provider, raw_path = unquote(name), slash + rest
    path = re.sub("//+", "/", unquote(raw_path))
    first, group, second, route = _PATH.fullmatch(path).groups("")  # type: ignore[union-attr]
    has_version = bool(first or second)
    is_named = has_version or is_keyed or provider is not None
    if len(route) > _LONGEST_PATH or _ODD.search(route):
        return Target(provider, group, "", "") if is_named or _VENDORS_ROOT.match(route) else None
    # A base URL that ends in /v1 also serves the SDKs that add a root of their own.
    is_rooted = route.startswith(ROOTED) and (provider is None or group or _VERSION.match(route))
    version = "v1/" if has_version and not is_rooted else ""
    parts = route.split("/")
    for depth in range(1 if provider is None else min(len(parts), _DEEPEST_PREFIX)):
        prefix, end = "".join(f"{part}/" for part in parts[:depth]), "/".join(parts[depth:])
        paid = paid_api(method, end)
        if api := paid or (free_api(method, end) if _BEFORE_A_FREE_ROUTE.search(prefix) else None):
            lacks_version = not (is_named or is_rooted)
            return Target(provider, group, version + prefix, end, api, bool(paid), not paid, lacks_version)
    return Target(provider, group, version, route) if is_named or _VENDORS_ROOT.match(route) else None


def route_under(base: str, route: str) -> str:
    """Where a route is, at a vendor whose base URL has the path `base`."""
    if route.startswith(ROOTED):
        base = _COMPATIBLE.sub("", base, count=1)
    elif not base or base.endswith("/anthropic") or _SDK_ADDS_VERSION.match(route):
        base = base.removesuffix("/openai")
        base += "" if base.rpartition("/")[2].startswith("v1") else "/v1"
    return f"{base}/{route}"


def path_under(base: str, added: str) -> str:
    """`base` and then what the bot added, except that what both have is there once."""
    if f"/{added}".startswith(f"{base}/"):
        return f"/{added}"
    if not (version := _ENDS_IN_VERSION.search(base)):
        return f"{base}/{added}"
    if _VERSION.match(added) and not added.startswith("v1/"):
        return f"{base[: version.start()]}/{added}"
    return route_under(base, added.removeprefix("v1/"))
