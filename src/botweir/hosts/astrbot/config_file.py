"""AstrBot's config file for this plugin, edited by hand. A slip there must not lift a limit.

AstrBot does not load a plugin whose file is not JSON, and silently drops a misspelt or repeated key.
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path

from ...common.atomic import replace_file
from ...common.problems import Problems
from ...common.text import Text
from ...importers.files import json_object, mapping
from ...settings.describe import Described, describe
from ...settings.typed import Unreadable, plain

PLUGIN = "astrbot_plugin_botweir"
LAST_GOOD = "last-good-settings.json"

_PROBLEM = "config-file"
_SET_ASIDE = Text(
    "botweir's config file has a mistake ({error}), so the last good settings are in force. "
    "The file was moved to {path}. Make your change in the plugin's form.",
    "botweir 的配置文件有误（{error}），因此继续沿用上一份正确的配置。"
    "原文件已移到 {path}，请在插件配置页面中重新修改。",
)
_MISSPELT = Text(
    "{value} is an unknown key; did you mean {key}?", "{value} 是未知的配置项；是不是想写 {key}？"
)


class ConfigFile:
    """Make this as the plugin is imported, which AstrBot does just before it reads the file."""

    def __init__(self, plugin_folder: Path) -> None:
        data = plugin_folder.parents[1]
        path = data / "config" / f"{plugin_folder.name}_config.json"
        self._mistake: Text | None = None
        try:
            if error := _error(path):
                self._mistake = _SET_ASIDE.format(error=error, path=(aside := path.with_suffix(".broken")))
                good = data / "plugin_data" / PLUGIN / LAST_GOOD
                content = good.read_bytes() if good.exists() and not _error(good) else b"{}"
                replace_file(aside, path.read_bytes(), private=True)
                replace_file(path, content)
        except OSError:
            pass  # there is no file yet, or AstrBot is about to report the same error

    def report(self, problems: Problems) -> None:
        if self._mistake:
            problems.report(_PROBLEM, self._mistake, urgent=True)
        else:
            problems.clear(_PROBLEM)


def _error(path: Path) -> Text | None:
    try:
        _check_spelling(json_object(path.read_bytes(), "utf-8-sig"), describe())
    except Unreadable as error:
        return error.text
    return None


def _check_spelling(values: Mapping[str, object], fields: Iterable[Described]) -> None:
    """A key that is like none of ours may be another version's, and is AstrBot's to drop."""
    known = {field.key: field for field in fields}
    for key, value in values.items():
        if key not in known:
            if near := get_close_matches(plain(key).lower()[:100], known, 1, 0.85):
                raise Unreadable(_MISSPELT, key, key=near[0])
        elif known[key].kind == "section" and value is not None:
            _check_spelling(mapping(value), known[key].fields)
