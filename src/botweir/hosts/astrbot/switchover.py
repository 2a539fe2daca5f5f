"""At each start: take over from the old plugin, and book what AstrBot spent while botweir was away."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...common.text import Text
from ...importers.files import OLD_NAMES
from ...importers.startup import Startup
from ...weir import Weir
from .patches import Patches, internal

_LONGEST_WAIT_SECONDS = 10
_WATCH_SECONDS = 2
_PROBLEM = "old-plugin"

_STILL_ENABLED = Text(
    "{name} is still enabled, so both plugins limit the bot and both send notices. Disable it in AstrBot.",
    "{name} 仍处于启用状态，两个插件会同时限流并各自发送提示。请在 AstrBot 中将它停用。",
)
_UNNOTICED = Text("the old plugin is not noticed if it is enabled", "无法察觉旧插件是否仍处于启用状态")
_NO_IMPORT = Text("earlier usage and settings are not imported", "不会导入此前的用量和配置")

_data_path = internal("astrbot.core.utils.astrbot_path:get_astrbot_data_path", _NO_IMPORT)


class Switchover:
    def __init__(self, weir: Weir, context: Any, patches: Patches) -> None:
        self._weir = weir
        self._context = context
        self._patches = patches
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Call this once the weir is open, and before it meters a call.

        It returns once the old settings and today's usage are in force; the rest goes on.
        """
        self._tasks = [asyncio.create_task(self._watch())]
        if _data_path:
            with self._patches.attempt("get_astrbot_data_path", _NO_IMPORT), suppress(TimeoutError):
                startup = Startup(self._weir, Path(_data_path()))
                self._tasks.append(asyncio.create_task(startup.run()))
                await asyncio.wait_for(startup.ready.wait(), _LONGEST_WAIT_SECONDS)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _watch(self) -> None:
        """The old plugin may load after us, and be switched on or off at any time."""
        with self._patches.attempt("Context.get_all_stars", _UNNOTICED):
            while True:
                enabled = {star.name for star in self._context.get_all_stars() if star.activated}
                if name := next((name for name in OLD_NAMES if name in enabled), None):
                    self._weir.problems.report(_PROBLEM, _STILL_ENABLED.format(name=name))
                else:
                    self._weir.problems.clear(_PROBLEM)
                await asyncio.sleep(_WATCH_SECONDS)
