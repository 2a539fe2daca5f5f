"""Lines of activity in a ledger. Repeats fold into one line here."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...budget.periods import HOUR_MS
from ..base import ActivityLine, Name
from ..clean import clamp, clean_line, clean_text
from .records import COLUMNS, Change
from .schema import insert

_FOLD_MS = 600_000
_MOST = 2000  # of the lines that fold, and again of those that do not
_FOLD = (
    "UPDATE activity SET at = max(at, :at), until = :until, times = times + :times, detail = :detail"
    " WHERE rowid = (SELECT rowid FROM activity INDEXED BY activity_by_subject"
    " WHERE account = :account AND user = :user AND kind = :kind AND rule = :rule AND folds"
    f" AND at BETWEEN :at - {_FOLD_MS} AND :at + {_FOLD_MS} ORDER BY at DESC)"
)


def occurred(lines: Sequence[ActivityLine], names: Sequence[Name] = ()) -> list[Change]:
    lines, counts = [clean_line(line) for line in lines], Counter[tuple[int, str]]()
    for line in lines:
        counts[line.at - line.at % HOUR_MS, line.kind] += line.times
    changes: list[Change] = [
        ("occurred", lines),
        ("activity_counts", [(*key, times) for key, times in counts.items()]),
    ]
    if names:
        changes.append(("names", [(*map(clean_text, name[:3]), clamp(name.at)) for name in names]))
    return changes


def fold_in(db: sqlite3.Connection, rows: Sequence[Any]) -> None:
    lines = [ActivityLine._make(row) for row in rows]
    for line in lines:
        if not (line.folds and db.execute(_FOLD, line._asdict()).rowcount):
            insert(db, f"INSERT INTO activity ({COLUMNS['activity']})", [line])
    for folds in {bool(line.folds) for line in lines}:
        db.execute(
            "DELETE FROM activity WHERE rowid IN"
            " (SELECT rowid FROM activity WHERE folds = ? ORDER BY at DESC, rowid DESC LIMIT -1 OFFSET ?)",
            (folds, _MOST),
        )
