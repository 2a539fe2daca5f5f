"""Reversible hooks into AstrBot.

Its plugin hooks cannot see single model calls, cannot wait before dropping an event, and are absent
during a reload and in profiles that list their plugins. So botweir wraps a few of its functions.
"""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from ...common.problems import Problems
from ...common.text import Text

# Called with the original function, then that function's own arguments.
Hook = Callable[..., Any]

_GONE = Text(
    "This AstrBot has no {name}, so {loss}. Update botweir, or go back to an AstrBot that it supports.",
    "当前 AstrBot 中找不到 {name}，因此{loss}。请更新 botweir，或换回受支持的 AstrBot 版本。",
)


class Patches:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._undoings: list[Callable[[], None]] = []
        self.is_live = True

    def wrap(self, owner: str | type, name: str, hook: Hook, loss: Text) -> None:
        """Wrap a function of a class or module. If it is gone, tell the operator of the `loss`."""
        if not self.is_live:
            return  # asked by a hook that was still running when the rest were undone
        try:
            target = pkgutil.resolve_name(owner) if isinstance(owner, str) else owner
            original = getattr(target, name)
        except (ImportError, AttributeError):
            path = f"{getattr(owner, '__name__', owner)}.{name}"
            self._problems.report(f"astrbot:{path}", _GONE.format(name=path, loss=loss))
            return
        inherited = name not in vars(target)
        wrapper = self._wrapper(original, hook)
        setattr(target, name, wrapper)

        def undo() -> None:
            if vars(target).get(name) is not wrapper:
                return  # another plugin has wrapped ours, which now passes everything through
            if inherited:
                delattr(target, name)
            else:
                setattr(target, name, original)

        self._undoings.append(undo)

    def undo(self) -> None:
        self.is_live = False
        while self._undoings:
            self._undoings.pop()()

    def _wrapper(self, original: Callable[..., Any], hook: Hook) -> Callable[..., Any]:
        # Not async: a call made just before an update and begun just after would pass both guards by.
        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            return hook(original, *args, **kwargs) if self.is_live else original(*args, **kwargs)

        if sys.version_info >= (3, 12) and inspect.iscoroutinefunction(original):  # AstrBot needs 3.12
            inspect.markcoroutinefunction(call)
        return call
