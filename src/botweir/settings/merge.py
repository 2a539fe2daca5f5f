"""Two people's changes to one setting, put together where they do not touch the same thing."""

import json
from collections.abc import Hashable
from difflib import SequenceMatcher
from typing import Any

from .budgets import GroupRow
from .describe import describe

_ABSENT = object()


class Clash(Exception):
    pass


def merged(key: str, base: Any, mine: Any, theirs: Any) -> Any:
    """All three are JSON values, as `dump` gives them. Raises Clash."""
    if mine == base or theirs in (base, mine) or not all(isinstance(v, list) for v in (base, mine, theirs)):
        return _one_of(base, mine, theirs)
    old, ours, others = (_named(key, base, side) for side in (base, mine, theirs))
    one = _group if key == "groups" else _one_of
    items = (one(*(side.get(name, _ABSENT) for side in (old, ours, others))) for name in old | others | ours)
    return [item for item in items if item is not _ABSENT]


def _one_of(base: Any, mine: Any, theirs: Any) -> Any:
    if mine == base:
        return theirs
    if theirs in (base, mine):
        return mine
    raise Clash


def _group(base: Any, mine: Any, theirs: Any) -> Any:
    if _ABSENT in (mine, theirs):
        return _one_of(base, mine, theirs)
    base = base if isinstance(base, dict) else {field.key: field.default for field in describe(GroupRow)}
    return {key: _one_of(base.get(key), mine[key], theirs[key]) for key in mine}


def _named(key: str, base: list[Any], items: list[Any]) -> dict[Hashable, Any]:
    """Each under a name that is the same on all sides. A row with no id has that of the row it replaced."""
    if not all(isinstance(item, dict) for item in items):
        return {str(item): item for item in items}
    if key == "groups":
        return {str(row.get("group_id")): row for row in items}
    old, new = ([json.dumps(row, sort_keys=True) for row in rows] for rows in (base, items))
    names: list[Hashable] = []
    for _, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        kept = range(start, end)[: last - first]
        names += [*kept, *new[first + len(kept) : last]]
    return dict(zip(names, items, strict=True))
