"""Every change to a ledger, as plain data: so it can wait in a standby ledger or go to another node."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ...budget.lots import LOT_AMOUNTS, Lot
from ..base import Totals
from ..clean import signed
from . import activity, lots, prompts, rollups
from .records import CALL, COLUMNS, DETAIL, Change, decode
from .schema import ROWS_A_STATEMENT, execute, fact, insert

# What one call adds to each field of `Totals`, in SQL, unless that is its own field of the same name.
_OF_CALL = {
    "calls": "1",
    "cost": "coalesce(cost, 0)",
    "estimated": "estimated * (input + cached + output)",
    "unpriced": "cost IS NULL",
    "guessed": lots.GUESSED,
}
CALL_AMOUNTS = ", ".join(f"{_OF_CALL.get(name, name)} AS {name}" for name in Totals._fields)
AMOUNTS = ", ".join(Totals._fields)
SUMS = ", ".join(f"sum({name})" for name in Totals._fields)

_FRESH = "rollup, account, user, model, purpose, plugin"
_ZEROS = ", ".join(f"{name} DEFAULT 0" for name in Totals._fields)
_MAKE_FRESH = f"CREATE TEMP TABLE IF NOT EXISTS fresh ({_FRESH}, {_ZEROS}, first, last)"
_ADD = "DO UPDATE SET last = max(last, excluded.last), " + ", ".join(
    f"{name} = {name} + excluded.{name}" for name in Totals._fields
)
# The tables that make up a ledger, and how a row joins one that is there already.
# SQLite before 3.35 must be told the key.
MERGES = {
    "rollups": "ON CONFLICT (rollup) DO UPDATE SET first = min(first, excluded.first),"
    " last = max(last, excluded.last), detailed = detailed AND excluded.detailed",
    "totals": f"ON CONFLICT (rollup, account, model, labels) {_ADD}",
    "accounts": f"ON CONFLICT (rollup, account) {_ADD}",
    "members": f"ON CONFLICT (rollup, account, user, labels) {_ADD}",
    "calls": "",
    "lots": f"ON CONFLICT ({lots.KEY}) DO UPDATE SET "
    + ", ".join(f"{name} = {name} + excluded.{name}" for name in LOT_AMOUNTS),
    "prompts": prompts.MERGE,
    "names": "ON CONFLICT (account, user) DO UPDATE SET name = excluded.name, at = excluded.at"
    " WHERE excluded.at >= at",
    "grants": "ON CONFLICT (meter) DO UPDATE SET amount = amount + excluded.amount",
    "batches": "ON CONFLICT (id) DO NOTHING",
    "activity": "",
    "activity_counts": "ON CONFLICT (hour, kind) DO UPDATE SET times = times + excluded.times",
}
_REPLACES = {
    "key_values": "ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires",
    "facts": "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
}


def apply(db: sqlite3.Connection, changes: Iterable[Change]) -> None:
    for kind, rows in changes:
        _APPLY[kind](db, rows)


def is_one_statement(changes: Sequence[Change]) -> bool:
    """Then it is atomic by itself, which spares a lone call half of its work."""
    kind, rows = changes[0]
    return len(changes) == 1 and kind in ("settle", "checkpoint") and len(rows) <= ROWS_A_STATEMENT


def roll_up(db: sqlite3.Connection) -> None:
    """Move settled calls from the inbox to the detail and the rollups. Needs a transaction."""
    if not db.execute("SELECT 1 FROM inbox WHERE NOT checkpoint LIMIT 1").fetchone():
        return
    calls_before, members_before = fact(db, "calls_before"), fact(db, "members_before")
    db.execute(_MAKE_FRESH)
    execute(
        db,
        f"INSERT INTO fresh SELECT {_FRESH}, {SUMS}, min(at), max(at) FROM"
        f" (SELECT {rollups.HOUR_OF_CALL} AS rollup, account, CASE WHEN at >= ? THEN user END AS user, model,"
        f" purpose, plugin, at, {CALL_AMOUNTS} FROM inbox WHERE NOT checkpoint) GROUP BY {_FRESH}",
        (members_before,),
    )
    for tier in range(rollups.TOP + 1):
        rollup = rollups.above(tier)
        db.execute(
            f"INSERT INTO rollups SELECT {rollup}, {tier}, min(first), max(last), min(first) >= ?"
            f" FROM fresh GROUP BY 1 {MERGES['rollups']}",
            (calls_before,),
        )
    _spread(db)
    execute(db, prompts.ROLL_UP)
    execute(
        db,
        f"INSERT INTO lots ({COLUMNS['lots']}) SELECT {lots.KEY}, {lots.SUMS} FROM ({lots.OF_INBOX})"
        f" WHERE at >= ? GROUP BY {lots.KEY} {MERGES['lots']}",
        (members_before,),
    )
    db.execute(
        f"INSERT INTO calls ({DETAIL}) SELECT {DETAIL} FROM inbox"
        " WHERE NOT checkpoint AND at >= ? ORDER BY at",
        (calls_before,),
    )
    db.execute(
        "INSERT INTO names SELECT account, user, nickname, max(at) FROM inbox WHERE NOT checkpoint"
        " AND nickname != '' AND user != '' AND at >= ? GROUP BY 1, 2 UNION ALL"
        " SELECT account, '', group_name, max(at) FROM inbox WHERE NOT checkpoint AND group_name != ''"
        f" GROUP BY 1 {MERGES['names']}",
        (members_before,),
    )
    db.execute("DELETE FROM inbox WHERE NOT checkpoint")


def _spread(db: sqlite3.Connection, *, in_totals: bool = True) -> None:
    """Move the rows of `fresh` into members' totals, and as a rule into all others."""
    for tier in (rollups.HOUR, rollups.DAY):
        rollup = rollups.above(tier)
        for account in ("account", "''") if in_totals else ():
            _add(db, "totals", "fresh", rollup, account, "model", rollups.TOTALS_LABELS)
        _add(db, "members", "fresh WHERE user IS NOT NULL", rollup, "account", "user", rollups.MEMBERS_LABELS)
    for tier in range(rollups.TOP + 1) if in_totals else ():
        _add(db, "accounts", "fresh", rollups.above(tier), "account")
    db.execute("DELETE FROM fresh")


def _correct(db: sqlite3.Connection, rows: Sequence[Any]) -> None:
    """A correction changes only money."""
    roll_up(db)
    members_before = fact(db, "members_before")
    every = list(map(Lot._make, rows))
    summed = [lot for lot in every if not lot.call_id]
    db.executemany(
        "UPDATE calls SET cost = ?, seller = ?, price = ?, tariff = ? WHERE at = ? AND id = ?",
        [(lot.cost, lot.seller, lot.price, lot.tariff, lot.at, lot.call_id) for lot in every if lot.call_id],
    )
    kept = [lot[:-1] for lot in summed if lot.at >= members_before]
    apply(db, [("lots", kept)])
    if kept:
        times = [lot[0] for lot in kept]
        db.execute(
            "DELETE FROM lots WHERE at BETWEEN ? AND ? AND NOT (calls OR cost)", (min(times), max(times))
        )
    db.execute(_MAKE_FRESH)
    for in_totals in (True, False):
        # An old lot and its new one make a single row, which halves what each table must add up.
        net: dict[tuple[Any, ...], tuple[int, int, int]] = {}
        for lot in (lot for lot in summed if in_totals == lot.is_in("totals")):
            user = lot.user if lot.is_in("members") and lot.at >= members_before else None
            hour = rollups.hour_of(lot.at, lot.day_start)
            key = hour, lot.account, user, lot.model, lot.purpose, lot.plugin, lot.at
            cost, guessed, unpriced = net.get(key, (0, 0, 0))
            net[key] = signed(cost + lot.cost), signed(guessed + lot.guessed), unpriced + lot.unpriced
        if net:
            columns = f"{_FRESH}, last, cost, guessed, unpriced"
            insert(db, f"INSERT INTO fresh ({columns})", [key + sums for key, sums in net.items()])
            _spread(db, in_totals=in_totals)


def _add(db: sqlite3.Connection, table: str, source: str, *key: str) -> None:
    groups = ", ".join(str(column + 1) for column in range(len(key)))
    select = f"SELECT {', '.join(key)}, {SUMS}, max(last) FROM {source} GROUP BY {groups}"
    execute(db, f"INSERT INTO {table} ({COLUMNS[table]}) {select} {MERGES[table]}")


def _inbox(db: sqlite3.Connection, calls: Sequence[Any], checkpoint: int) -> None:
    insert(db, f"INSERT OR REPLACE INTO inbox ({CALL}, checkpoint)", [(*call, checkpoint) for call in calls])


def _release(db: sqlite3.Connection, call_ids: Sequence[Any]) -> None:
    db.executemany("DELETE FROM inbox WHERE id = ? AND checkpoint", call_ids)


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


def _entries(db: sqlite3.Connection, entries: Sequence[Any]) -> None:
    """An entry past a gap only waits in the journal. A standby ledger, though, starts in the middle."""
    for origin, seq, at, changes in entries:
        is_next = db.execute(
            "INSERT INTO origins SELECT ?1, ?2"
            " WHERE ?2 = 1 + coalesce((SELECT seq FROM origins WHERE origin = ?1), 0)"
            " OR EXISTS (SELECT 1 FROM facts WHERE name = 'standby')"
            " ON CONFLICT (origin) DO UPDATE SET seq = excluded.seq WHERE excluded.seq > seq",
            (origin, seq),
        ).rowcount
        db.execute("INSERT OR IGNORE INTO journal VALUES (?, ?, ?, ?)", (origin, seq, at, changes))
        if is_next:
            apply(db, decode(changes))


def _into(table: str, conflict: str) -> Callable[[sqlite3.Connection, Sequence[Any]], None]:
    return lambda db, rows: insert(db, f"INSERT INTO {table} ({COLUMNS[table]})", rows, conflict)


_APPLY: dict[str, Callable[[sqlite3.Connection, Sequence[Any]], None]] = {
    "settle": partial(_inbox, checkpoint=0),
    "checkpoint": partial(_inbox, checkpoint=1),
    "release": _release,
    "book": _book,
    "past": _past,
    "corrected": _correct,
    "occurred": activity.fold_in,
    "entries": _entries,
    **{table: _into(table, conflict) for table, conflict in (MERGES | _REPLACES).items()},
}
