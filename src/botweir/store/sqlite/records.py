"""Changes as data. In memory their rows are plain tuples; stored, they name their fields."""

import json
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from ...budget.lots import LOT_AMOUNTS, LOT_KEY, Lot
from ...budget.meters import Call, Meter
from ...common.compact import to_json
from ..base import ActivityLine, Totals
from .migrations import FORMAT_1_CHANGES, FORMAT_1_TWINS

# A kind, named in FIELDS, and its rows.
Change = tuple[str, Sequence[Any]]

_SUMS = (*Totals._fields, "last")

FIELDS: dict[str, tuple[str, ...]] = {
    "settle": Call._fields,
    "checkpoint": Call._fields,
    "release": ("id",),
    "past": Call._fields,
    "corrected": Lot._fields,
    "book": ("id", "changes"),
    "occurred": ActivityLine._fields,
    "entries": ("origin", "seq", "at", "changes"),  # whose changes are encoded already
    # The rest are rows of the table of that name.
    "key_values": ("key", "value", "expires"),
    "facts": ("name", "value"),
    "rollups": ("rollup", "tier", "first", "last", "detailed"),
    "totals": ("rollup", "account", "model", "labels", *_SUMS),
    "accounts": ("rollup", "account", *_SUMS),
    "members": ("rollup", "account", "user", "labels", *_SUMS),
    # What is left out here goes to `names` and `prompts`.
    "calls": tuple(name for name in Call._fields if name not in ("nickname", "group_name", "prompt")),
    "prompts": ("rollup", "account", "kind", "plugin", "model", "seller", "input", "cached", "calls", "last"),
    "lots": (*LOT_KEY, *LOT_AMOUNTS),
    "names": ("account", "user", "name", "at"),
    "grants": ("meter", "start", "until", "amount"),
    "batches": ("id",),
    "activity": ActivityLine._fields,
    "activity_counts": ("hour", "kind", "times"),
}
COLUMNS = {kind: ", ".join(fields) for kind, fields in FIELDS.items()}
CALL, DETAIL = COLUMNS["settle"], COLUMNS["calls"]

# For a field that was added after a change was stored.
_DEFAULTS: dict[str, Any] = Totals._field_defaults | Call._field_defaults | ActivityLine._field_defaults

detail_of = itemgetter(*map(Call._fields.index, FIELDS["calls"]))


def encode(changes: Iterable[Change]) -> str:
    return to_json(_named(changes))


def decode(text: str | bytes) -> list[Change]:
    """Changes that this format or an earlier one stored."""
    stored = json.loads(text)
    # A part of a format 1 snapshot is a single change.
    return _current([stored] if stored and isinstance(stored[0], str) else stored)


def without_excerpts(calls: Iterable[Sequence[Any]]) -> list[Call]:
    return [Call._make(call)._replace(excerpt="") for call in calls]


def meter_key(meter: Meter) -> str:
    """A field with a default is named only when set, so adding one keeps the keys of earlier grants."""
    defaults = Meter._field_defaults
    more = {name: value for name in sorted(defaults) if (value := getattr(meter, name)) != defaults[name]}
    return to_json([*meter[:6], more] if more else meter[:6])


def parse_meter(key: str) -> Meter:
    values = json.loads(key)
    stored = dict(zip(Meter._fields, values[:6], strict=False), **(values[6] if values[6:] else {}))
    fields: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
    return Meter(**fields)


def _named(changes: Iterable[Change]) -> list[dict[str, Any]]:
    return [
        {
            "kind": kind,
            "fields": " ".join(FIELDS[kind]),
            "rows": [(batch, _named(inner)) for batch, inner in rows] if kind == "book" else rows,
        }
        for kind, rows in changes
    ]


def _current(stored: list[Any]) -> list[Change]:
    changes: list[Change] = []
    for change in stored:
        if isinstance(change, dict):
            kind, names, rows = change["kind"], change["fields"], change["rows"]
        else:
            kind, names = FORMAT_1_CHANGES[change[0]]
            rows = [[row] for row in change[1]] if kind == "release" else change[1]
            if kind == "grants":
                rows = [
                    [meter_key(parse_meter(key)._replace(twin=twin)), *rest]
                    for key, *rest in rows
                    for twin in FORMAT_1_TWINS
                ]
        if (fields := tuple(names.split())) != FIELDS[kind]:
            named = (_DEFAULTS | dict(zip(fields, row, strict=True)) for row in rows)
            rows = [[row[name] for name in FIELDS[kind]] for row in named]
        changes.append(
            (kind, [(batch, _current(inner)) for batch, inner in rows] if kind == "book" else rows)
        )
    return changes
