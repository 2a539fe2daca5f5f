"""What the settings file and a host's form share: a mistake changes nothing, and costs nothing typed."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..common.atomic import replace_file
from ..common.problems import Problems, log
from ..common.text import BotweirError, Text
from . import parse
from .model import Settings

PROBLEM = "settings"

_KEPT = Text(
    "The settings have a mistake, so the last good ones stay in force. {error}",
    "配置有误，继续沿用上一份正确的配置。{error}",
)
_DEFAULTS = Text(
    "The settings have a mistake, so these keys have their defaults. {error}",
    "配置有误，以下配置项暂用默认值。{error}",
)
_NOT_KEPT = Text("Could not keep a copy of the settings: {error}", "无法保存配置副本：{error}")
_WOULD_LOSE = Text(
    "Nothing was saved. The bot's own settings have entries in {key} that are not in force yet, and this "
    "change would delete them. Mend any mistake there, then try again.",
    "未保存。机器人自身的配置中，{key} 有尚未生效的内容，这次修改会把它们删掉。请先在那里修正错误，再重试。",
)


class LastGood:
    """The latest content that had no mistake. A copy in the data folder carries it over a restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.content = b""
        with suppress(OSError):
            self.content = path.read_bytes()
        self._on_disk = self.content

    def choose(self, content: bytes, read: Callable[[bytes], Settings]) -> Settings:
        """The settings to start with. Raises the mistake in `content` if there are no good ones."""
        try:
            settings = read(content)
        except BotweirError:
            if self.content:
                with suppress(BotweirError):
                    return read(self.content)
                self.content = b""
            raise
        self.content = content
        return settings

    def keep(self, content: bytes) -> None:
        self.content = content
        try:
            if content != self._on_disk:
                replace_file(self._path, content, private=True, sync=True)  # `store` may hold a password
                self._on_disk = content
        except OSError as error:
            log.warning("%s", _NOT_KEPT.format(error=error))

    @contextmanager
    def reporting(self, problems: Problems) -> Iterator[None]:
        """Around reading and applying settings. The admins hear of a mistake, which shows until mended."""
        try:
            yield
        except BotweirError as error:
            text = _KEPT if self.content else _DEFAULTS
            problems.report(PROBLEM, text.format(error=error.text), urgent=True)
        else:
            problems.clear(PROBLEM)


def lay_over(typed: Mapping[str, Any], in_force: Settings, changed: Mapping[str, Any]) -> dict[str, Any]:
    """`typed` with changes that were made to `in_force`. Raises BotweirError rather than lose an entry."""
    try:
        meant, mistakes = parse.parse(typed), []
    except parse.SettingsError as error:
        meant, mistakes = without_mistakes(typed), [mistake.path for mistake in error.mistakes]

    def merge(path: tuple[str, ...], typed: Any, meant: Any, old: Any, new: Any) -> Any:
        if isinstance(new, dict):
            section = typed if isinstance(typed, Mapping) else {}
            keys = [key for key in new if not path or new[key] != old[key]]
            return {
                **section,
                **{
                    key: merge((*path, key), section.get(key), meant[key], old[key], new[key]) for key in keys
                },
            }
        if isinstance(new, list) and (
            meant not in (old, new) or any(at[: len(path)] == path for at in mistakes)
        ):
            raise BotweirError(_WOULD_LOSE.format(key=".".join(path)))
        return new

    return dict(merge((), typed, parse.dump(meant), parse.dump(in_force), dict(changed)))


def without_mistakes(raw: Mapping[str, Any]) -> Settings:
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
