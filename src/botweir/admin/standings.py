"""Where budgets stand, for all accounts or for all of one account's people at once."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Literal

from ..budget.meters import Level, Meter, Period
from ..budget.verdict import Budget, Reading, State, strictest
from ..store.base import Totals
from ..weir import Weir
from .shapes import NO_SPEND

_METERS_A_COUNT = 32


class Standings:
    """For one view: `load` the budgets, then ask about them.

    The store counts meters in the line that live calls wait in. One report a period gives the levels
    of nearly all of them without that.
    """

    def __init__(self, weir: Weir, now: int, by: Literal["account", "user"], account: str) -> None:
        self._weir = weir
        self._now = now
        self._by = by
        self._account = account
        self._totals: dict[tuple[int, int], dict[str, Totals]] = {}
        self._used: dict[Meter, int] = {}
        self._grants: dict[Meter, int] = {}

    async def totals(self, start: int, end: int) -> dict[str, Totals]:
        if (start, end) not in self._totals:
            reports = self._weir.store.reports
            self._totals[start, end] = await reports.totals(self._by, start, end, self._account)
        return self._totals[start, end]

    async def spenders(self, periods: Iterable[Period]) -> list[str]:
        """Everyone who spent today or in one of these periods."""
        windows = {self._weir.rules.calendar.window(period, self._now) for period in ("day", *periods)}
        reports = await asyncio.gather(*(self.totals(*window) for window in windows))
        return sorted(set().union(*reports))

    async def load(self, covering: Iterable[Sequence[Budget]]) -> None:
        store, unreported = self._weir.store, []
        self._grants = await store.grants(self._now)
        for meter in {budget.meter for budgets in covering for budget in budgets}:
            if (name := self._name(meter)) is None:
                unreported.append(meter)
            else:
                window = meter.start, meter.end
                report = self._totals.get(window) or await self.totals(*window)
                self._used[meter] = getattr(report.get(name, NO_SPEND), meter.unit)
        for start in range(0, len(unreported), _METERS_A_COUNT):
            meters = unreported[start : start + _METERS_A_COUNT]
            self._used.update(zip(meters, (level.used for level in await store.levels(meters)), strict=True))

    def read(self, budgets: Iterable[Budget]) -> list[Reading]:
        return [Reading(b, Level(self._used[b.meter], 0, self._grants.get(b.meter, 0))) for b in budgets]

    def fullness(self, budget: Budget) -> float:
        limit = budget.limit + self._grants.get(budget.meter, 0)
        return self._used[budget.meter] / limit if limit else 1

    def state(self, budgets: Iterable[Budget]) -> tuple[State, str]:
        """What any call would meet now, and by which rule. A budget on some models stops only those."""
        # Grants only add, so the many that are below their plain limit need no reading.
        reached = [b for b in budgets if self._used[b.meter] >= b.limit and not b.meter.models]
        deciding = strictest(self.read(reached)) if reached else None
        if deciding is None or deciding.state == "normal":
            return "normal", ""
        is_stopped = deciding.state == "stopped" or self._weir.admission.fallback_model() is None
        return "stopped" if is_stopped else "fallback", deciding.budget.rule

    def _name(self, meter: Meter) -> str | None:
        """The line of the report that equals this meter, if one does."""
        if meter.models or len(meter.accounts) != 1 or self._account not in ("", meter.accounts[0]):
            return None
        if self._by == "account":
            return None if meter.users else meter.accounts[0]
        return meter.users[0] if len(meter.users) == 1 else None
