"""Starting and stopping, across AstrBot's reloads.

AstrBot reloads a plugin whenever its form is saved. The guard stays in force through that, with its
calls in flight, its queues and its buckets, and only takes the new settings. It is replaced when the
code or the store has changed, and stopped when the plugin is disabled or AstrBot ends.
"""

import asyncio
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...rate.decorator import set_guard
from .process import lasting

if TYPE_CHECKING:
    from .guard import Guard

_PACKAGE = __name__.rsplit(".", 3)[0]
_MANAGER = "astrbot.core.star.star_manager"
_CORE = "astrbot.core.core_lifecycle"
_RELOADS = ("reload", "_install_plugin_from_directory")
# If the plugin does not come back by then, its guard must not run on where nobody can switch it off.
_RELOAD_SECONDS = 120
_STOP_SECONDS = 2
_DRAIN_SECONDS = 180


@dataclass
class _State:
    guard: "Guard | None" = None
    code: Mapping[str, int] = field(default_factory=dict)
    modules: Mapping[str, ModuleType] = field(default_factory=dict)
    give_up: asyncio.TimerHandle | None = None
    closing: asyncio.Task[None] | None = None


_state = lasting("state", _State())


async def start(context: Any, config: Any) -> "Guard":
    if _state.give_up:
        _state.give_up.cancel()
    code = {str(path): path.stat().st_mtime_ns for path in Path(__file__).parents[2].rglob("*.py")}
    if _state.guard and _state.code == code:
        # What the guard imports later must be the classes that it already knows.
        sys.modules.update(_state.modules)
        if _state.guard.adopt(config):
            return _state.guard

    from .guard import Guard  # slow, and a plain reload has no need of it

    guard = Guard(context, config)
    _retire()
    _state.guard, _state.code = guard, code
    try:
        await guard.open(after=_state.closing)
    except BaseException:
        _retire()
        raise
    return guard


async def stop() -> None:
    if _is_asked_by(_MANAGER, _RELOADS):
        _state.modules = {name: module for name, module in sys.modules.items() if name.startswith(_PACKAGE)}
        _state.give_up = asyncio.get_running_loop().call_later(_RELOAD_SECONDS, _retire)
    elif _state.guard and _is_asked_by(_CORE, ("stop",)):
        await _state.guard.stay_through_shutdown(then=partial(_end, drain=0))
    else:
        await _end()


def is_refusal(error: Exception) -> bool:
    """By name, since a call that waited through an update is refused with the earlier code's class."""
    return type(error).__name__ == "Refused" and type(error).__module__.startswith(_PACKAGE)


async def _end(drain: float = _DRAIN_SECONDS) -> None:
    _retire(drain)
    if _state.closing:
        await asyncio.wait([_state.closing], timeout=_STOP_SECONDS)


def _retire(drain: float = _DRAIN_SECONDS) -> None:
    if _state.guard:
        _state.closing, _state.guard = _state.guard.close(drain), None
    set_guard(_let_run)


def _is_asked_by(module: str, functions: tuple[str, ...]) -> bool:
    """AstrBot does not say why it ends a plugin, but its frames are on the stack."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(f.f_code.co_name in functions and f.f_globals["__name__"] == module for f in frames)


async def _let_run(*_: object) -> bool:
    return True


# AstrBot imports a disabled plugin too. Other plugins' decorated commands then run without a limit.
if _state.guard is None:
    set_guard(_let_run)
