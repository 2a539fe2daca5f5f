"""The time by which periods are chosen."""

import time
from collections.abc import Callable

from ..budget.amounts import duration
from ..budget.periods import DAY_MS
from ..common.problems import Problems
from ..common.text import Text

_JUMP_MS = 5 * 60_000
_SHOWN_MS = 3_600_000
# A longer step back is taken for a correction; holding out against it would freeze the period for days.
_LONGEST_HELD_MS = 2 * DAY_MS

_BEHIND = Text(
    "The system clock went back by {gap}. Budgets stay in the current period until it catches up.",
    "系统时钟回拨了 {gap}。在它追上之前，额度仍按当前周期计算。",
)
_JUMPED = Text(
    "The system clock jumped by {gap}. Budgets follow the new time; check that it is right.",
    "系统时钟跳变了 {gap}。额度已按新的时间计算，请确认时间是否正确。",
)


class Clock:
    """Milliseconds that do not run backwards, so setting the clock back reopens no past period."""

    def __init__(self, wall_ns: Callable[[], int], problems: Problems) -> None:
        self._wall_ns = wall_ns
        self._problems = problems
        self._latest = self._watched = self.wall()
        self._watched_at = time.monotonic()
        self._jumped = 0

    def wall(self) -> int:
        return self._wall_ns() // 1_000_000

    def now(self) -> int:
        wall = self._wall_ns() // 1_000_000
        if not 0 < self._latest - wall <= _LONGEST_HELD_MS:
            self._latest = wall
        return self._latest

    def resume(self, latest: int) -> None:
        """Carry on from the time of the ledger's latest call."""
        self._latest = max(self._latest, latest)

    def watch(self) -> None:
        """Tell the operator if the clock has jumped."""
        wall, at = self.wall(), time.monotonic()
        drift = abs(wall - self._watched - (at - self._watched_at) * 1000)
        self._watched, self._watched_at = wall, at
        behind = self.now() - wall
        if behind > _JUMP_MS:
            if drift > _JUMP_MS or "clock" not in self._problems.current:
                self._problems.report("clock", _BEHIND.format(gap=duration(behind / 1000)))
        elif drift > _JUMP_MS:
            self._jumped = wall
            self._problems.report("clock", _JUMPED.format(gap=duration(drift / 1000)))
        elif wall - self._jumped > _SHOWN_MS:
            self._problems.clear("clock")
