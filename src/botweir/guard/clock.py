"""The time by which periods are chosen, and how far it can be trusted."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..budget.amounts import duration
from ..budget.periods import DAY_MS, HOUR_MS
from ..common.atomic import replace_file
from ..common.problems import Problems
from ..common.text import Text

# How long a clock may run ahead and be put right with nothing lost.
DAYS_TO_CORRECT = 3

_TO_CORRECT_MS = DAYS_TO_CORRECT * DAY_MS
_JUMP_MS = 5 * 60_000
_LEAP_MS = 12 * HOUR_MS
_SHOWN_MS = HOUR_MS
_SAVE_EVERY_MS = 60_000
_DOUBT_SECONDS = 6 * 3600

_BEHIND = Text(
    "The system clock went back by {gap}. Budgets stay in the current period until it catches up, "
    "for a day at most.",
    "系统时钟回拨了 {gap}。在它追上之前，额度仍按当前周期计算，最长一天。",
)
_JUMPED = Text(
    "The system clock jumped by {gap}. Budgets follow the new time; check that it is right.",
    "系统时钟跳变了 {gap}。额度已按新的时间计算，请确认时间是否正确。",
)


class _Memory(NamedTuple):
    """Kept in a file, since the ledger may be shared with nodes whose clocks differ."""

    spent_at: int = 0  # the latest spend
    leap: tuple[int, int] = (0, 0)  # the latest long stretch between two spends
    behind_since: int | None = None


_FILE = TypeAdapter(_Memory)


class Clock:
    """Milliseconds that stay at the latest spend when the system clock is set back before it."""

    def __init__(self, wall_ns: Callable[[], int], problems: Problems, data_dir: Path) -> None:
        self._wall_ns = wall_ns
        self._problems = problems
        self._path = data_dir / "clock.json"
        self._memory = self._saved = _Memory()
        self._started = self._watched = self.wall()
        self._watched_at = time.monotonic()
        self._jumped = 0
        self._before_leap, self._doubt_ends = 0, 0.0

    def open(self) -> None:
        with suppress(OSError, ValidationError):
            self._memory = self._saved = _FILE.validate_json(self._path.read_bytes())
        if self._memory.spent_at:
            self._doubt_a_leap(self._memory.spent_at)

    def wall(self) -> int:
        return self._wall_ns() // 1_000_000

    def now(self) -> int:
        wall = self._wall_ns() // 1_000_000
        return wall if wall >= self._memory.spent_at else self._while_behind(wall)

    def trusted(self) -> int:
        """The time to delete by. It waits some hours before it believes a leap forward."""
        self.watch()
        return min(self.now(), self._before_leap) if time.monotonic() < self._doubt_ends else self.now()

    def note_spend(self, at: int) -> None:
        spent_at, leap, _ = self._memory
        if at > spent_at:
            before = spent_at or self._started
            # A quiet night must not make it forget a longer leap that may yet be undone.
            longest = leap[1] - leap[0] if at - leap[1] < _TO_CORRECT_MS else _LEAP_MS
            self._memory = _Memory(at, (before, at) if at - before > longest else leap)

    def watch(self) -> None:
        """Tell the operator if the clock has jumped."""
        wall, at = self.wall(), time.monotonic()
        drift = abs(wall - self._watched - (at - self._watched_at) * 1000)
        self._doubt_a_leap(self._watched)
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

    async def keep(self) -> None:
        """Save now and then, on a thread, since the disk may stall."""
        moved = abs(self._memory.spent_at - self._saved.spent_at)
        if moved > _SAVE_EVERY_MS or self._memory.behind_since != self._saved.behind_since:
            await asyncio.to_thread(self.save)

    def save(self) -> None:
        if self._memory != self._saved:
            self._saved = self._memory
            with suppress(OSError):  # the ledger meets the same fault, and reports it
                replace_file(self._path, _FILE.dump_json(self._memory))

    def _doubt_a_leap(self, before: int) -> None:
        if self.wall() - before > _LEAP_MS:
            self._before_leap, self._doubt_ends = before, time.monotonic() + _DOUBT_SECONDS

    def _while_behind(self, wall: int) -> int:
        spent_at, (left, landed), since = self._memory
        is_leap_undone = left - _JUMP_MS < wall < landed and spent_at - landed < _TO_CORRECT_MS
        if is_leap_undone and spent_at - wall > _LEAP_MS:
            self._memory = _Memory(left)
        elif since is None or wall < since:
            self._memory = self._memory._replace(behind_since=wall)
        elif wall - since >= DAY_MS:  # a new allowance is due whichever time was right
            self._memory = _Memory(wall)
        return max(wall, self._memory.spent_at)
