"""AstrBot does not load a plugin whose config file is not JSON. A stray comma must not lift every limit."""

import json
from pathlib import Path

from ...common.atomic import replace_file
from ...common.problems import Problems
from ...common.text import Text

PLUGIN = "astrbot_plugin_botweir"
LAST_GOOD = "last-good-settings.json"

_PROBLEM = "config-file"
_SET_ASIDE = Text(
    "botweir's config file is not valid JSON in UTF-8 ({error}), so the last good settings are in force. "
    "The file was moved to {path}. Make your change in the plugin's form.",
    "botweir 的配置文件不是 UTF-8 编码的有效 JSON（{error}），因此继续沿用上一份正确的配置。"
    "原文件已移到 {path}，请在插件配置页面中重新修改。",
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


def _error(path: Path) -> str:
    try:
        return "" if isinstance(json.loads(path.read_text("utf-8-sig")), dict) else "Expecting { }"
    except ValueError as error:
        return str(error)
