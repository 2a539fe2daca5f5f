"""The periods in which something was spent, remembered across restarts and nodes."""

from collections.abc import Sequence

from pydantic import TypeAdapter

from ..budget.periods import DAY_MS, FOREVER_MS, Begun, Calendar, Window
from ..common.units import Period
from ..store.base import Store, Value
from .clock import DAYS_TO_CORRECT

_KEY = "periods"
_REMEMBERED = 8  # of each kind
_PERIODS: dict[int, Period] = {1: "day", 7: "week"}  # by their days
_JSON = TypeAdapter(Begun)


class Periods:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Every calendar reads this. Hours follow the clock, whatever the reset time.
        self.begun: Begun = {"day": [], "week": [], "month": []}
        self._running = Window(0, 0)
        self._unsaved = False

    async def open(self, calendar: Calendar, now: int) -> None:
        await self._exchange()
        if not self.begun["day"]:
            await self._recover(calendar, now)

    async def _recover(self, calendar: Calendar, now: int) -> None:
        """A ledger with no such record still knows its grants' periods, and the day of its latest call."""
        for meter in await self._store.grants(now):
            if days := round((meter.end - meter.start) / DAY_MS):
                self._add(_PERIODS.get(days, "month"), Window(meter.start, meter.end))
        if span := await self._store.reports.span():
            reports, latest = self._store.reports, span[1]
            for account in list(await reports.totals("account", latest, latest + 1))[:1]:
                for call in await reports.calls(account, None, latest, limit=1):
                    if call.day_start != calendar.window("day", latest).start:
                        self._add("day", Window(call.day_start, call.day_start + DAY_MS))
            self.begin(calendar.copy(), latest)

    def begin(self, calendar: Calendar, at: int) -> None:
        """The periods that hold `at` now run to their ends, whatever becomes of the zone and reset time."""
        if not self._running.start <= at < self._running.end:
            windows = {period: calendar.window(period, at) for period in self.begun}
            for period, window in windows.items():
                self._add(period, window)
            self._running = Window.overlap(windows.values())

    async def sync(self) -> bool:
        """Returns whether the store knew of other periods."""
        return (self._unsaved or self._store.shared) and await self._exchange()

    def counted_from(self, calendar: Calendar, now: int) -> int:
        """The earliest time that any budget may count from, should it be added or the clock be put right."""
        days = sorted(day.start for day in self.begun["day"] if day.start <= now)
        earliest = min(days[-DAYS_TO_CORRECT:], default=now)
        return min(calendar.window(period, earliest).start for period in self.begun)

    def _add(self, period: Period, window: Window) -> None:
        if window not in self.begun[period]:
            self.begun[period].append(window)
            self._unsaved = True

    async def _exchange(self) -> bool:
        ours, self._unsaved = {period: list(windows) for period, windows in self.begun.items()}, False

        def step(values: Sequence[str | None], now: int) -> tuple[Sequence[Value] | None, Begun]:
            stored = _JSON.validate_json(values[0] or "{}")
            merged = {period: _merged(stored.get(period, []), ours[period]) for period in ours}
            if merged == stored or not any(merged.values()):
                return None, merged
            return [Value(_JSON.dump_json(merged).decode(), now + FOREVER_MS)], merged

        merged = await self._store.update([_KEY], step)
        if merged == ours or self._unsaved:  # one that began meanwhile goes with the next exchange
            return False
        self.begun.update(merged)
        self._running = Window(0, 0)
        return True


def _merged(stored: list[Window], ours: list[Window]) -> list[Window]:
    """Where two nodes disagree, the first to say so wins."""
    older = stored[0].start if len(stored) == _REMEMBERED else 0
    new = [
        window
        for window in ours
        if (window.start > older or window == ours[-1])
        and not any(window.start < other.end and other.start < window.end for other in stored)
    ]
    return [*stored, *new][-_REMEMBERED:]
