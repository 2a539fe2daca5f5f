"""Where budgets stand, for all accounts or for all of one account's people at once."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ...budget.meters import Level, Meter
from ...budget.rules import PERSONAL
from ...budget.verdict import Budget, Reading, State, strictest
from ...caller import Caller, is_group
from ...common.units import Period, Unit
from ...store.base import Totals
from ...weir import Weir
from .shapes import Json, budget_row_by_use, in_turns

_METERS_A_COUNT = 32


def caller_of(weir: Weir, account: str, user: str = "") -> Caller:
    """The caller behind stored ids."""
    platform, colon, _ = (account if is_group(account) else user).partition(":")
    caller = Caller(account, user)
    if colon and weir.host.knows_platforms:
        caller.platform = platform  # set afterwards, since the ids already carry it
    return weir.roles.as_seen(caller)


def verdict(weir: Weir, readings: Iterable[Reading]) -> tuple[State, Reading | None]:
    """What a call under these budgets would meet, and which of them holds it back."""
    deciding = strictest(readings)
    if deciding is None or deciding.state == "normal":
        return "normal", None
    is_stopped = deciding.state == "stopped" or weir.admission.fallback_model() is None
    return "stopped" if is_stopped else "fallback", deciding


@dataclass(slots=True)
class _Column:
    """One budget, for several names that the settings treat alike."""

    budget: Budget  # the first name's
    used: Mapping[str, int]  # lacks those who used nothing
    granted: int
    row: Callable[[int], Json] | None = None  # from the amount used; made once it is needed


class BudgetStatus:
    """For one view: `load` some names, then ask about them. They are accounts, or one account's users.

    The store counts meters in the line that live calls wait in. One report a period gives the levels
    of nearly all of them without that.
    """

    def __init__(self, weir: Weir, now: int, by: Literal["account", "user"], account: str) -> None:
        self._weir = weir
        self._now = now
        self._by = by
        self._account = account
        self._totals: dict[tuple[int, int], dict[str, Totals]] = {}
        self._amounts: dict[tuple[Unit, int, int], dict[str, int]] = {}
        self._columns: dict[str, list[_Column]] = {}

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

    async def load(self, names: Iterable[str]) -> None:
        grants = await self._weir.store.grants(self._now)
        unreported: list[tuple[Meter, str, dict[str, int]]] = []
        async for alike in in_turns(self._alike(names, grants)):
            columns = []
            for budget in await self._budgets(alike[0]):
                meter = budget.meter
                if self._is_reported(meter, alike[0]):
                    used = await self._reported(meter)
                else:
                    used = {}
                    unreported += [(self._meter_of(name, meter, alike[0]), name, used) for name in alike]
                columns.append(_Column(budget, used, grants.get(meter, 0)))
            self._columns |= dict.fromkeys(alike, columns)
        counted = await self._count(meter for meter, _, _ in unreported)
        for meter, name, used in unreported:
            used[name] = counted[meter]

    def own(self, name: str) -> list[Json]:
        """A row for each budget but the pools."""
        rows = []
        for column in self._columns[name]:
            if column.budget.scope != "global":
                column.row = column.row or budget_row_by_use(column.budget, column.granted, self._now)
                rows.append(column.row(column.used.get(name, 0)))
        return rows

    def fullness(self, name: str) -> float:
        """Of the fullest budget but the pools. -1: there is none."""
        fullest = -1.0
        for column in self._columns[name]:
            if column.budget.scope != "global" and column.budget.mode != "off_hours":
                limit = column.budget.limit + column.granted
                fullest = max(fullest, column.used.get(name, 0) / limit if limit else 1)
        return fullest

    def state(self, name: str) -> tuple[State, str]:
        """What any call would meet now, and by which rule. A budget on some calls stops only those."""
        # Grants only add, so the many that are below their plain limit need no reading.
        reached = [
            Reading(column.budget, Level(used, 0, column.granted))
            for column in self._columns[name]
            if (used := column.used.get(name, 0)) >= column.budget.limit
            and not column.budget.meter.is_partial
        ]
        if not reached:
            return "normal", ""
        state, deciding = verdict(self._weir, reached)
        return state, deciding.budget.rule if deciding else ""

    def runs_out_at(self, name: str) -> int | None:
        """When its first enforced budget takes its next step, at the period's mean pace. None: none will."""
        rows = (row for row in self.own(name) if row["mode"] == "enforced")
        return min(filter(None, (row["runs_out_at"] for row in rows)), default=None)

    def history(self, account: str, rule: str) -> int:
        """The tokens of old turns in each call, if they are why the group has run out under that rule."""
        budgets = (column.budget for column in self._columns[account] if column.budget.rule == rule)
        return max((self._weir.histories.to_blame(account, budget) for budget in budgets), default=0)

    def _alike(self, names: Iterable[str], granted: Iterable[Meter]) -> Iterable[list[str]]:
        """Sets of names whose budgets differ only in whose spend they count."""
        apart = set[str]().union(*map(self._whose, granted))
        scopes = PERSONAL if self._by == "user" else ("group",)
        has_own_pace = any(row.pace and row.scope in scopes for row in self._weir.settings.budgets)
        sets: dict[object, list[str]] = {}
        for name in names:
            treatment = self._weir.rules.treatment(name), self._weir.roles.of(self._account, name)
            sets.setdefault(name if has_own_pace or name in apart else treatment, []).append(name)
        return sets.values()

    async def _budgets(self, name: str) -> Sequence[Budget]:
        weir = self._weir
        if self._by == "account":
            covering = await weir.admission.pacing.budgets(caller_of(weir, name), self._now)
            return [budget for budget in covering if budget.pace != "share"]
        covering = await weir.admission.pacing.budgets(caller_of(weir, self._account, name), self._now)
        return [budget for budget in covering if budget.scope in PERSONAL]

    def _whose(self, meter: Meter) -> tuple[str, ...]:
        return meter.accounts if self._by == "account" else meter.users

    def _meter_of(self, name: str, meter: Meter, first: str) -> Meter:
        """Given the meter of the first name that is alike."""
        if self._whose(meter) != (first,):
            return meter
        return meter._replace(accounts=(name,)) if self._by == "account" else meter._replace(users=(name,))

    def _is_reported(self, meter: Meter, name: str) -> bool:
        """Whether this name's line of a report equals the meter."""
        line = ((name,), ()) if self._by == "account" else ((self._account,), (name,))
        return (meter.accounts, meter.users) == line and not meter.is_partial

    async def _reported(self, meter: Meter) -> dict[str, int]:
        if (key := (meter.unit, meter.start, meter.end)) not in self._amounts:
            report = await self.totals(meter.start, meter.end)
            self._amounts[key] = {name: getattr(totals, meter.unit) for name, totals in report.items()}
        return self._amounts[key]

    async def _count(self, meters: Iterable[Meter]) -> dict[Meter, int]:
        distinct = list(set(meters))
        counted: dict[Meter, int] = {}
        for start in range(0, len(distinct), _METERS_A_COUNT):
            some = distinct[start : start + _METERS_A_COUNT]
            levels = await self._weir.store.levels(some)
            counted |= {meter: level.used for meter, level in zip(some, levels, strict=True)}
        return counted
