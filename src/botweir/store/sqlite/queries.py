"""Sums over one ledger, for meters and for reports."""

import sqlite3
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import from_json

from ...budget.meters import Meter
from ...common.compact import to_json
from ..base import Totals
from ..clean import SEPARATOR
from . import rollups
from .changes import AMOUNTS, CALL_AMOUNTS, SUMS
from .records import meter_key
from .schema import execute

_AMOUNT = {"tokens": "input + cached + output", "cost": "cost", "calls": "calls"}
_LISTED = "IN (SELECT value FROM json_each(?))"
_CALLS = f"(SELECT account, user, model, purpose, plugin, at, day_start, {CALL_AMOUNTS} FROM {{}})"
_CALLS_OF_HOUR = f"{_CALLS.format('calls')} WHERE at BETWEEN ? AND ? AND {rollups.HOUR_OF_CALL} = ?"


def count(db: sqlite3.Connection, meters: Sequence[Meter]) -> list[tuple[int, int]]:
    """What was used and what was granted on each meter."""
    periods = {
        period: rollups.pieces(db, period) for period in {(meter.start, meter.end) for meter in meters}
    }
    counts = []
    for meter in meters:
        (whole,), cut = periods[meter.start, meter.end]
        granted = db.execute("SELECT amount FROM grants WHERE meter = ?", (meter_key(meter),)).fetchone()
        counts.append((_used(db, meter, whole, cut), int(granted[0]) if granted else 0))
    return counts


def _used(db: sqlite3.Connection, meter: Meter, whole: list[int], cut: list[rollups.Rollup]) -> int:
    start, end = meter.start, meter.end

    def add_up(source: str, values: list[object], accounts: Sequence[str], labels: str) -> int:
        for column, names in (("account", accounts), ("user", meter.users)):
            if names:
                source += f" AND {column} {_LISTED if len(names) > 1 else '= ?'}"
                values.append(to_json(names) if len(names) > 1 else names[0])
        rows = execute(db, f"SELECT {labels}, sum({_AMOUNT[meter.unit]}) FROM {source} GROUP BY 1", values)
        return sum(int(used) for names, used in rows if meter.covers(*names.split(SEPARATOR)))

    # An hour that the period cuts, and whose calls are gone, counts whole: never too little.
    whole = whole + [rollup.number for rollup in cut if not rollup.detailed]
    table = (
        "totals" if not meter.users else "members" if meter.accounts else "members INDEXED BY members_by_user"
    )
    accounts = meter.accounts or (() if meter.users else ("",))
    labels = "labels" if meter.users else f"model{rollups.JOIN}labels"
    used = add_up(f"{table} WHERE rollup {_LISTED} AND last >= ?", [to_json(whole), start], accounts, labels)
    for rollup in cut:
        if rollup.detailed:
            within: list[object] = [max(start, rollup.first), min(end - 1, rollup.last), rollup.number]
            used += add_up(_CALLS_OF_HOUR, within, meter.accounts, rollups.MEMBERS_LABELS)
    recent = f"{_CALLS.format('inbox WHERE NOT checkpoint')} WHERE at >= ? AND at < ?"
    return used + add_up(recent, [start, end], meter.accounts, rollups.MEMBERS_LABELS)


def series(db: sqlite3.Connection, by: str, edges: Sequence[int], account: str) -> list[dict[str, Totals]]:
    """Spend between each pair of edges, split by a column."""
    whole, cut = rollups.pieces(db, edges)
    table, column = "members" if by == "user" else "totals", rollups.OF_TOTALS.get(by, by)
    # `totals` sums all accounts under '', which is no use when splitting by account.
    scope = "account = ?" if by not in ("account", "user") else _one_or_all(account)
    if by == "account":
        bars = [_by_account(db, numbers, edges[bar : bar + 2], account) for bar, numbers in enumerate(whole)]
    else:
        # A small sort for each bar is quicker than one large sort.
        source = f"json_each(bar.value) AS part CROSS JOIN {table} ON rollup = +part.value WHERE {scope}"
        of_bar = _joined(f"{column}, {SUMS}", f"{source} GROUP BY {column}")
        texts = in_one_row(db, f"({of_bar})", "json_each(?) AS bar", (account, to_json(whole)))
        bars = [_named(_parted(text)) for (text,) in texts]
    for rollup in cut:
        first = max(bisect_right(edges, rollup.first) - 1, 0)
        if not rollup.detailed:
            source = f"{table} WHERE rollup = ? AND last >= ? AND {scope}"
            _add(bars[first], _split(db, column, source, (rollup.number, edges[0], account)))
            continue
        source = f"{_CALLS_OF_HOUR} AND {_one_or_all(account)}"
        for bar in range(first, min(bisect_right(edges, rollup.last), len(bars))):
            within = max(edges[bar], rollup.first), min(edges[bar + 1] - 1, rollup.last)
            _add(bars[bar], _split(db, by, source, (*within, rollup.number, account)))
    return bars


def _one_or_all(account: str) -> str:
    return "account = ?" if account else "account != ?"


def _by_account(
    db: sqlite3.Connection, whole: list[int], span: Sequence[int], account: str
) -> dict[str, Totals]:
    """`whole` are the days and hours within `span`."""
    # Looking for a shorter sum costs about as much as adding one rollup.
    signs = rollups.shortest_sum(db, *span) if len(whole) > 2 else dict.fromkeys(whole, 1)
    scope = _one_or_all(account)
    if not signs:
        return {}
    if list(signs.values()) == [1]:  # a day, as a rule: nothing to sort or add
        source = f"accounts WHERE rollup = ? AND calls AND {scope}"
        return _named(in_one_row(db, f"account, {AMOUNTS}", source, (*signs, account)))
    terms = ", ".join(f"({number}, {sign})" for number, sign in signs.items())
    sums = ", ".join(f"sum({name} * column2)" for name in Totals._fields)
    source = f"(VALUES {terms}) CROSS JOIN accounts ON rollup = column1 WHERE {scope} GROUP BY account"
    return _named(in_one_row(db, f"account, {sums}", f"{source} HAVING sum(calls * column2)", (account,)))


def _split(db: sqlite3.Connection, by: str, source: str, values: Sequence[object]) -> dict[str, Totals]:
    return _named(in_one_row(db, f"{by}, {SUMS}", f"{source} GROUP BY {by}", values))


def _named(rows: list[list[Any]]) -> dict[str, Totals]:
    """From rows of a name and its amounts. Taking them by column is twice as fast."""
    if not rows:
        return {}
    names, *columns = zip(*rows, strict=True)
    amounts = zip(*(map(int, column) for column in columns), strict=True)
    return dict(zip(names, map(Totals._make, amounts), strict=True))


def in_one_row(db: sqlite3.Connection, columns: str, source: str, values: Sequence[object]) -> Any:
    """Many rows in one step, since each step must win the GIL back from a busy event loop."""
    return _parted(execute(db, _joined(columns, source), values)[0][0])


def _joined(columns: str, source: str) -> str:
    return f"SELECT group_concat(item) FROM (SELECT json_array({columns}) AS item FROM {source})"


def _parted(joined: str | None) -> Any:
    return from_json(f"[{joined or ''}]")


def _add(bar: dict[str, Totals], more: Mapping[str, Totals]) -> None:
    for name, totals in more.items():
        bar[name] = Totals.of((bar.get(name, Totals()), totals))
