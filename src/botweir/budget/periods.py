"""Budget days, weeks and months, which turn over at the reset time, and the clock's hours."""

import os
import re
from collections.abc import Collection
from copy import copy
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import tzlocal

from ..common.units import Period
from ..settings.times import Times

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
FOREVER_MS = 3650 * DAY_MS  # the life of a stored value that is never to expire


class Window(NamedTuple):
    start: int
    end: int

    @classmethod
    def overlap(cls, windows: Collection["Window"]) -> "Window":
        return cls(max(window.start for window in windows), min(window.end for window in windows))


# The latest periods of each kind in which something was spent.
Begun = dict[Period, list[Window]]


def _local_zone() -> tzinfo:
    """Some Windows installations, and TZ=CST-8, give the zone a name that no table has."""
    try:
        return tzlocal.get_localzone()
    except (LookupError, ValueError):
        return datetime.now().astimezone().tzinfo or UTC


def mistyped_zone() -> str:
    """A TZ that the system does not read as meant: Asia/Beijing is UTC to it, and UTC+8 is behind UTC."""
    typed = os.environ.get("TZ", "")
    is_offset = re.match(r"(?!(UTC|GMT)\+)([A-Z]{3,}|<.+>)[-+]?[0-9]", typed, re.IGNORECASE)
    return "" if not typed or is_offset or isinstance(_local_zone(), ZoneInfo) else typed


class Calendar:
    """A period that has begun runs to its end, so a new zone or reset time gives no fresh allowance."""

    def __init__(self, timezone: str, refresh_time: str, begun: Begun | None = None) -> None:
        self.zone: tzinfo = ZoneInfo(timezone) if timezone else _local_zone()
        self._reset = time.fromisoformat(refresh_time)
        self._begun = {} if begun is None else begun
        self._latest: dict[Period, Window] = {}

    def copy(self) -> "Calendar":
        """For going through the past: each remembers one period, and live calls need that to be today."""
        other = copy(self)
        other._latest = {}
        return other

    def window(self, period: Period, at: int) -> Window:
        """The period that holds `at`."""
        window = self._latest.get(period)
        if window is None or not window.start <= at < window.end:
            window = self._latest[period] = self._find(period, at)
        return window

    def _find(self, period: Period, at: int) -> Window:
        begun = self._begun.get(period, ())
        last = max((window for window in begun if window.start <= at), default=None)
        if last and at < last.end:
            return last
        start, end = self._scheduled(period, at)
        if last and at < (following := self._following(period, last)).end:
            start, end = following
        return Window(start, min([end, *(window.start for window in begun if window.start > at)]))

    def _following(self, period: Period, last: Window) -> Window:
        """Leads over to the schedule. Much shorter than usual, it would be an extra allowance."""
        start, end = self._scheduled(period, last.end)
        if 3 * (end - last.end) < 2 * (end - start):
            end = self._scheduled(period, end).end
        return Window(last.end, end)

    def _scheduled(self, period: Period, at: int) -> Window:
        if period == "hour":
            start = at - at % MINUTE_MS - self.local(at).minute * MINUTE_MS
            return Window(start, start + HOUR_MS)
        first = self.day_of(at)
        if period == "day":
            following = first + timedelta(days=1)
        elif period == "week":
            first -= timedelta(days=first.weekday())
            following = first + timedelta(days=7)
        else:
            first = first.replace(day=1)
            following = (first + timedelta(days=31)).replace(day=1)
        return Window(self.start_of(first), self.start_of(following))

    def next_change(self, times: Times, at: int) -> int:
        """When a row with these times next comes into force or leaves it. 0: never."""
        local = self.local(at).replace(second=0)
        minutes = times.minutes_to_change(local)
        if minutes is None:
            return 0
        change = local + timedelta(minutes=minutes)
        # When the clocks go back, that time comes twice.
        first, second = (int(change.replace(fold=fold).timestamp()) * 1000 for fold in (0, 1))
        return first if first > at else second

    def day_of(self, at: int) -> date:
        """The date on which the budget day that holds `at` began."""
        day = self.local(at).date() + timedelta(days=1)
        while self.start_of(day) > at:
            day -= timedelta(days=1)
        return day

    def start_of(self, day: date) -> int:
        # With fold=0 a repeated time means its first occurrence, and a skipped one falls after the gap.
        return int(datetime.combine(day, self._reset, self.zone).timestamp()) * 1000

    def local(self, at: int) -> datetime:
        return datetime.fromtimestamp(at // 1000, self.zone)

    def show(self, at: int) -> str:
        return f"{self.local(at):%Y-%m-%d %H:%M}"
