"""What a path at the gateway asks of the proxy."""

import re
from typing import NamedTuple

from ....llm.api import Api
from ....llm.routes import free_api, paid_api

# The SDKs of Gemini, Ollama, DashScope and Azure put these after a bare origin, where others have /v1.
ROOTED = ("v1alpha/", "v1beta/", "v1beta1/", "api/", "openai/")
# Anthropic's SDK adds /v1 to whatever base URL it is given.
_PATH = re.compile(r"(/v1(?:/groups/([^/]+))?(?:/v1)?(?=/|\Z))?/*(.*?)/?", re.DOTALL)
_ANY_API = Api()


class Target(NamedTuple):
    route: str
    group: str  # named in the path
    api: Api  # whose shape an error takes
    is_paid: bool
    is_free: bool
    lacks_version: bool  # the bot's base URL should end in /v1


def target_of(method: str, path: str) -> Target | None:
    """None: the path is not the proxy's. The dashboard has its own routes under /api."""
    version, group, route = _PATH.fullmatch(path).groups("")  # type: ignore[union-attr]
    paid = paid_api(method, route)
    free = None if paid else free_api(method, route)
    is_rooted = route.startswith(ROOTED)
    if not (version or paid or free or (is_rooted and not route.startswith("api/"))):
        return None
    return Target(route, group, paid or free or _ANY_API, bool(paid), bool(free), not (version or is_rooted))
