"""Puts the hooks into the HTTP clients, and takes them out again."""

import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, Self

from ...common.problems import log
from ...common.text import Text
from ...weir import Weir
from . import threads
from .interceptor import Interceptor
from .payers import Whom
from .wire import Hook

# Each library, and the file here that knows it.
_LIBRARIES = {
    "httpx": "for_httpx",
    "httpx2": "for_httpx",
    "aiohttp": "for_aiohttp",
    "requests": "for_requests",
}

_NO_WRAPT = Text(
    "Calls that plugins make with their own HTTP clients are neither metered nor limited, since the "
    "package wrapt is missing. Run: pip install -U wrapt",
    "缺少 wrapt 包，插件用自己的 HTTP 客户端发起的调用既不会被计量，也不受限制。请运行：pip install -U wrapt",
)
_MISFIT = Text(
    "botweir does not fit this version of {library}, so calls made with it are neither metered nor limited. "
    "Update both.",
    "botweir 与当前版本的 {library} 不兼容，通过它发起的调用既不会被计量，也不受限制。请将两者都更新。",
)


def watch_clients(weir: Weir, whom: Whom | None = None) -> "Watch":
    """Meter every paid call that this process makes with httpx, httpx2, aiohttp or requests.

    Call it on the weir's event loop. It lasts until the weir or the watch is closed.
    """
    return Watch(weir, whom)


class Watch:
    def __init__(self, weir: Weir, whom: Whom | None) -> None:
        self._weir = weir
        self._interceptor = Interceptor(weir, whom)
        self._hooks: _Hooks | None = None
        weir.on_configured.append(self._follow_settings)
        weir.on_closed.append(self.close)
        self._follow_settings()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        """Calls in flight are still booked."""
        with suppress(ValueError):
            self._weir.on_configured.remove(self._follow_settings)
            self._weir.on_closed.remove(self.close)
        self._unhook()

    def _follow_settings(self) -> None:
        if not self._weir.settings.watch_clients:
            self._unhook()
        elif self._hooks is None:
            try:
                self._hooks = _Hooks(self._interceptor)
            except ImportError:
                self._weir.problems.report("clients/wrapt", _NO_WRAPT, urgent=True)

    def _unhook(self) -> None:
        if self._hooks:
            self._hooks.undo()
        self._hooks = None
        self._weir.problems.clear_all("clients/")


class _Hooks:
    def __init__(self, interceptor: Interceptor) -> None:
        import wrapt

        self._interceptor = interceptor
        self._wrapped: list[tuple[ModuleType, str, Any]] = []
        self._is_live = True
        self._wrap(import_module("threading"), "Thread.start", threads.start)
        self._wrap(import_module("concurrent.futures.thread"), "ThreadPoolExecutor.submit", threads.submit)
        for library in _LIBRARIES:
            if sys.modules.get(library, True):  # None there forbids the import
                wrapt.register_post_import_hook(_weakly(self._hook), library)

    def undo(self) -> None:
        import wrapt

        self._is_live = False
        while self._wrapped:
            module, path, wrapper = self._wrapped.pop()
            original = wrapper.__wrapped__
            owner, name, outermost = wrapt.resolve_path(module, path)
            if outermost is wrapper:
                wrapt.apply_patch(owner, name, original)
            else:
                # Another tool has wrapped ours. Where it cannot be taken out, it passes everything through.
                with suppress(Exception):
                    wrapt.unwrap_object(module, path, wrapper)

    def _hook(self, module: ModuleType) -> None:
        """Runs within the library's own import, if that comes later. So it must not fail."""
        library, problems = module.__name__, self._interceptor.weir.problems
        try:
            if self._is_live:
                ours = import_module(f"{__package__}.{_LIBRARIES[library]}")
                for path, hook in ours.hooks(module, self._interceptor).items():
                    self._wrap(module, path, hook)
        except Exception:
            log.exception("botweir cannot watch %s", library)
            problems.report(f"clients/{library}", _MISFIT.format(library=library), urgent=True)

    def _wrap(self, module: ModuleType, path: str, hook: Hook) -> None:
        import wrapt

        def call(original: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if not self._is_live:
                return original(*args, **kwargs)
            if instance is None:  # another tool's wrapper calls it as a plain function
                return hook(partial(original, args[0]), args[0], args[1:], kwargs)
            return hook(original, instance, args, kwargs)

        wrapper = wrapt.wrap_object(module, path, wrapt.FunctionWrapper, (call,))
        self._wrapped.append((module, path, wrapper))


def _weakly(method: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    """A hook on an import cannot be withdrawn, and must not keep a closed weir alive."""
    reference = weakref.WeakMethod(method)
    return lambda module: alive(module) if (alive := reference()) else None
