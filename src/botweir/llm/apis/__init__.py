"""One file for each vendor API. Each sets `API` to an `Api`, and is found by being here."""

import pkgutil
import re
from importlib import import_module

from ..api import Api

APIS: tuple[Api, ...] = tuple(
    import_module(f"{__name__}.{module.name}").API for module in pkgutil.iter_modules(__path__)
)

_ROUTES = re.compile("|".join(f"(?P<_{index}>{api.routes})" for index, api in enumerate(APIS)), re.ASCII)
_FREE_ROUTES = re.compile("|".join(filter(None, (api.free_routes for api in APIS))), re.ASCII)


def api_of(route: str) -> Api | None:
    """The API that a POST to this route speaks. A route is the path after the base URL."""
    found = _ROUTES.fullmatch(route)
    return APIS[int(found.lastgroup[1:])] if found and found.lastgroup else None


def is_free(method: str, route: str) -> bool:
    return bool(_FREE_ROUTES.fullmatch(f"{method} {route}"))
