"""A traffic and spend guard for chat bots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .budget.refusal import Refused
    from .caller import Caller
    from .hosts.clients import calls_for, watch_clients
    from .llm.usage import Usage
    from .rate.decorator import RateLimited, rate_limit
    from .rate.limiter import Limiter
    from .weir import Weir

__all__ = [
    "Caller",
    "Limiter",
    "RateLimited",
    "Refused",
    "Usage",
    "Weir",
    "calls_for",
    "rate_limit",
    "watch_clients",
]

# Loaded on first use, so that `from botweir import Limiter` needs only the standard library.
_MODULES = {
    "Caller": ".caller",
    "Limiter": ".rate.limiter",
    "RateLimited": ".rate.decorator",
    "Refused": ".budget.refusal",
    "Usage": ".llm.usage",
    "Weir": ".weir",
    "calls_for": ".hosts.clients",
    "rate_limit": ".rate.decorator",
    "watch_clients": ".hosts.clients",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
