"""From raw values to Settings, or to mistakes that name their keys."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..common.text import BotweirError, Text
from .describe import describe
from .model import Settings
from .typed import Unreadable, plain

Path = tuple[str | int, ...]

_MOST_LISTED = 20
_UNKNOWN = Text("unknown key", "未知的配置项")
_DID_YOU_MEAN = Text("unknown key; did you mean {key}?", "未知的配置项；是不是想写 {key}？")
_INVALID = Text("this value cannot be used here", "此处不能使用这个值")
_REASONS = {
    "missing": Text("is required", "必须填写"),
    "string_too_short": Text("is required", "必须填写"),
    "string_too_long": Text("must be at most {max_length} characters", "不能超过 {max_length} 个字符"),
    "too_long": Text("must have at most {max_length} rows", "不能超过 {max_length} 行"),
    "greater_than_equal": Text("must be at least {ge}", "不能小于 {ge}"),
    "less_than_equal": Text("must be at most {le}", "不能大于 {le}"),
    "model_type": Text("must be a set of keys and values", "应为一组“键: 值”"),
    "tuple_type": Text("must be a list", "应为列表"),
}


@dataclass(frozen=True)
class Mistake:
    path: Path
    reason: Text

    @property
    def key(self) -> str:
        """Such as `groups[0].daily_token_limit`."""
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return "".join(parts).removeprefix(".") or "settings"


class SettingsError(BotweirError):
    def __init__(self, mistakes: Sequence[Mistake]) -> None:
        listed = mistakes[:_MOST_LISTED]
        super().__init__(
            Text(
                "; ".join(f"{mistake.key}: {mistake.reason.en}" for mistake in listed),
                "；".join(f"{mistake.key}：{mistake.reason.zh}" for mistake in listed),
            )
        )
        self.mistakes = mistakes


def parse(raw: object) -> Settings:
    try:
        return Settings.model_validate(dict(raw) if isinstance(raw, Mapping) else raw)
    except ValidationError as error:
        raise SettingsError([_mistake(details) for details in error.errors()]) from None


def dump(settings: Settings) -> dict[str, Any]:
    """JSON values that `parse` reads back unchanged."""
    return settings.model_dump(mode="json")


def _mistake(details: ErrorDetails) -> Mistake:
    path, context = details["loc"], details.get("ctx", {})
    if isinstance(cause := context.get("error"), Unreadable):
        return Mistake((*path, *cause.at), cause.text)
    if details["type"] in ("extra_forbidden", "invalid_key"):
        return Mistake(path, _unknown(path))
    return Mistake(path, _REASONS.get(details["type"], _INVALID).format(**context))


def _unknown(path: Path) -> Text:
    fields = describe()
    for part in path[:-1]:
        if isinstance(part, str):
            fields = next(field.fields for field in fields if field.key == part)
    typed = plain(str(path[-1])).lower()[:100]
    # A key that slipped out of its section is as common as a misspelt one.
    nested = [f"{field.key}.{typed}" for field in fields if any(f.key == typed for f in field.fields)]
    near = nested or difflib.get_close_matches(typed, [field.key for field in fields], 1)
    return _DID_YOU_MEAN.format(key=" / ".join(near)) if near else _UNKNOWN
