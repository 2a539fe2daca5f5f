"""How botweir reaches into AstrBot.

Its plugin hooks cannot see single model calls, cannot wait before dropping an event, and are absent
during a reload and in profiles that list their plugins. So botweir wraps a few of its functions.
"""

import pkgutil
from typing import Any

from ...common.problems import Problems
from ...common.text import Text
from ..wrapping import Hook as Hook
from ..wrapping import Wrappers

_missing: dict[str, Text] = {}


def internal(path: str, loss: Text) -> Any:
    """Import `module:name` before the plugin opens. None: it is gone, and the admins will hear so."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        _missing[path] = loss
        return None


class Patches(Wrappers):
    def __init__(self, problems: Problems) -> None:
        super().__init__("AstrBot", problems)

    def report_missing_internals(self) -> None:
        for path, loss in _missing.items():
            self.report_missing(path, loss)
