"""Dropping old detail, in steps short enough that no decision waits long for the writer."""

import json
import sqlite3

from ...budget.meters import Call
from ...budget.periods import DAY_MS
from ..base import Retention
from .changes import apply, roll_up
from .rollups import DAY
from .schema import to_json

_STEP = 2000
_NOTE_COUNTS_LIFE_MS = 400 * DAY_MS


def begin(db: sqlite3.Connection, retention: Retention, now: int) -> None:
    roll_up(db)
    apply(db, [("marks", list(retention._asdict().items()))])
    db.execute("UPDATE slots SET detailed = 0 WHERE detailed AND first < ?", (retention.calls_before,))
    db.execute("DELETE FROM names WHERE user != '' AND at < ?", (retention.members_before,))
    db.execute("DELETE FROM grants WHERE until < ?", (min(retention.members_before, now),))
    db.execute("DELETE FROM note_counts WHERE hour < ?", (now - _NOTE_COUNTS_LIFE_MS,))


def step(db: sqlite3.Connection, retention: Retention) -> bool:
    """Returns whether there may be more to drop."""
    calls = db.execute(
        "DELETE FROM calls WHERE rowid IN (SELECT rowid FROM calls WHERE at < ? LIMIT ?)",
        (retention.calls_before, _STEP),
    )
    # The plus sheds the column's affinity, which would force a scan.
    members = db.execute(
        "DELETE FROM members WHERE (slot, account, user, model) IN (SELECT slot, account, user, model"
        " FROM members WHERE slot IN (SELECT +slot FROM slots WHERE tier <= ?1 AND first < ?2)"
        " AND last < ?2 LIMIT ?3)",
        (DAY, retention.members_before, _STEP),
    )
    return _STEP in (calls.rowcount, members.rowcount)


def spooled_excerpts(db: sqlite3.Connection, before: int) -> bool:
    """Blank them in a standby ledger's spool. Returns whether there may be more."""
    rows = db.execute(
        "SELECT seq, changes FROM spool WHERE at BETWEEN 1 AND ? LIMIT ?", (before, _STEP)
    ).fetchall()
    for seq, changes in rows:
        db.execute("UPDATE spool SET at = 0, changes = ? WHERE seq = ?", (_without_excerpts(changes), seq))
    return len(rows) == _STEP


def _without_excerpts(text: str) -> str:
    changes = json.loads(text)
    for kind, rows in changes:
        for row in rows:
            if kind in ("settle", "pledge"):
                row[Call._fields.index("excerpt")] = ""
            elif kind == "entries":
                row[-1] = _without_excerpts(row[-1])
    return to_json(changes)


def old_entries(db: sqlite3.Connection, before: int) -> bool:
    """Returns whether there may be more to drop."""
    sql = "DELETE FROM journal WHERE rowid IN (SELECT rowid FROM journal WHERE at <= ? LIMIT ?)"
    return db.execute(sql, (before, _STEP)).rowcount == _STEP


def expired_cells(db: sqlite3.Connection, now: int) -> bool:
    """Returns whether there may be more to drop."""
    sql = "DELETE FROM cells WHERE key IN (SELECT key FROM cells WHERE expires <= ? LIMIT ?)"
    return db.execute(sql, (now, _STEP)).rowcount == _STEP
