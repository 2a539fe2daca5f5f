"""Dropping old detail, in steps short enough that no decision waits long for the writer."""

import sqlite3

from ...budget.periods import DAY_MS
from ..base import Retention
from . import prompts
from .changes import apply, roll_up
from .records import decode, encode, without_excerpts
from .rollups import DAY

_STEP = 2000
_ACTIVITY_COUNTS_LIFE_MS = 400 * DAY_MS


def begin(db: sqlite3.Connection, retention: Retention, now: int) -> None:
    roll_up(db)
    apply(db, [("facts", list(retention._asdict().items()))])
    db.execute("UPDATE rollups SET detailed = 0 WHERE detailed AND first < ?", (retention.calls_before,))
    db.execute("DELETE FROM names WHERE user != '' AND at < ?", (retention.members_before,))
    db.execute("DELETE FROM grants WHERE until < ?", (min(retention.members_before, now),))
    db.execute("DELETE FROM activity_counts WHERE hour < ?", (now - _ACTIVITY_COUNTS_LIFE_MS,))


def step(db: sqlite3.Connection, retention: Retention) -> bool:
    """Returns whether there may be more to drop."""
    calls = db.execute(
        "DELETE FROM calls WHERE rowid IN (SELECT rowid FROM calls WHERE at < ? LIMIT ?)",
        (retention.calls_before, _STEP),
    )
    # The plus sheds the column's affinity, which would force a scan.
    members = db.execute(
        "DELETE FROM members WHERE (rollup, account, user, labels) IN (SELECT rollup, account, user, labels"
        " FROM members WHERE rollup IN (SELECT +rollup FROM rollups WHERE tier <= ?1 AND first < ?2)"
        " AND last < ?2 LIMIT ?3)",
        (DAY, retention.members_before, _STEP),
    )
    # Whole quarters of an hour at a time.
    lots = db.execute(
        "DELETE FROM lots WHERE at IN (SELECT at FROM lots WHERE at < ? LIMIT ?)",
        (retention.members_before, _STEP),
    )
    hours = prompts.drop_hours(db, retention.members_before - DAY_MS, _STEP)
    return max(calls.rowcount, members.rowcount, lots.rowcount, hours) >= _STEP


def spooled_excerpts(db: sqlite3.Connection, before: int) -> bool:
    """Blank them in a standby ledger's spool. Returns whether there may be more."""
    rows = db.execute(
        "SELECT seq, changes FROM spool WHERE at BETWEEN 1 AND ? LIMIT ?", (before, _STEP)
    ).fetchall()
    for seq, changes in rows:
        db.execute("UPDATE spool SET at = 0, changes = ? WHERE seq = ?", (_without_excerpts(changes), seq))
    return len(rows) == _STEP


def _without_excerpts(text: str) -> str:
    changes = []
    for kind, rows in decode(text):
        if kind in ("settle", "checkpoint"):
            rows = without_excerpts(rows)
        elif kind == "entries":
            rows = [(*row[:-1], _without_excerpts(row[-1])) for row in rows]
        changes.append((kind, rows))
    return encode(changes)


def old_entries(db: sqlite3.Connection, before: int) -> bool:
    """Returns whether there may be more to drop."""
    sql = "DELETE FROM journal WHERE rowid IN (SELECT rowid FROM journal WHERE at <= ? LIMIT ?)"
    return db.execute(sql, (before, _STEP)).rowcount == _STEP


def expired_values(db: sqlite3.Connection, now: int) -> bool:
    """Returns whether there may be more to drop."""
    sql = "DELETE FROM key_values WHERE key IN (SELECT key FROM key_values WHERE expires <= ? LIMIT ?)"
    return db.execute(sql, (now, _STEP)).rowcount == _STEP
