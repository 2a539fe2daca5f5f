"""Settings that change while the weir runs: each change is kept by the host, applied, and shared."""

import asyncio
from collections.abc import Callable
from typing import Any

from ..common.text import BotweirError, Text
from ..settings.model import Settings
from ..settings.parse import dump, parse
from . import shared_settings
from .core import Core

_NOT_TAKEN = Text(
    "Settings from another node could not be applied: {error}", "无法应用来自其他节点的配置：{error}"
)


class SettingsChanges:
    def __init__(self, core: Core, apply: Callable[[Settings], None]) -> None:
        self._core = core
        self._apply = apply
        self._shared = shared_settings.SharedSettings(core.store)
        self._saving = asyncio.Lock()

    async def make(self, edit: Callable[[dict[str, Any]], None]) -> None:
        async with self._saving:
            before, after = await self._change(edit)
            if self._core.store.shared:
                await self._shared.publish(before, after)

    async def _change(self, edit: Callable[[dict[str, Any]], None]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the values before and after."""
        before, values = dump(self._core.settings), dump(self._core.settings)
        edit(values)
        settings = parse(values)
        after = dump(settings)
        if changed := {key: value for key, value in after.items() if value != before[key]}:
            await self._core.host.save_settings(changed)
            self._apply(settings)
        return before, after

    async def take_shared(self) -> None:
        async with self._saving:
            news = await self._shared.news()
            try:
                if news:
                    await self._change(lambda values: shared_settings.apply(news, values))
                    self._shared.taken(news)
            except BotweirError as error:
                self._core.problems.report("shared-settings", _NOT_TAKEN.format(error=error.text))
            else:
                self._core.problems.clear("shared-settings")
