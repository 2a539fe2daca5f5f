"""Finding other programs' files, and reading them with errors that name the file."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from ..common.text import BotweirError, Text
from ..settings.typed import Unreadable

T = TypeVar("T")

OLD_PLUGIN = "astrbot_plugin_token_limit"
# Its later versions go by the first name, and keep the same files.
OLD_NAMES = ("astrbot_plugin_token_controller", OLD_PLUGIN)

_MOST_BYTES = 256 << 20

_DAMAGED = Text("{path} cannot be imported: {reason}", "无法导入 {path}：{reason}")
_OF_KEY = Text("{key}: {reason}", "{key}：{reason}")
_TOO_LARGE = Text("it is too large or too deeply nested", "文件过大或嵌套过深")
_NOT_UTF8 = Text("it is not UTF-8 text; save it as UTF-8", "不是 UTF-8 文本；请以 UTF-8 编码保存")
_NOT_JSON = Text(
    "it is not valid JSON at line {line}, column {column}; look there for a stray or missing comma, a "
    "comment, a backslash or a full-width mark",
    "第 {line} 行第 {column} 列不是有效的 JSON；请检查附近是否多了或少了逗号，或有注释、反斜杠、全角符号",
)
_TWICE = Text("{value} appears twice; keep one", "{value} 出现了两次，请只保留一处")
_NOT_AN_OBJECT = Text("{value} should be a set of keys and values", "{value} 应为一组“键: 值”")


class Damaged(BotweirError):
    def __init__(self, path: Path, reason: object, key: str = "") -> None:
        super().__init__(
            _DAMAGED.format(path=path, reason=_OF_KEY.format(key=key, reason=reason) if key else reason)
        )


@dataclass(frozen=True)
class Folder:
    """The files that were found."""

    config: Path | None
    limits: Path | None
    remarks: Path | None
    history: Path | None
    members: Path | None
    statistics: Path | None
    astrbot_config: Path | None

    @classmethod
    def find(cls, folder: Path) -> Self:
        """`folder` is an AstrBot root, its data folder, the old plugin's own, or a flat one."""
        folder = folder.resolve()
        if folder.parent.name == "plugin_data":
            data = folder.parents[1]
        else:
            data = folder / "data" if (folder / "data").is_dir() else folder
        own = [data / parent / name for parent in ("plugin_data", "plugins") for name in OLD_NAMES]

        def first(*patterns: str) -> Path | None:
            places = (*own, data / "config", data, folder)
            found = (path for pattern in patterns for place in places for path in sorted(place.glob(pattern)))
            return next(found, None)

        return cls(
            # AstrBot names it after the plugin's folder, to which a zip file may have added a suffix.
            config=first(*(f"{name}{suffix}_config.json" for name in OLD_NAMES for suffix in ("", "*"))),
            limits=first("group_limits.json"),
            remarks=first("group_remarks.json"),
            history=first("history_usage.json"),
            members=first("user_usage_48h.json"),
            statistics=first("data_v4.db"),
            astrbot_config=first("cmd_config.json"),
        )


def read_bytes(path: Path, most: int) -> bytes:
    try:
        if path.stat().st_size > most:
            raise Damaged(path, _TOO_LARGE)
        return path.read_bytes()
    except OSError as error:
        raise Damaged(path, error.strerror) from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json_object(read_bytes(path, _MOST_BYTES))
    except Unreadable as error:
        raise Damaged(path, error.text) from None


def json_object(data: bytes, encoding: str = "") -> dict[str, Any]:
    """Raises Unreadable. With no `encoding`, it is any that JSON allows."""
    try:
        values = json.loads(data.decode(encoding) if encoding else data, object_pairs_hook=_each_key_once)
    except json.JSONDecodeError as error:
        raise Unreadable(_NOT_JSON, line=error.lineno, column=error.colno) from None
    except UnicodeError:
        raise Unreadable(_NOT_UTF8) from None
    except Unreadable:
        raise
    except (RecursionError, ValueError):  # the second is a number with thousands of digits
        raise Unreadable(_TOO_LARGE) from None
    return mapping(values)


def read_value(path: Path, key: str, reader: Callable[[Any], T], value: object) -> T:
    """`reader(value)`, or an error that names the file and the key."""
    try:
        return reader(value)
    except Unreadable as error:
        raise Damaged(path, error.text, key[:200]) from None


def mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Unreadable(_NOT_AN_OBJECT, value)
    return value


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if values.setdefault(key, value) is not value and values[key] != value:
            raise Unreadable(_TWICE, key)
    return values
