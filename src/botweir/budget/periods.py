"""Budget days, weeks and months, which all turn over at the reset time."""

from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import tzlocal

from ..common.units import Period

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


class Window(NamedTuple):
    start: int
    end: int


class Calendar:
    def __init__(self, timezone: str, refresh_time: str) -> None:
        self.zone: tzinfo = ZoneInfo(timezone) if timezone else tzlocal.get_localzone()
        self._reset = time.fromisoformat(refresh_time)
        self._latest: dict[Period, Window] = {}

    def window(self, period: Period, at: int) -> Window:
        """The period that holds `at`."""
        window = self._latest.get(period)
        if window is None or not window.start <= at < window.end:
            first = self.day_of(at)
            if period == "day":
                following = first + timedelta(days=1)
            elif period == "week":
                first -= timedelta(days=first.weekday())
                following = first + timedelta(days=7)
            else:
                first = first.replace(day=1)
                following = (first + timedelta(days=31)).replace(day=1)
            window = self._latest[period] = Window(self.start_of(first), self.start_of(following))
        return window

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
