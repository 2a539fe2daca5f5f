"""What a request to the admin API asks for, and the ways in which it can be turned down."""

import json
from collections.abc import Collection, Mapping
from datetime import date
from typing import Any, TypeVar

from ...common.text import BotweirError, Language, Text

S = TypeVar("S", bound=str)

# Twice the settings of a bot with the most rows that they allow.
MOST_BODY_BYTES = 8 * 2**20

_LONGEST_TEXT = 1000
_EARLIEST, _LATEST = date(2000, 1, 1), date(2999, 12, 31)
_TOO_LARGE = Text("The request is larger than 8 MB.", "请求超过了 8 MB。")
_NOT_JSON = Text("The body must be a JSON object.", "请求体必须是 JSON 对象。")
_UNKNOWN = Text("{name} is unknown; use: {choices}.", "未知的参数 {name}；可用：{choices}。")
_REQUIRED = Text("{name} is required.", "缺少 {name}。")
_NOT_TEXT = Text("{name} must be a short text.", "{name} 应为一段较短的文本。")
_NOT_A_CHOICE = Text("{name} must be one of: {choices}.", "{name} 应为以下之一：{choices}。")
_NOT_A_COUNT = Text("{name} must be a whole number up to {most}.", "{name} 应为不超过 {most} 的整数。")
_NOT_A_DATE = Text("{name} must be a date such as 2025-01-31.", "{name} 应为 2025-01-31 这样的日期。")
_NOT_AN_OBJECT = Text("{name} must be a JSON object.", "{name} 应为 JSON 对象。")


class ApiError(BotweirError):
    def __init__(self, text: Text, status: int = 400, **details: object) -> None:
        super().__init__(text)
        self.status = status
        self.details = details


class Params:
    """A query string's values, or a JSON body's."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self.language: Language = "zh" if values.get("language") == "zh" else "en"

    @classmethod
    def from_body(cls, body: bytes) -> "Params":
        if len(body) > MOST_BODY_BYTES:
            raise ApiError(_TOO_LARGE, 413)
        try:
            values = json.loads(body)
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, dict):
            raise ApiError(_NOT_JSON)
        return cls(values)

    def only(self, *names: str) -> None:
        """For a change, where a misspelt `user_id` must not mean the whole group."""
        if unknown := self._values.keys() - {*names, "language"}:
            raise ApiError(_UNKNOWN.format(name=min(unknown)[:60], choices=", ".join(names)))

    def has(self, name: str) -> bool:
        return self._values.get(name) is not None

    def text(self, name: str, *, required: bool = False) -> str:
        value = self._values.get(name)
        text = "" if value is None else str(value).strip()
        if isinstance(value, dict | list) or len(text) > _LONGEST_TEXT:
            raise ApiError(_NOT_TEXT.format(name=name))
        if required and not text:
            raise ApiError(_REQUIRED.format(name=name))
        return text

    def choice(self, name: str, choices: Collection[S], default: S | None = None) -> S:
        typed = self.text(name).lower() or default
        for choice in choices:
            if choice == typed:
                return choice
        raise ApiError(_NOT_A_CHOICE.format(name=name, choices=", ".join(choices)))

    def switch(self, name: str) -> bool:
        return self.choice(name, ("true", "false"), "false") == "true"

    def count(self, name: str, default: int, most: int) -> int:
        typed = self.text(name) or str(default)
        if not typed.isdecimal() or int(typed) > most:
            raise ApiError(_NOT_A_COUNT.format(name=name, most=most))
        return int(typed)

    def day(self, name: str) -> date:
        try:
            day = date.fromisoformat(self.text(name, required=True))
        except ValueError:
            day = date.min
        if not _EARLIEST <= day <= _LATEST:
            raise ApiError(_NOT_A_DATE.format(name=name))
        return day

    def mapping(self, name: str) -> dict[str, Any]:
        value = self._values.get(name, {})
        if not isinstance(value, dict):
            raise ApiError(_NOT_AN_OBJECT.format(name=name))
        return value
