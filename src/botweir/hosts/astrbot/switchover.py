"""At each start: take over from the old plugin, and book what AstrBot spent while botweir was away."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from astrbot.core.utils.astrbot_path import get_astrbot_data_path

from ...common.text import Text
from ...importers.files import OLD_NAMES
from ...importers.startup import Startup
from ...weir import Weir

_LONGEST_WAIT_SECONDS = 10
_WATCH_SECONDS = 2
_PROBLEM = "old-plugin"

_STILL_ENABLED = Text(
    "{name} is still enabled, so both plugins limit the bot and both send notices. Disable it in AstrBot.",
    "{name} 仍处于启用状态，两个插件会同时限流并各自发送提示。请在 AstrBot 中将它停用。",
)


class Switchover:
    def __init__(self, weir: Weir, context: Any) -> None:
        """Make this once the weir is open, and before it meters a call."""
        self._weir = weir
        self._context = context
        self._startup = Startup(weir, Path(get_astrbot_data_path()))
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Returns once the old settings and today's usage are in force; the rest goes on."""
        self._tasks = [asyncio.create_task(self._startup.run()), asyncio.create_task(self._watch())]
        with suppress(TimeoutError):
            await asyncio.wait_for(self._startup.ready.wait(), _LONGEST_WAIT_SECONDS)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _watch(self) -> None:
        """The old plugin may load after us, and be switched on or off at any time."""
        while True:
            stars = self._context.get_all_stars()
            if name := next((star.name for star in stars if star.activated and star.name in OLD_NAMES), None):
                self._weir.problems.report(_PROBLEM, _STILL_ENABLED.format(name=name))
            else:
                self._weir.problems.clear(_PROBLEM)
            await asyncio.sleep(_WATCH_SECONDS)
