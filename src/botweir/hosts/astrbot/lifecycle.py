"""Starting and stopping, across AstrBot's reloads.

AstrBot reloads a plugin whenever its form is saved. The running Plugin stays in force through that, with
its calls in flight, its queues and its buckets, and only takes the new settings. It is replaced when the
code or the store has changed, and stopped when botweir is disabled or AstrBot ends.
"""

import asyncio
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...common.text import Text
from ...rate.decorator import set_host_check
from .patches import Hook
from .process import lasting

if TYPE_CHECKING:
    from .plugin import Plugin

_PACKAGE = __name__.rsplit(".", 3)[0]
_MANAGER = "astrbot.core.star.star_manager:PluginManager"
# If botweir does not come back by then, it must not run on where nobody can switch it off.
_RELOAD_SECONDS = 120
_STOP_SECONDS = 2
_DRAIN_SECONDS = 180

_LINGERS = Text(
    "its limits last for two minutes after botweir is disabled", "停用 botweir 后，各项限制还会持续两分钟"
)


@dataclass
class _State:
    """An update takes this over from the release before it, so its fields keep their names."""

    guard: "Plugin | None" = None
    code: Mapping[str, int] = field(default_factory=dict)
    modules: Mapping[str, ModuleType] = field(default_factory=dict)
    give_up: asyncio.TimerHandle | None = None
    closing: asyncio.Task[None] | None = None


_state = lasting("state", _State())
# AstrBot does not say why it ends a plugin. This is set while it disables or uninstalls one.
_is_removing = lasting("is_removing", ContextVar("botweir_is_removing", default=False))


async def start(context: Any, config: Any) -> "Plugin":
    if _state.give_up:
        _state.give_up.cancel()
    code = {str(path): path.stat().st_mtime_ns for path in Path(__file__).parents[2].rglob("*.py")}
    if _state.guard and _state.code == code:
        # What it imports later must be the classes that it already knows.
        sys.modules.update(_state.modules)
        if _state.guard.adopt(config):
            return _state.guard

    from .plugin import Plugin  # slow, and a plain reload has no need of it

    plugin = Plugin(context, config)
    _retire()
    _state.guard, _state.code = plugin, code
    for name in ("turn_off_plugin", "uninstall_plugin"):
        plugin.patches.wrap(_MANAGER, name, _remove, _LINGERS)
    plugin.at_shutdown(partial(_end, drain=0))
    try:
        await plugin.open(after=_state.closing)
    except BaseException:
        _retire()
        raise
    return plugin


async def stop() -> None:
    if _is_removing.get():
        await _end()
    else:
        _state.modules = {name: module for name, module in sys.modules.items() if name.startswith(_PACKAGE)}
        if _state.give_up:
            _state.give_up.cancel()
        _state.give_up = asyncio.get_running_loop().call_later(_RELOAD_SECONDS, _retire)


async def _end(drain: float = _DRAIN_SECONDS) -> None:
    _retire(drain)
    if _state.closing:
        await asyncio.wait([_state.closing], timeout=_STOP_SECONDS)


def _retire(drain: float = _DRAIN_SECONDS) -> None:
    if _state.guard:
        _state.closing, _state.guard = _state.guard.close(drain), None
    set_host_check(_let_run)


async def _remove(original: Hook, *args: Any, **kwargs: Any) -> Any:
    token = _is_removing.set(True)
    try:
        return await original(*args, **kwargs)
    finally:
        _is_removing.reset(token)


async def _let_run(*_: object) -> bool:
    return True


# AstrBot imports a disabled plugin too. Other plugins' decorated commands then run without a limit.
if _state.guard is None:
    set_host_check(_let_run)
