"""Every change to a ledger, as plain data: so it can wait in a standby ledger or go to another node."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ..base import ActivityLine, Totals
from . import rollups
from .schema import AMOUNTS, CALL, DETAIL, ROWS_A_STATEMENT, execute, insert, mark

# A kind, named in _APPLY, and its rows.
Change = tuple[str, Sequence[Any]]

NOTE_FOLD_MS = 600_000
MOST_NOTES = 2000  # of those that fold, and again of those that do not

# Each call as one row of a rollup.
CALL_AMOUNTS = (
    "1 AS calls, input, cached, output, coalesce(cost, 0) AS cost,"
    " estimated * (input + cached + output) AS estimated, trimmed, cost IS NULL AS unpriced"
)
SUMS = ", ".join(f"sum({name})" for name in Totals._fields)

_ADD = "ON CONFLICT DO UPDATE SET last = max(last, excluded.last), " + ", ".join(
    f"{name} = {name} + excluded.{name}" for name in Totals._fields
)
# The tables that make up a ledger, and how a row joins one that is there already.
MERGES = {
    "slots": "ON CONFLICT DO UPDATE SET first = min(first, excluded.first),"
    " last = max(last, excluded.last), detailed = detailed AND excluded.detailed",
    "totals": _ADD,
    "accounts": _ADD,
    "members": _ADD,
    "calls": "",
    "names": "ON CONFLICT DO UPDATE SET name = excluded.name, at = excluded.at WHERE excluded.at >= at",
    "grants": "ON CONFLICT DO UPDATE SET amount = amount + excluded.amount",
    "batches": "ON CONFLICT DO NOTHING",
    "notes": "",
    "note_counts": "ON CONFLICT DO UPDATE SET times = times + excluded.times",
}


def apply(db: sqlite3.Connection, changes: Iterable[Change]) -> None:
    for kind, rows in changes:
        _APPLY[kind](db, rows)


def is_one_statement(changes: Sequence[Change]) -> bool:
    """Then it is atomic by itself, which spares a lone call half of its work."""
    kind, rows = changes[0]
    return len(changes) == 1 and kind in ("settle", "pledge") and len(rows) <= ROWS_A_STATEMENT


def roll_up(db: sqlite3.Connection) -> None:
    """Move settled calls from the inbox to the detail and the rollups. Needs a transaction."""
    if not db.execute("SELECT 1 FROM inbox WHERE NOT pledged LIMIT 1").fetchone():
        return
    calls_before, members_before = mark(db, "calls_before"), mark(db, "members_before")
    db.execute(
        f"CREATE TEMP TABLE IF NOT EXISTS fresh (slot, account, user, model, purpose, {AMOUNTS}, first, last)"
    )
    execute(
        db,
        f"INSERT INTO fresh SELECT slot, account, user, model, purpose, {SUMS}, min(at), max(at) FROM"
        f" (SELECT {rollups.HOUR_OF_CALL} AS slot, account, CASE WHEN at >= ? THEN user END AS user, model,"
        f" purpose, at, {CALL_AMOUNTS} FROM inbox WHERE NOT pledged) GROUP BY 1, 2, 3, 4, 5",
        (members_before,),
    )
    for tier in (rollups.HOUR, rollups.DAY):
        slot = rollups.above(tier)
        _add(db, "totals", "fresh", slot, "account", "model", "purpose")
        _add(db, "totals", "fresh", slot, "''", "model", "purpose")
        _add(db, "members", "fresh WHERE user IS NOT NULL", slot, "account", "user", "model")
    for tier in range(rollups.TOP + 1):
        slot = rollups.above(tier)
        db.execute(
            f"INSERT INTO slots SELECT {slot}, {tier}, min(first), max(last), min(first) >= ?"
            f" FROM fresh GROUP BY 1 {MERGES['slots']}",
            (calls_before,),
        )
        _add(db, "accounts", "fresh", slot, "account")
    db.execute(
        f"INSERT INTO calls SELECT {DETAIL} FROM inbox WHERE NOT pledged AND at >= ? ORDER BY at",
        (calls_before,),
    )
    db.execute(
        "INSERT INTO names SELECT account, user, nickname, max(at) FROM inbox WHERE NOT pledged"
        " AND nickname != '' AND user != '' AND at >= ? GROUP BY 1, 2 UNION ALL"
        " SELECT account, '', group_name, max(at) FROM inbox WHERE NOT pledged AND group_name != ''"
        f" GROUP BY 1 {MERGES['names']}",
        (members_before,),
    )
    db.execute("DELETE FROM fresh")
    db.execute("DELETE FROM inbox WHERE NOT pledged")


def _add(db: sqlite3.Connection, table: str, source: str, *key: str) -> None:
    groups = ", ".join(str(column + 1) for column in range(len(key)))
    select = f"SELECT {', '.join(key)}, {SUMS}, max(last) FROM {source} GROUP BY {groups}"
    execute(db, f"INSERT INTO {table} {select} {_ADD}")


def _inbox(db: sqlite3.Connection, calls: Sequence[Any], pledged: int) -> None:
    insert(db, f"INSERT OR REPLACE INTO inbox ({CALL}, pledged)", [(*call, pledged) for call in calls])


def _unpledge(db: sqlite3.Connection, call_ids: Sequence[str]) -> None:
    db.executemany("DELETE FROM inbox WHERE id = ? AND pledged", [(call_id,) for call_id in call_ids])


def _book(db: sqlite3.Connection, batches: Sequence[Any]) -> None:
    for batch_id, changes in batches:
        if db.execute("INSERT OR IGNORE INTO batches VALUES (?)", (batch_id,)).rowcount:
            apply(db, changes)


def _past(db: sqlite3.Connection, calls: Sequence[Any]) -> None:
    """Past calls may share an id, and none may replace another in the inbox."""
    roll_up(db)
    seen: set[str] = set()
    rows = []
    for number, call in enumerate(calls):
        rows.append((f"{call[0]}/{number}", *call[1:]) if call[0] in seen else call)
        seen.add(call[0])
    _inbox(db, rows, 0)
    roll_up(db)


def _note(db: sqlite3.Connection, notes: Sequence[Any]) -> None:
    for note in map(ActivityLine._make, notes):
        folded = note.folds and (
            db.execute(
                "UPDATE notes SET at = max(at, :at), until = :until, times = times + :times, detail = :detail"
                " WHERE rowid = (SELECT rowid FROM notes INDEXED BY notes_by_subject"
                " WHERE account = :account AND user = :user AND kind = :kind AND rule = :rule AND folds"
                f" AND at BETWEEN :at - {NOTE_FOLD_MS} AND :at + {NOTE_FOLD_MS} ORDER BY at DESC)",
                note._asdict(),
            ).rowcount
        )
        if not folded:
            insert(db, "INSERT INTO notes", [note])
    for folds in {bool(note[-1]) for note in notes}:
        db.execute(
            "DELETE FROM notes WHERE rowid IN"
            " (SELECT rowid FROM notes WHERE folds = ? ORDER BY at DESC, rowid DESC LIMIT -1 OFFSET ?)",
            (folds, MOST_NOTES),
        )


def _entries(db: sqlite3.Connection, entries: Sequence[Any]) -> None:
    """An entry past a gap only waits in the journal. A standby ledger, though, starts in the middle."""
    for origin, seq, at, changes in entries:
        is_next = db.execute(
            "INSERT INTO origins SELECT ?1, ?2"
            " WHERE ?2 = 1 + coalesce((SELECT seq FROM origins WHERE origin = ?1), 0)"
            " OR EXISTS (SELECT 1 FROM marks WHERE name = 'standby')"
            " ON CONFLICT DO UPDATE SET seq = excluded.seq WHERE excluded.seq > seq",
            (origin, seq),
        ).rowcount
        db.execute("INSERT OR IGNORE INTO journal VALUES (?, ?, ?, ?)", (origin, seq, at, changes))
        if is_next:
            apply(db, json.loads(changes))


def _into(table: str, conflict: str) -> Callable[[sqlite3.Connection, Sequence[Any]], None]:
    return lambda db, rows: insert(db, f"INSERT INTO {table}", rows, conflict)


_APPLY: dict[str, Callable[[sqlite3.Connection, Sequence[Any]], None]] = {
    "settle": partial(_inbox, pledged=0),
    "pledge": partial(_inbox, pledged=1),
    "unpledge": _unpledge,
    "book": _book,
    "past": _past,
    "note": _note,
    "entries": _entries,
    "cells": _into("cells", "ON CONFLICT DO UPDATE SET value = excluded.value, expires = excluded.expires"),
    "marks": _into("marks", "ON CONFLICT DO UPDATE SET value = excluded.value"),
    **{table: _into(table, conflict) for table, conflict in MERGES.items()},
}
