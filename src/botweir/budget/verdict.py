"""The budget rule: from budgets and their levels to main, fallback, wait or stop."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Literal, NamedTuple

from ..common.units import Period
from .meters import Claim, Level, Meter

State = Literal["normal", "fallback", "stopped"]
Scope = Literal["global", "group", "member", "user", "private", "plugin", "unattributed"]
Mode = Literal["enforced", "observed", "exempt", "off_hours"]
# A paced budget is the "whole". From it follow the ceiling of each "step", and a caller's "share".
Paced = Literal["", "whole", "step", "share"]


class Budget(NamedTuple):
    """A limit on a meter, as it applies to one caller now."""

    rule: str  # the setting that it comes from
    scope: Scope
    period: Period
    meter: Meter
    limit: int
    hard: int | None  # where the fallback ends: `limit` if there is none, None if it is endless
    mode: Mode
    changes_at: int = 0  # when its `hours` and `days` next begin or end. 0: it is always in force
    pace: Paced = ""

    @property
    def is_owners_money(self) -> bool:
        """What the bot costs is not for its members to see."""
        return self.meter.unit == "cost" and self.scope in ("global", "plugin") and self.pace != "share"

    @property
    def until(self) -> int:
        """When it stops holding calls back, once it does. 0: not by itself."""
        if not self.limit:
            return self.changes_at
        return min(self.meter.end, self.changes_at or self.meter.end)


class Reading(NamedTuple):
    budget: Budget
    level: Level

    @property
    def limit(self) -> int:
        """With grants."""
        return self.budget.limit + self.level.granted

    @property
    def hard(self) -> int | None:
        return None if self.budget.hard is None else self.budget.hard + self.level.granted

    @property
    def state(self) -> State:
        """By settled spend alone: holds never say that a quota is spent."""
        if self.level.used < self.limit:
            return "normal"
        return "fallback" if self.hard is None or self.level.used < self.hard else "stopped"

    def has_room(self, amount: int) -> bool:
        """Whether a call that holds `amount` can go now. If not, it waits for a call in flight."""
        bound = self.limit if self.state == "normal" else self.hard
        return self.budget.mode != "enforced" or bound is None or self.level.committed(amount) < bound


def read(budgets: Iterable[Budget], levels: Mapping[Meter, Level]) -> list[Reading]:
    return [Reading(budget, levels[budget.meter]) for budget in budgets]


def strictest(readings: Iterable[Reading]) -> Reading | None:
    """The enforced reading that is furthest gone, and of several stops the one that lasts longest.

    Of equals the first wins, and budgets come narrowest first.
    """
    enforced = (reading for reading in readings if reading.budget.mode == "enforced")
    return max(enforced, key=_severity, default=None)


def _severity(reading: Reading) -> tuple[int, float]:
    if reading.state == "stopped":
        return 2, reading.budget.until or inf
    return int(reading.state == "fallback"), 0


def claims(budgets: Sequence[Budget], amounts: Mapping[Meter, int], *, fallback: bool) -> list[Claim]:
    """Holds, one a meter, that succeed exactly when there is room for the main model (or the fallback)."""
    bounds: dict[Meter, int | None] = {}
    for budget in budgets:
        bound = (budget.hard if fallback else budget.limit) if budget.mode == "enforced" else None
        known = bounds.get(budget.meter)
        bounds[budget.meter] = bound if known is None else known if bound is None else min(known, bound)
    return [Claim(meter, amounts[meter], bound) for meter, bound in bounds.items()]
