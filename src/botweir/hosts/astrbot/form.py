"""AstrBot's config for this plugin: the one place where the settings are kept."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...common.text import BotweirError, Text
from ...settings import last_good
from ...settings.model import Settings
from ...settings.parse import dump, parse
from .schema import to_form

_NOT_SAVED = Text("AstrBot could not save the settings: {error}", "AstrBot 无法保存配置：{error}")


class Form:
    def __init__(self, config: Any, data_dir: Path, on_saved: Callable[[], object]) -> None:
        self.config = config
        self._data_dir = data_dir
        self._on_saved = on_saved

    def read(self) -> tuple[Settings, Text | None]:
        """The settings to run with, and the mistake if they are not the form's."""
        # The WebUI cannot save a form in which a hand-edited file has put a number for text.
        self.config.update(to_form(self.config))
        return last_good.recover(self.config, self._data_dir)

    def save(self, changed: Mapping[str, Any], running: Settings) -> None:
        """Other keys stay as they were typed, mistakes included."""
        before = dict(self.config)
        try:
            self.config.save_config(to_form(before | dict(changed)))
        except OSError as error:
            self.config.update(before)
            raise BotweirError(_NOT_SAVED.format(error=error)) from error
        last_good.remember(parse(dump(running) | dict(changed)), self._data_dir)
        # The change may have mended a mistake that kept the rest of the form out of force.
        asyncio.get_running_loop().call_soon(self._on_saved)
