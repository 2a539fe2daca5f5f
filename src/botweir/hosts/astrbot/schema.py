"""AstrBot's settings form, made from the settings model.

`python -m botweir.hosts.astrbot.schema` writes the files into the current folder.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...common.text import Language, Text
from ...settings.describe import Described, describe

UNUSED = frozenset({"http_limit"})  # AstrBot gives a plugin no way to limit its HTTP server

_LOCALES: dict[str, Language] = {"zh-CN": "zh", "en-US": "en"}
_TYPES = {"switch": "bool", "message": "text", "list": "list", "section": "object", "rows": "template_list"}
_NAME = Text("botweir: traffic and spend guard", "botweir 流量与用量守卫")
_TAGLINE = Text(
    "Type one monthly budget for all of the bot's model calls.", "填一个月预算，管住机器人的全部模型开销。"
)
_SUMMARY = Text(
    "Type what a month may cost, and the money lasts the month. With no plugin edited, every paid call is "
    "charged to its group and member, and a dashboard says where it went. Also limits floods and commands.",
    "填一个每月预算，钱就能用到月底。不用改任何插件，每次付费调用都会记到对应的群和成员，"
    "仪表盘告诉你钱花在了哪里。另有防刷屏和指令冷却。",
)
_LISTING = {"display_name": _NAME, "short_desc": _TAGLINE, "desc": _SUMMARY}
# AstrBot saves whatever is typed, so a new row must say what it cannot do without.
_REQUIRED = Text("{title} (required)", "{title}（必填）")
_PAGE = {
    "title": Text("botweir dashboard", "botweir 仪表盘"),
    "description": Text("Set the budget, and see where the money went.", "设置预算，查看钱花在了哪里。"),
}


def files() -> dict[str, str]:
    """The text of each generated file, by its path in the plugin."""
    made = {"_conf_schema.json": _schema(describe())}
    for locale, language in _LOCALES.items():
        made[f".astrbot-plugin/i18n/{locale}.json"] = {
            "metadata": {key: text.pick(language) for key, text in _LISTING.items()},
            "pages": {"dashboard": {key: text.pick(language) for key, text in _PAGE.items()}},
            "config": _words(describe(), language),
        }
    return {path: json.dumps(value, ensure_ascii=False, indent=2) + "\n" for path, value in made.items()}


def to_form(values: Mapping[str, Any], fields: Sequence[Described] = describe()) -> dict[str, Any]:
    """`values` in the types that the form insists on. What cannot be converted stays, to be reported."""
    known = {field.key: _value(field, values.get(field.key)) for field in _shown(fields)}
    return known | {key: value for key, value in values.items() if all(key != f.key for f in fields)}


def _shown(fields: Sequence[Described]) -> list[Described]:
    return [field for field in fields if not field.about.gateway_only]


def _type(field: Described) -> str:
    # A number field would refuse `10M`, round money, and turn "empty" into 0.
    if field.kind == "whole" and field.default is not None:
        return "int"
    return _TYPES.get(field.kind, "string")


def _row_name(field: Described) -> str:
    return field.key.removesuffix("s")


def _value(field: Described, value: Any) -> Any:
    value = field.default if value is None else value
    match _type(field), value:
        case "object", dict():
            return to_form(value, field.fields)
        case "template_list", list():
            tag = {"__template_key": _row_name(field)}
            return [to_form(row, field.fields) | tag if isinstance(row, dict) else row for row in value]
        case "list", list():
            return [str(item) if type(item) is int else item for item in value]
        case "list", str() | int():
            return _value(field, [value])
        case "bool", None:
            return False
        case "string", None:
            return ""
        case "string", int() | float():
            return str(value)
    return value


def _schema(fields: Sequence[Described]) -> dict[str, Any]:
    return {field.key: _entry(field) for field in _shown(fields)}


def _entry(field: Described) -> dict[str, Any]:
    entry: dict[str, Any] = {"type": _type(field), **_label(field, "zh")}
    if field.kind == "section":
        entry["items"] = _schema(field.fields)
    else:
        entry["default"] = _value(field, field.choices[0] if field.required and field.choices else None)
    if field.kind == "rows":
        row = {"name": field.about.title.zh, "display_item": field.fields[0].key}
        entry["templates"] = {_row_name(field): row | {"items": _schema(field.fields)}}
    if field.choices:
        entry["options"] = list(field.choices)
    if field.about.source == "provider":
        entry["_special"] = "select_provider"
    if field.key in UNUSED:
        entry["invisible"] = True
    return entry


def _label(field: Described, language: Language) -> dict[str, object]:
    title = _REQUIRED.format(title=field.about.title) if field.required else field.about.title
    label = {
        "description": title.pick(language),
        "hint": field.about.help.pick(language),
        "labels": field.labels(language),
    }
    return {key: text for key, text in label.items() if text}


def _words(fields: Sequence[Described], language: Language) -> dict[str, Any]:
    words = {}
    for field in _shown(fields):
        inner = _words(field.fields, language)
        if field.kind == "rows":
            inner = {"templates": {_row_name(field): {"name": field.about.title.pick(language)} | inner}}
        words[field.key] = _label(field, language) | inner
    return words


if __name__ == "__main__":
    for name, content in files().items():
        Path(name).write_text(content, "utf-8", newline="\n")
