"""Slots: the stretches of time by which spend is rolled up, and which of them make up a range.

Slots form a tree. Its leaves are hours, cut at the start of the budget day; above them are budget
days, then runs of 4, 16, 64, 256 and 1,024 days. A slot's number is its start (for an hour, its day's
start) times 64, plus a code. Each slot remembers its first and last call, so a range needs no
knowledge of time zones, and stays right after the reset time changes.
"""

import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...budget.periods import DAY_MS, HOUR_MS

HOUR, DAY, TOP = 0, 1, 6
_CODES = 64
_DAY_CODE = 58  # lower codes number the hours of a day

# The hour slot of a call, in SQL.
HOUR_OF_CALL = f"(day_start * {_CODES} + at / {HOUR_MS} - day_start / {HOUR_MS})"


class Slot(NamedTuple):
    number: int
    tier: int
    first: int
    last: int
    detailed: bool = False


def above(tier: int) -> str:
    """SQL for the slot of this tier that holds the lower slot in the column `slot`."""
    if tier == HOUR:
        return "slot"
    return f"(slot / {_CODES * _length(tier)} * {_CODES * _length(tier)} + {_DAY_CODE + tier - DAY})"


def _length(tier: int) -> int:
    return 1 if tier == DAY else DAY_MS << 2 * (tier - DAY)


def _parent(slot: Slot) -> int:
    step = _CODES * _length(slot.tier + 1)
    return slot.number // step * step + _DAY_CODE + slot.tier


def _days(db: sqlite3.Connection, start: int, end: int) -> list[Slot]:
    rows = db.execute(
        "SELECT slot, tier, first, last FROM slots"
        " WHERE tier = ? AND slot BETWEEN ? AND ? AND last >= ? AND first < ?",
        (DAY, (start - 2 * DAY_MS) * _CODES, min(end, 2**50) * _CODES + _CODES, start, end),
    )
    return [Slot(*row) for row in rows]


def _hours(db: sqlite3.Connection, day: Slot) -> list[Slot]:
    rows = db.execute(
        "SELECT * FROM slots WHERE slot BETWEEN ? AND ?", (day.number - _DAY_CODE, day.number - 1)
    )
    return [Slot(*row) for row in rows]


def pieces(db: sqlite3.Connection, edges: Sequence[int]) -> tuple[list[list[int]], list[Slot]]:
    """The days and hours that lie wholly between each pair of edges, and the hours that an edge cuts."""
    bars: list[list[int]] = [[] for _ in edges[1:]]
    cut = []
    pending = _days(db, edges[0], edges[-1])
    while pending:
        slot = pending.pop()
        after = bisect_right(edges, slot.first)
        if after == bisect_right(edges, slot.last):
            if 0 < after < len(edges):
                bars[after - 1].append(slot.number)
        elif slot.tier == DAY:
            pending += _hours(db, slot)
        else:
            cut.append(slot)
    return bars, cut


def shortest_sum(db: sqlite3.Connection, start: int, end: int) -> dict[int, int]:
    """Few slots of any tier, each with a sign, that add up to the hours wholly within the range."""
    below: defaultdict[int, list[Slot]] = defaultdict(list)
    tops: list[Slot] = []
    for row in db.execute("SELECT slot, tier, first, last FROM slots WHERE tier > ?", (HOUR,)):
        slot = Slot(*row)
        (tops if slot.tier == TOP else below[_parent(slot)]).append(slot)

    def terms(slot: Slot, inside: bool) -> dict[int, int]:
        """The part of this slot that is inside the range, or the part that is outside."""
        within = start <= slot.first and slot.last < end
        if within or slot.last < start or slot.first >= end or slot.tier == HOUR:
            return {slot.number: 1} if within == inside else {}
        children = _hours(db, slot) if slot.tier == DAY else below[slot.number]
        added = dict(each(children, inside))
        taken_off = {slot.number: 1} | {number: -sign for number, sign in each(children, not inside)}
        return min(added, taken_off, key=len)

    def each(slots: list[Slot], inside: bool) -> Iterator[tuple[int, int]]:
        for slot in slots:
            yield from terms(slot, inside).items()

    return dict(each(tops, True))
