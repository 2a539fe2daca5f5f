"""When a row is in force: its `hours` and `days`."""

import re
from datetime import datetime
from functools import cached_property
from typing import Annotated

from pydantic import BeforeValidator

from ..common.text import Text
from . import typed
from .fields import About, Shape

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

_DAY = 24 * 60
_WEEK = 7 * _DAY
_MOST_RANGES = 48
_TO = re.compile(r" ?(?:[-~–—−〜]+|到|至| to ) ?")
_BETWEEN_RANGES = re.compile(r"(?<=[0-9m点时分]) +(?=[0-9])")
_ENGLISH = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = {
    **{name[:length]: n for n, name in enumerate(_ENGLISH) for length in range(3, len(name) + 1)},
    **{
        prefix + name: min(n, 6)
        for prefix in ("", "周", "週", "星期", "礼拜")
        for names in ("一二三四五六日天", "1234567")
        for n, name in enumerate(names)
    },
}
_SETS = {
    **dict.fromkeys(("weekday", "weekdays", "工作日"), "mon-fri"),
    **dict.fromkeys(("weekend", "weekends", "周末"), "sat-sun"),
}
_NOT_HOURS = Text(
    "{value} is not a range of hours; write it like 09:00-12:00, 22:00-02:00",
    "{value} 不是时间段；请写成 09:00-12:00, 22:00-02:00 这样的形式",
)
_NO_LENGTH = Text(
    "{value} starts when it ends; for the whole day, leave it empty", "{value} 的起止时间相同；全天请留空"
)
_NOT_A_DAY = Text(
    "{value} is not a day of the week; write it like mon, sat or mon-fri",
    "{value} 不是星期几；请写成 mon、周六 或 周一至周五 这样的形式",
)


def _hours(value: object) -> str:
    """As `09:00-12:00, 14:00-18:00`."""
    items = (_TO.sub("-", typed.plain(typed.text(item)).lower()) for item in typed.items(value))
    ranges = [part for item in items for part in _BETWEEN_RANGES.split(item)]
    if len(ranges) > _MOST_RANGES:
        raise typed.Unreadable(_NOT_HOURS, value)
    return ", ".join(dict.fromkeys(map(_range, ranges)))


def _range(text: str) -> str:
    try:
        start, end = (typed.time_of_day(f"{end}:00" if end.isdigit() else end) for end in text.split("-"))
    except ValueError:
        raise typed.Unreadable(_NOT_HOURS, text) from None
    if end == "00:00" and (start != end or "-24" in text):
        end = "24:00"
    if start == end:
        raise typed.Unreadable(_NO_LENGTH, text)
    return f"{start}-{end}"


def _days(value: object) -> tuple[str, ...]:
    found: set[int] = set()
    for item in typed.items(value):
        for word in _TO.sub("-", typed.plain(str(item)).lower()).split():
            ends = _SETS.get(word, word).split("-")
            if len(ends) > 2 or not all(end in _NUMBERS for end in ends):
                raise typed.Unreadable(_NOT_A_DAY, word)
            first, last = _NUMBERS[ends[0]], _NUMBERS[ends[-1]]
            found.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return tuple(DAYS[number] for number in sorted(found))


Hours = Annotated[
    str,
    BeforeValidator(_hours),
    Shape("text"),
    About(
        "Only at these hours",
        "仅限这些时段",
        "Such as 09:00-12:00, 22:00-02:00. Empty: all day.",
        "如 09:00-12:00, 22:00-02:00。留空表示全天。",
    ),
]
Days = Annotated[
    tuple[str, ...],
    BeforeValidator(_days),
    Shape("list", DAYS),
    About(
        "Only on these days",
        "仅限每周这几天",
        "Hours past midnight belong to the day on which they began. Empty: every day.",
        "跨过午夜的时段算在开始的那一天。留空表示每天。",
    ),
]


class Times:
    """A row's `hours` and `days`. Ask it with the calendar's local time."""

    def __init__(self, hours: str = "", days: tuple[str, ...] = ()) -> None:
        self._hours = hours or "00:00-24:00"
        self._days = days or DAYS
        self.is_always = not (hours or days)

    @cached_property
    def minutes(self) -> int:
        """A bit for each minute of the week, from Monday's first."""
        bits = 0
        for text in self._hours.split(", "):
            start, end = (int(end[:2]) * 60 + int(end[3:]) for end in text.split("-"))
            for day in self._days:
                bits |= (1 << ((end - start) % _DAY or _DAY)) - 1 << DAYS.index(day) * _DAY + start
        return (bits | bits >> _WEEK) & (1 << _WEEK) - 1

    def covers(self, local: datetime) -> bool:
        return self.is_always or bool(self.minutes >> _minute(local) & 1)

    def minutes_to_change(self, local: datetime) -> int | None:
        """On the wall clock, from the start of this minute until `covers` changes. None: it never does."""
        ahead = (self.minutes | self.minutes << _WEEK) >> _minute(local)
        others = (~ahead if ahead & 1 else ahead) & (1 << _WEEK) - 1
        return (others & -others).bit_length() - 1 if others else None


def _minute(local: datetime) -> int:
    return local.weekday() * _DAY + local.hour * 60 + local.minute
