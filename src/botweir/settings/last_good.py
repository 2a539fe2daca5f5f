"""For hosts that restart us on every save: a mistake keeps the last good settings in force."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.atomic import replace_file
from ..common.problems import log
from ..common.text import Text
from . import parse
from .model import Settings

_FILE = "last-good-settings.json"
_KEPT = Text(
    "The settings have a mistake, so the last good ones stay in force. {error}",
    "配置有误，继续沿用上一份正确的配置。{error}",
)
_DEFAULTS = Text(
    "The settings have a mistake, so these keys have their defaults. {error}",
    "配置有误，以下配置项暂用默认值。{error}",
)
_NOT_KEPT = Text("Could not keep a copy of the settings: {error}", "无法保存配置副本：{error}")


def recover(raw: Mapping[str, Any], data_dir: Path) -> tuple[Settings, Text | None]:
    """The settings to run with, and what to tell the operator if they are not `raw`."""
    try:
        settings = parse.parse(raw)
    except parse.SettingsError as error:
        try:
            kept = parse.parse(json.loads((data_dir / _FILE).read_bytes()))
        except (OSError, ValueError, parse.SettingsError):
            return _without_mistakes(raw), _DEFAULTS.format(error=error.text)
        return kept, _KEPT.format(error=error.text)
    remember(settings, data_dir)
    return settings, None


def remember(settings: Settings, data_dir: Path) -> None:
    try:
        # Private, since `store` may hold a password.
        replace_file(data_dir / _FILE, json.dumps(parse.dump(settings)).encode(), private=True)
    except OSError as error:
        log.warning("%s", _NOT_KEPT.format(error=error))


def _without_mistakes(raw: Mapping[str, Any]) -> Settings:
    values = copy.deepcopy(dict(raw))
    while True:
        try:
            return parse.parse(values)
        except parse.SettingsError as error:
            _remove(values, error.mistakes[0].path)


def _remove(values: Any, path: parse.Path) -> None:
    """Remove the value at `path` or, where there is none, whatever should have held it."""
    inner = values[path[0]]
    holds_next = len(path) > 1 and (
        path[1] in inner if isinstance(inner, dict) else isinstance(inner, list) and len(path) > 2
    )
    if holds_next:
        _remove(inner, path[1:])
    elif len(path) > 1 and isinstance(inner, list) and isinstance(path[1], int) and path[1] < len(inner):
        del inner[path[1]]
    else:
        del values[path[0]]
