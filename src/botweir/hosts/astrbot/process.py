"""What outlives this package's modules, which AstrBot throws away at every reload."""

import sys
from types import ModuleType
from typing import TypeVar, cast

T = TypeVar("T")

_kept = vars(sys.modules.setdefault("_botweir_astrbot", ModuleType("_botweir_astrbot")))


def lasting(name: str, first: T) -> T:
    """`first`, or whatever an earlier load of the plugin gave under this name."""
    return cast(T, _kept.setdefault(name, first))
