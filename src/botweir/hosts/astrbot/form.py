"""AstrBot's config for this plugin: the one place where the settings are kept."""

import asyncio
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...common.problems import Problems
from ...common.text import BotweirError, Text
from ...settings.last_good import LastGood, lay_over, without_mistakes
from ...settings.model import Settings
from ...settings.parse import dump, parse
from .config_file import LAST_GOOD
from .schema import to_form

_NOT_SAVED = Text("AstrBot could not save the settings: {error}", "AstrBot 无法保存配置：{error}")
_NOT_JSON = Text("This is not JSON.", "不是有效的 JSON。")


class Form:
    def __init__(self, config: Any, data_dir: Path, on_saved: Callable[[], object]) -> None:
        self.config = config
        self._good = LastGood(data_dir / LAST_GOOD)
        self._on_saved = on_saved

    def start(self) -> Settings:
        """The settings to run with. It never raises, since AstrBot would run on with no limits."""
        # The WebUI cannot save a form in which a hand-edited file has put a number for text.
        self.config.update(to_form(self.config))
        try:
            return self._good.choose(_content(self.config), _read)
        except BotweirError:
            return without_mistakes(self.config)

    def follow(self, apply: Callable[[Settings], None], problems: Problems) -> None:
        """Apply the form as it now stands, or report its mistake."""
        apply(self.start())
        with self._good.reporting(problems):
            parse(self.config)
            self._good.keep(self._good.content)

    def save(self, changed: Mapping[str, Any], running: Settings) -> None:
        """All else stays as it was typed, mistakes included."""
        self.write(lay_over(self.config, running, changed))
        self._good.keep(_content(dump(running) | dict(changed)))

    def write(self, values: Mapping[str, Any]) -> None:
        before = dict(self.config)
        try:
            self.config.save_config(to_form(values))
        except OSError as error:
            self.config.update(before)
            raise BotweirError(_NOT_SAVED.format(error=error)) from error
        # The change may have mended a mistake that kept the rest of the form out of force.
        asyncio.get_running_loop().call_soon(self._on_saved)


def _content(values: Mapping[str, Any]) -> bytes:
    return json.dumps(values).encode()


def _read(content: bytes) -> Settings:
    try:
        return parse(json.loads(content))
    except ValueError:  # only a damaged copy
        raise BotweirError(_NOT_JSON) from None
