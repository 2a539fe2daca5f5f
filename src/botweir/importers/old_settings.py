"""The old plugin's settings, per-group options and remarks, restated so that they mean the same here."""

from collections.abc import Callable
from pathlib import Path
from string import Formatter
from typing import Any

from ..common.text import Text
from ..settings import typed
from ..settings.model import Settings
from ..settings.parse import SettingsError, parse
from .files import OLD_PLUGIN, Damaged, Folder, mapping, read_json, read_value
from .merge import FoundSettings, listed
from .sessions import ADAPTERS

NO_LIMIT = -1

_NO_KEYS = Text("it holds none of the old plugin's settings", "其中没有旧插件的任何配置项")
_NO_LIMITS = Text(
    "The old plugin limited nothing: it was switched off, listed no group or set no limit. "
    "Only its remarks are imported, and botweir's own limits apply.",
    "旧插件没有限制任何用量（未启用、群列表为空或未设上限），因此只导入群备注，botweir 自己的限制照常生效。",
)
_DORMANT = Text(
    "These groups were not in the old plugin's list, so their options had no effect and are left out: "
    "{groups}",
    "以下群不在旧插件的限流列表中，其单群设置原本就不生效，因此未导入：{groups}",
)
_BAD_MESSAGE = Text(
    "The old plugin's stop message cannot be filled in, so it is left out. {reason}",
    "旧插件的超限提示无法正确填入变量，因此未导入。{reason}",
)
_BRACES = Text("A brace in it encloses no variable.", "其中有花括号没有括住变量名。")
_UNKNOWN = Text(
    "botweir has no such settings, so they are left out: {keys}", "botweir 没有以下配置项，未导入：{keys}"
)
_PRIVATE = Text(
    "The old plugin did not limit private chats. botweir does, by private_daily_token_limit; -1 lifts that.",
    "旧插件不限制私聊，而 botweir 按 private_daily_token_limit 限制；设为 -1 可取消。",
)


def group_id(value: object) -> str:
    return typed.chat_id(str(value).strip().removesuffix(".0"))


def _words(value: object) -> list[str]:
    return [word for item in typed.items(value) for word in typed.text(item).split()]


def _amount(value: object) -> int:
    return 0 if typed.is_blank(value) else typed.whole(value)


def _group_limit(value: object) -> int:
    """There, nothing, 0 and any negative number all mean no limit."""
    return max(_amount(value), 0) or NO_LIMIT


def _switch(value: object) -> bool:
    return not typed.is_blank(value) and typed.switch(value)


_Readers = dict[str, Callable[[Any], Any]]

_POLICY: _Readers = {
    "action": lambda value: value or "stop_llm",
    "fallback_provider_id": typed.text,
    "fallback_token_limit": lambda value: max(_amount(value), 0),  # there it is never unlimited
    "block_wake_words_after_limit": _switch,
}
_CONFIG: _Readers = {
    "enabled": _switch,
    "limited_groups": lambda value: [group_id(word) for word in _words(value)],
    "daily_token_limit": _group_limit,
    "user_daily_token_limit": lambda value: NO_LIMIT if typed.is_blank(value) else max(_amount(value), -1),
    "over_limit_policy": mapping,
    "refresh_time": lambda value: "00:00" if typed.is_blank(value) else value,
    "qq_platform_names": lambda value: _words(value) or sorted(ADAPTERS),  # there, empty means all
    "match_unique_session": _switch,
    "block_message": typed.text,
    "send_block_message": _switch,
}
_OPTIONS: _Readers = {
    "daily_token_limit": _group_limit,
    "only_at_bot_llm": _switch,
    "context_limit_05": _switch,
}


def read(folder: Folder, current: Settings) -> FoundSettings | None:
    """None: the folder has none of these files. Raises Damaged."""
    if not (folder.config or folder.limits or folder.remarks):
        return None
    reading = _Reading()
    if folder.config:
        reading.config(folder.config, has_own_list=bool(current.limited_groups))
    if folder.limits:
        reading.limits(folder.limits)
    if (folder.config or folder.limits) and not reading.limits_anything():
        reading = _Reading()
        reading.notes.append(_NO_LIMITS)
    if folder.remarks:
        reading.remarks(folder.remarks)
    if reading.unknown:
        reading.notes.append(_UNKNOWN.format(keys=listed(sorted(reading.unknown))))
    if current.private_daily_token_limit != NO_LIMIT:
        reading.notes.append(_PRIVATE)
    return FoundSettings(OLD_PLUGIN, reading.values, reading.notes)


class _Reading:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.notes: list[Text] = []
        self.unknown: set[str] = set()
        self._rows: dict[str, dict[str, Any]] = {}
        self._limits_every_group = False  # of those in its list

    def config(self, path: Path, *, has_own_list: bool) -> None:
        values = self._known(path, "", read_json(path), _CONFIG)
        if not values:
            raise Damaged(path, _NO_KEYS)
        if policy := values.get("over_limit_policy"):
            values["over_limit_policy"] = policy = self._known(path, "over_limit_policy.", policy, _POLICY)
            if policy.get("action") == "fallback_provider" and not policy.get("fallback_token_limit"):
                policy["action"] = "stop_llm"  # there, no allowance means no fallback
        if message := self._message(values.pop("block_message", "")):
            values["block_message"] = message
        settings = _checked(path, values)
        self.values = {"limited_groups": []} | settings.model_dump(mode="json", exclude_unset=True)
        self._limits_every_group = {settings.daily_token_limit, settings.user_daily_token_limit} != {NO_LIMIT}
        # It would lift the limit of the groups that the operator chose in botweir.
        if has_own_list and settings.daily_token_limit == NO_LIMIT:
            del self.values["daily_token_limit"]

    def limits_anything(self) -> bool:
        values = self.values
        if not values.get("enabled", True) or values.get("limited_groups") == []:
            return False
        own = [value for row in self._rows.values() for value in row.values()]
        return self._limits_every_group or any(value != NO_LIMIT for value in own)

    def limits(self, path: Path) -> None:
        entries, dormant = read_json(path), []
        in_list = set(self.values.get("limited_groups", ()))
        for key, entry in entries.items():
            group = read_value(path, key, group_id, key)
            # Its first format held just the limit.
            options = entry if isinstance(entry, dict) else {"daily_token_limit": entry}
            row = {name: on for name, on in self._known(path, f"{key}.", options, _OPTIONS).items() if on}
            if row and (group in in_list or "limited_groups" not in self.values):
                self._rows[group] = row
            elif row:
                dormant.append(group)  # here, a row with a limit would make the group limited
        self._keep_rows(path)
        if dormant:
            self.notes.append(_DORMANT.format(groups=listed(dormant)))

    def remarks(self, path: Path) -> None:
        for key, value in read_json(path).items():
            if remark := read_value(path, key, typed.text, value):
                self._rows.setdefault(read_value(path, key, group_id, key), {})["remark"] = remark
        self._keep_rows(path)

    def _keep_rows(self, path: Path) -> None:
        self.values["groups"] = [{"group_id": group} | row for group, row in self._rows.items()]
        _checked(path, {"groups": self.values["groups"]})

    def _known(self, path: Path, prefix: str, values: dict[str, Any], readers: _Readers) -> dict[str, Any]:
        self.unknown.update(key[:100] for key in values if key not in readers and not key.startswith("_"))
        return {
            key: read_value(path, prefix + key, reader, values[key])
            for key, reader in readers.items()
            if key in values
        }

    def _message(self, message: str) -> str:
        """There it is a Python format string; here only `{name}` is special."""
        try:
            parts = [(text, name) for text, name, _, _ in Formatter().parse(message)]
        except ValueError:
            parts = None
        if parts is None or not all(name is None or name.isidentifier() for _, name in parts):
            self.notes.append(_BAD_MESSAGE.format(reason=_BRACES))
            return ""
        plain = "".join(text + ("" if name is None else f"{{{name}}}") for text, name in parts)
        try:
            return parse({"block_message": plain}).block_message
        except SettingsError as error:
            self.notes.append(_BAD_MESSAGE.format(reason=error.mistakes[0].reason))
            return ""


def _checked(path: Path, values: dict[str, Any]) -> Settings:
    try:
        return parse(values)
    except SettingsError as error:
        raise Damaged(path, error.text) from None
