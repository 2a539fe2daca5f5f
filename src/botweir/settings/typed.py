"""Values as people type them: `10M`, `50万`, `04：30`, `10001，10002`."""

import difflib
import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from functools import cache
from zoneinfo import available_timezones

from ..common.text import Text

LARGEST = 10**15

MILLISECONDS = {"milliseconds": 1, "seconds": 1000, "minutes": 60_000, "hours": 3_600_000, "days": 86_400_000}

_TIME_UNITS = {
    word: unit
    for unit, words in zip(
        MILLISECONDS,
        ("ms 毫秒", "s sec secs 秒 秒钟", "m min mins 分 分钟", "h hr hrs 时 小时 个小时", "d 天 日"),
        strict=True,
    )
    for word in (unit, unit[:-1], *words.split())
}
_TIME_UNIT = "|".join(_TIME_UNITS)
_LENGTH = re.compile(rf"([0-9.,]{{1,20}}) ?({_TIME_UNIT})")
_RATE = re.compile(rf"([0-9.,]{{1,20}}) ?[次条个]? ?(?:/|per|an?|每) ?({_TIME_UNIT})")
_MULTIPLIERS = {
    "": 1,
    "k": 10**3,
    "千": 10**3,
    "w": 10**4,
    "万": 10**4,
    "萬": 10**4,
    "十万": 10**5,
    "m": 10**6,
    "百万": 10**6,
    "千万": 10**7,
    "亿": 10**8,
    "億": 10**8,
    "b": 10**9,
}
_NUMBER = re.compile(
    r"[¥$€£]? ?(?P<sign>[-+−]?)(?P<whole>[1-9][0-9]{0,2}(?:[,_' ][0-9]{3})+|[0-9]*)(?P<rest>\.[0-9]+)?"
    rf"(?P<exponent>e[-+]?[0-9]{{1,2}})? ?(?P<multiplier>{'|'.join(_MULTIPLIERS)}) ?(?:元|tokens?)?"
)
_MONEY = re.compile(r"[¥$€£元块]|cny|rmb|usd|yuan", re.IGNORECASE)
_DOTTED_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_TIME = re.compile(r"([0-9]{1,2})(?: ?[:点时] ?(?:([0-9]{2})分?(?::00)?)?|(?= ?[ap]m))? ?([ap]m)?")
_ID = re.compile(r"[\w\-:.@!#=+/]{1,128}", re.ASCII)
_ROUNDED_ID = re.compile(r"[0-9]+\.[0-9]+(e\+?[0-9]+)?", re.IGNORECASE)
# What comes along with text copied from QQ, a web page or a file's properties. Emoji need none of these.
_PASTED = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_IN_CURLY_QUOTES = re.compile("[“”]([^“”]*)[“”]|[‘’]([^‘’]*)[‘’]")
_IN_BRACKETS = re.compile(r"\s*[\[【［]([^\[【［]*)[\]】］]\s*")
_VARIABLE = re.compile(r"\{(\w+)\}")
_NO_LIMIT = ("no limit", "unlimited", "不限", "无限", "不限制", "无限制")
_SWITCH = {
    **dict.fromkeys(("true", "yes", "y", "on", "1", "是", "开", "开启", "启用"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0", "否", "关", "关闭", "禁用"), False),
}

_NOT_A_NUMBER = Text(
    "{value} is not a number; write it like {example}", "{value} 不是数字；请写成 {example} 这样的形式"
)
_LIKE_TOKENS = Text("1000000, 1.5M or 50万", "1000000、1.5M 或 50万")
_LIKE_A_COUNT = Text("20", "20")
_LIKE_A_DECIMAL = Text("20 or 0.5", "20 或 0.5")
_NOT_A_LENGTH = Text(
    "{value} is not a length of time; write it like 20s, 5 min or 2 h",
    "{value} 不是时长；请写成 20秒、5分钟 或 2小时 这样的形式",
)
_NOT_WHOLE_UNITS = Text("{value} is not a whole number of {unit}", "{value} 换算成 {unit} 后不是整数")
_NOT_WHOLE = Text("{value} is not a whole number", "{value} 不是整数")
_NOT_A_COUNT = Text(
    "{value} is a sum of money; money needs a budget with unit: cost",
    "{value} 是金额；按金额限制请使用 unit 为 cost 的额度",
)
_NOT_MONEY = Text("{value} is a count of tokens, not a sum of money", "{value} 是 token 数，不是金额")
_AMBIGUOUS = Text(
    "{value} could be a decimal or thousands; write it without the dot",
    "{value} 既可能是小数也可能是千位分隔，请去掉小数点",
)
_TOO_LARGE = Text("{value} is too large", "{value} 太大了")
_NOT_A_TIME = Text(
    "{value} is not a time of day; write it like 04:30", "{value} 不是时间；请写成 04:30 这样的形式"
)
_NOT_A_SWITCH = Text("{value} is neither true nor false", "{value} 应为 true 或 false")
_NOT_AN_ID = Text("{value} is not a group or user id", "{value} 不是有效的群号或用户号")
_LEAVE_EMPTY = Text(
    "{value} is not an id; list ids, or leave the list empty",
    "{value} 不是群号或用户号；请逐个列出，或者留空",
)
_NOT_TEXT = Text("{value} should be text; put it in quotes", "{value} 应为文本；请加上引号")
_NOT_A_CHOICE = Text("{value} is not one of: {choices}", "{value} 不在可选值中：{choices}")
_NOT_A_ZONE = Text(
    "{value} is not a time zone; use a name such as {near}", "{value} 不是时区；请使用 {near} 这样的名称"
)
_NOT_A_VARIABLE = Text("{value} is not a variable; use {choices}", "{value} 不是可用的变量；可用：{choices}")


class Unreadable(ValueError):
    """`at` leads from the value that was checked to the part of it that is wrong."""

    def __init__(
        self, text: Text, value: object = None, *, at: tuple[str | int, ...] = (), **fields: object
    ) -> None:
        self.at = at
        shown = Text("an empty value", "空值") if is_blank(value) else repr(str(value)[:60])
        self.text = text.format(value=shown, **fields)
        super().__init__(str(self.text))


def plain(text: str) -> str:
    """Without full-width forms, invisible characters and outer spaces."""
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKC", text) if not _is_invisible(c))
    return text.strip()


def _is_invisible(character: str) -> bool:
    # Format characters, then the variation selectors and fillers that are filed under other categories.
    return (
        unicodedata.category(character) == "Cf"
        or "\ufe00" <= character <= "\ufe0f"
        or character in "\u034f\u115f\u1160\u2800"
    )


def visible(text: str) -> str:
    return _PASTED.sub("", text)


def unquoted(text: str) -> str:
    """Without the quotes that a Chinese keyboard types in place of straight ones."""
    found = _IN_CURLY_QUOTES.fullmatch(text.strip())
    return found[1] or found[2] or "" if found else text


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not plain(value))


def number(value: object, example: Text = _LIKE_A_DECIMAL) -> Decimal:
    typed = plain(str(value)).lower()
    found = _NUMBER.fullmatch(typed) if len(typed) <= 40 else None
    if not found or not (found["whole"] or found["rest"]):
        raise Unreadable(_NOT_A_NUMBER, value, example=example)
    digits = re.sub(r"\D", "", found["whole"]) + (found["rest"] or "") + (found["exponent"] or "")
    size = Decimal(digits) * _MULTIPLIERS[found["multiplier"]]
    if size > LARGEST:
        raise Unreadable(_TOO_LARGE, value)
    return -size if found["sign"] in ("-", "−") else size


def whole(value: object, example: Text = _LIKE_TOKENS) -> int:
    if type(value) is int and abs(value) <= LARGEST:  # as every saved limit comes back
        return value
    if isinstance(value, str) and _DOTTED_THOUSANDS.fullmatch(plain(value)):
        raise Unreadable(_AMBIGUOUS, value)
    if _MONEY.search(plain(str(value))):
        raise Unreadable(_NOT_A_COUNT, value)
    size = number(value, example)
    if size != int(size):
        raise Unreadable(_NOT_WHOLE, value)
    return int(size)


def limit(value: object) -> int:
    """In tokens, with -1 for none."""
    return -1 if isinstance(value, str) and plain(value).lower() in _NO_LIMIT else whole(value)


def count(value: object) -> int:
    return whole(without(value, "次", "条", "个", "轮", "uses", "times"), _LIKE_A_COUNT)


def without(value: object, *signs: str) -> object:
    """Without the sign that people write beside a number, such as the % of `80%`."""
    if isinstance(value, str):
        typed = plain(value).lower()
        for sign in signs:
            if (bare := typed.removeprefix(sign).removesuffix(sign)) not in (typed, ""):
                return bare
    return value


def length(value: object) -> tuple[Decimal, str] | None:
    """`20s` as its number and its unit. None: it is not written so."""
    found = _LENGTH.fullmatch(plain(str(value)).lower())
    return (number(found[1]), _TIME_UNITS[found[2]]) if found else None


def length_in(unit: str, value: object) -> object:
    """A whole number of `unit`s, which a bare number is already."""
    if found := length(value):
        size = found[0] * MILLISECONDS[found[1]] / MILLISECONDS[unit]
        if size != int(size):
            raise Unreadable(_NOT_WHOLE_UNITS, value, unit=unit)
        return int(size)
    if not _NUMBER.fullmatch(plain(str(value)).lower()[:41]):
        raise Unreadable(_NOT_A_LENGTH, value)
    return value


def rate_in(unit: str, value: object) -> object:
    """`30/min` as so many in each `unit`, which a bare number is already."""
    found = _RATE.fullmatch(plain(str(value)).lower())
    if not found:
        return value
    return round(number(found[1]) * MILLISECONDS[unit] / MILLISECONDS[_TIME_UNITS[found[2]]], 6)


def money(value: object) -> Decimal:
    size = number(value)
    if "token" in plain(str(value)).lower():
        raise Unreadable(_NOT_MONEY, value)
    return size


def time_of_day(value: object) -> str:
    """As HH:MM."""
    typed = plain(str(value)).lower()
    found = _TIME.fullmatch(typed)
    if not found or typed.isdigit() or typed.endswith(":"):
        raise Unreadable(_NOT_A_TIME, value)
    hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
    if minute > 59 or hour * 60 + minute > 24 * 60 or (half and not 1 <= hour <= 12):
        raise Unreadable(_NOT_A_TIME, value)
    if half:
        hour = hour % 12 + (12 if half == "pm" else 0)
    return f"{hour % 24:02}:{minute:02}"


def zone(value: object) -> str:
    """An IANA name in its proper case, or "" for the host's zone."""
    if is_blank(value):
        return ""
    typed = plain(str(value)).replace(" ", "_").lower()
    names = _zones()
    if typed not in names:
        # The names that look like GMT+8 mean other offsets.
        near = difflib.get_close_matches(typed, [n for n in names if "/" in n and "gmt" not in n], 1, 0.8)
        raise Unreadable(_NOT_A_ZONE, value, near=names[near[0]] if near else "Asia/Shanghai")
    return names[typed]


@cache
def _zones() -> dict[str, str]:
    """Listing them opens every zone's file."""
    return {name.lower(): name for name in available_timezones()}


def switch(value: object) -> bool:
    answer = _SWITCH.get(plain(str(value)).lower())
    if answer is None:
        raise Unreadable(_NOT_A_SWITCH, value)
    return answer


def choice(value: object, choices: Collection[str]) -> str:
    typed = plain(str(value)).lower()
    for form in (typed, typed + "s", typed.removesuffix("s")):
        if form in choices:
            return form
    raise Unreadable(_NOT_A_CHOICE, value, choices=", ".join(choices))


def text(value: object) -> str:
    if isinstance(value, (dict, list, tuple)):
        raise Unreadable(_NOT_TEXT, value)
    return "" if value is None else visible(str(value)).strip()


def chat_id(value: object) -> str:
    """A group's or user's id, in its own case."""
    typed = plain(text(value))
    if typed[1:].isdecimal():
        typed = typed.removeprefix("@")  # as a mention is typed
    if isinstance(value, bool) or not _ID.fullmatch(typed) or typed == "-" or _ROUNDED_ID.fullmatch(typed):
        raise Unreadable(_NOT_AN_ID, value)
    return typed


def items(value: object) -> list[object]:
    """A list, from a list or from text with any usual separator."""
    found: list[object] = []
    if isinstance(value, str) and (listed := _IN_BRACKETS.fullmatch(value)):
        value = listed[1]
    for item in value if isinstance(value, list | tuple) else [value]:
        found += map(unquoted, re.split(r"[,，;；、\n]", item)) if isinstance(item, str) else [item]
    return [item for item in found if not is_blank(item)]


def prefixes(value: object) -> list[object]:
    """A comma by itself can be a prefix; an empty one means that commands need none."""
    found: list[object] = []
    for item in value if isinstance(value, list | tuple) else [] if value is None else [value]:
        found += re.split(r"(?<=[^,，、])[,，、](?=.)", item) if isinstance(item, str) else [item]
    return found


def chat_ids(value: object) -> tuple[str, ...]:
    parts = (part for item in items(value) for part in (item.split() if isinstance(item, str) else [item]))
    ids = tuple(dict.fromkeys(map(chat_id, parts)))
    if word := next((word for word in ids if word.lower() in ("all", "any", "none", "null")), None):
        raise Unreadable(_LEAVE_EMPTY, word)
    return ids


def template(value: object, variables: Collection[str]) -> str:
    message = text(value)
    for found in _VARIABLE.finditer(message):
        if found[1] not in variables:
            raise Unreadable(_NOT_A_VARIABLE, found[0], choices=" ".join(f"{{{v}}}" for v in variables))
    return message


def fill(message: str, **values: object) -> str:
    """Fill in a checked template. Other braces stay as they are."""
    return _VARIABLE.sub(lambda found: str(values[found[1]]), message)
