"""Making a budget last its period, and sharing it fairly.

What is left, divided by the steps that are left, is a step's allowance; a step is a day, or an hour of a
daily budget. Everyone has the same share, which shrinks as spend passes the allowance and grows after a
step that stayed below it.

Within a step a share never grows, so whoever is told to come back at its end is told the truth.
"""

import math
from typing import NamedTuple

from ..caller import PRIVATE, Caller, plain_plugin
from ..common.units import Period
from .meters import Meter
from .periods import DAY_MS, HOUR_MS, Calendar
from .verdict import Budget, Scope

_STEPS: dict[Period, Period] = {"month": "day", "week": "day", "day": "hour"}
_TWIN = 10**6  # apart from the operator's budgets, and so from their grants

_KEPT = 0.75  # of an even step, for each one to come
_MOST_AHEAD = 5  # allowances in one step
_AHEAD_FOR_FEW = 0.4  # of an allowance
_LAST_FOR_FEW = 8
_FOR_NEWCOMERS = 0.2  # of a step's ceiling, at the least
# Shares fall faster than they rise: overspending shuts people out later, and savings carry forward.
_FALL, _MOST_RISE = 3, 4
_LEAST_PART, _MOST_PART = 1e-6, 8.0


class Step(NamedTuple):
    start: int
    end: int
    to_go: int  # steps in the period, this one too

    @classmethod
    def of(cls, budget: Budget, calendar: Calendar, now: int) -> "Step":
        period, whole = _STEPS[budget.period], budget.meter
        start, end = calendar.window(period, now)
        start, end = max(start, whole.start), min(end, whole.end)
        later = (whole.end - end) / (DAY_MS if period == "day" else HOUR_MS)
        return cls(start, end, 1 + math.ceil(later - 0.1))  # summer time adds an hour, not a day

    def meter(self, budget: Budget) -> Meter:
        return budget.meter._replace(start=self.start, end=self.end, twin=_TWIN)


class Plan(NamedTuple):
    """What is fixed when a step begins. All nodes go by the first that is stored."""

    step: Step
    even: float  # what was left for each step when pacing began
    part: float  # of the allowance that one person may have
    before: int  # spent in this step before pacing began

    @classmethod
    def first(cls, step: Step, left: int, before: int) -> "Plan":
        return cls(step, max(left, 1) / step.to_go, 1.0, before)


class Pace:
    """A plan, and where the budget stands now."""

    def __init__(self, plan: Plan, left: int, in_step: int) -> None:
        """`left` is of the whole budget, and `in_step` is all that this step has spent."""
        self.plan, steps = plan, plan.step.to_go
        self.spent = max(0, in_step - plan.before)
        self.allowance = allowance = max(left + self.spent, 1) / steps
        # Spend that was booked late, as by an import, can put the old plan out of reach.
        self._even = plan.even if allowance >= 0.9 * _KEPT * plan.even else allowance
        kept = (steps - 1) * min(allowance, _KEPT * self._even)
        # The most that this step may spend.
        self.ceiling = max(1, round(min(allowance * steps - kept, _MOST_AHEAD * allowance)))
        # Large shares mean few people. They do not come every day, so they may run ahead and leave less.
        self._few = min(plan.part, 1)
        self._aim = min((1 + _AHEAD_FOR_FEW * self._few) * allowance, (1 - _FOR_NEWCOMERS) * self.ceiling)
        self._thrift = self._aim / self.spent if self.spent else _MOST_RISE

    @property
    def share(self) -> int:
        """Never 0, so that a first call passes."""
        fair = self.plan.part * self._aim * min(1, self._thrift) ** _FALL
        # Near the ceiling shares fall to nothing, so that the rest goes to those who have not spoken.
        last = max(0, self.ceiling - self.spent) ** 2 / self.ceiling * max(1, _LAST_FOR_FEW * self._few)
        return max(1, int(min(fair, last)))

    def next(self, step: Step) -> Plan:
        """Given that this is how the step ended."""
        thrift = self._thrift
        change = thrift**_FALL if thrift < 1 else min(thrift, _MOST_RISE)
        idle = max(0, self.plan.step.to_go - step.to_go - 1)
        part = min(max(self.plan.part * change * _MOST_RISE**idle, _LEAST_PART), _MOST_PART)
        return Plan(step, self._even, part, 0)


def step_budget(budget: Budget, pace: Pace) -> Budget:
    """What all of a paced budget's callers together may spend in this step."""
    limit = pace.plan.before + pace.ceiling
    return budget._replace(
        period=_STEPS[budget.period],
        meter=pace.plan.step.meter(budget),
        limit=limit,
        hard=budget.hard and limit,
        pace="step",
    )


def share_budget(step: Budget, caller: Caller, share: int, *, has_fallback: bool) -> Budget:
    """One member's part of a step. Work that is for no member is its plugin's, or else its chat's."""
    scope: Scope
    accounts: tuple[str, ...] = (caller.account,)
    plugins = step.meter.plugins
    if caller.user:
        scope = "private" if caller.account == PRIVATE else "member"
    elif caller.plugin:
        scope, accounts, plugins = "plugin", step.meter.accounts, (plain_plugin(caller.plugin),)
    else:
        scope, plugins = "group" if caller.in_group else "unattributed", plugins or ("",)
    meter = step.meter._replace(accounts=accounts, users=(caller.user,), plugins=plugins)
    hard = step.hard and share * (2 if has_fallback else 1)
    return step._replace(scope=scope, meter=meter, limit=share, hard=hard, pace="share")
