"""Rollups: the stretches of time by which spend is summed, and which of them make up a range.

They form a tree. Its leaves are hours, cut at the start of the budget day; above them are budget
days, then runs of 4, 16, 64, 256 and 1,024 days, without which ranking all groups over a year would
add up hundreds of thousands of rows. A rollup's number is its start (for an hour, its day's start)
times 64, plus a code. Each remembers its first and last call, so a range needs no knowledge of time
zones, and stays right after the reset time changes.
"""

import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...budget.periods import DAY_MS, HOUR_MS
from ..clean import SEPARATOR

HOUR, DAY, TOP = 0, 1, 6
_CODES = 64
_DAY_CODE = 58  # lower codes number the hours of a day

# The hour rollup of a call, in SQL.
HOUR_OF_CALL = f"(day_start * {_CODES} + at / {HOUR_MS} - day_start / {HOUR_MS})"
DAY_START = f"rollup / {_CODES}"  # of an hour rollup

# The column `labels` joins these names, in SQL. Rows of format 1 have only the first: the rest are unknown.
JOIN = f" || '{SEPARATOR}' || "
TOTALS_LABELS = JOIN.join(("purpose", "plugin"))
MEMBERS_LABELS = JOIN.join(("model", "purpose", "plugin"))
# And the names again, from a row of `totals`.
_SPLIT = f"instr(labels || '{SEPARATOR}', '{SEPARATOR}')"
OF_TOTALS = {"purpose": f"substr(labels, 1, {_SPLIT} - 1)", "plugin": f"substr(labels, {_SPLIT} + 1)"}
# And from a row of `members`.
_REST = f"substr(labels, {_SPLIT} + 1)"
OF_MEMBERS = {"model": OF_TOTALS["purpose"]} | {
    name: sql.replace("labels", _REST) for name, sql in OF_TOTALS.items()
}


class Rollup(NamedTuple):
    number: int
    tier: int
    first: int
    last: int
    detailed: bool = False


def above(tier: int) -> str:
    """SQL for the rollup of this tier that holds the lower rollup in the column `rollup`."""
    if tier == HOUR:
        return "rollup"
    return f"(rollup / {_CODES * _length(tier)} * {_CODES * _length(tier)} + {_DAY_CODE + tier - DAY})"


def hour_of(at: int, day_start: int) -> int:
    """As `HOUR_OF_CALL`."""
    return day_start * _CODES + at // HOUR_MS - day_start // HOUR_MS


def number_at(time: str) -> str:
    """SQL for the last number among the rollups of a day that starts at this time."""
    return f"(min({time}, {2**50}) * {_CODES} + {_CODES - 1})"


def _length(tier: int) -> int:
    return 1 if tier == DAY else DAY_MS << 2 * (tier - DAY)


def _parent(rollup: Rollup) -> int:
    step = _CODES * _length(rollup.tier + 1)
    return rollup.number // step * step + _DAY_CODE + rollup.tier


def _days(db: sqlite3.Connection, start: int, end: int) -> list[Rollup]:
    rows = db.execute(
        "SELECT rollup, tier, first, last FROM rollups"
        " WHERE tier = ? AND rollup BETWEEN ? AND ? AND last >= ? AND first < ?",
        (DAY, (start - 2 * DAY_MS) * _CODES, min(end, 2**50) * _CODES + _CODES, start, end),
    )
    return [Rollup(*row) for row in rows]


def _hours(db: sqlite3.Connection, day: Rollup) -> list[Rollup]:
    rows = db.execute(
        "SELECT rollup, tier, first, last, detailed FROM rollups WHERE rollup BETWEEN ? AND ?",
        (day.number - _DAY_CODE, day.number - 1),
    )
    return [Rollup(*row) for row in rows]


def pieces(db: sqlite3.Connection, edges: Sequence[int]) -> tuple[list[list[int]], list[Rollup]]:
    """The days and hours that lie wholly between each pair of edges, and the hours that an edge cuts."""
    bars: list[list[int]] = [[] for _ in edges[1:]]
    cut = []
    pending = _days(db, edges[0], edges[-1])
    while pending:
        rollup = pending.pop()
        after = bisect_right(edges, rollup.first)
        if after == bisect_right(edges, rollup.last):
            if 0 < after < len(edges):
                bars[after - 1].append(rollup.number)
        elif rollup.tier == DAY:
            pending += _hours(db, rollup)
        else:
            cut.append(rollup)
    return bars, cut


def shortest_sum(db: sqlite3.Connection, start: int, end: int) -> dict[int, int]:
    """Few rollups of any tier, each with a sign, that add up to the hours wholly within the range."""
    below: defaultdict[int, list[Rollup]] = defaultdict(list)
    tops: list[Rollup] = []
    for row in db.execute("SELECT rollup, tier, first, last FROM rollups WHERE tier > ?", (HOUR,)):
        rollup = Rollup(*row)
        (tops if rollup.tier == TOP else below[_parent(rollup)]).append(rollup)

    def terms(rollup: Rollup, inside: bool) -> dict[int, int]:
        """The part of this rollup that is inside the range, or the part that is outside."""
        within = start <= rollup.first and rollup.last < end
        if within or rollup.last < start or rollup.first >= end or rollup.tier == HOUR:
            return {rollup.number: 1} if within == inside else {}
        children = _hours(db, rollup) if rollup.tier == DAY else below[rollup.number]
        added = dict(each(children, inside))
        taken_off = {rollup.number: 1} | {number: -sign for number, sign in each(children, not inside)}
        return min(added, taken_off, key=len)

    def each(rollups: list[Rollup], inside: bool) -> Iterator[tuple[int, int]]:
        for rollup in rollups:
            yield from terms(rollup, inside).items()

    return dict(each(tops, True))
