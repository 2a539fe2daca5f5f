"""Settings changed on one node's dashboard, passed to the others through the store."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..budget.periods import FOREVER_MS
from ..common.atomic import replace_file
from ..settings.describe import describe
from ..store.base import Store, Value

_KEY = "settings/1"  # the number is the format's

# A setting ("timezone"), a field ("event_limit.rate") or a group's row ("groups.900001"), with the time of
# its last change and its value as JSON. A row that was removed is null.
Edits = dict[str, tuple[int, str]]


class SharedSettings:
    """The later edit of each part wins. A node takes an edit once, and it is then its own.

    Each node keeps the edits that it made or took, and gives the store any that it lacks.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._path = store.path.with_suffix(".settings-1.json")
        self._shared = {field.key for field in describe() if not field.about.local}
        self._taken: Edits = {}
        with suppress(OSError, ValueError):  # then the store's edits are taken again
            self._taken = _read(self._path.read_text("utf-8"))

    async def publish(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        old, new = self._parts(before), self._parts(after)
        parts = [part for part in new | old if old.get(part) != new.get(part)]
        if parts:
            edits, now = await self._exchange()
            stamp = max([now, *(at + 1 for at, _ in edits.values())])
            self.taken({part: (stamp, json.dumps(new.get(part))) for part in parts})
            await self._exchange()

    async def news(self) -> Edits:
        """The edits that this node has not taken."""
        edits, _ = await self._exchange()
        return {
            part: edit
            for part, edit in edits.items()
            if edit != self._taken.get(part) and part.partition(".")[0] in self._shared
        }

    def taken(self, edits: Edits) -> None:
        self._taken |= edits
        with suppress(OSError):  # a full disk, which the store reports
            replace_file(self._path, json.dumps(self._taken).encode())

    async def _exchange(self) -> tuple[Edits, int]:
        def step(values: Sequence[str | None], now: int) -> tuple[Sequence[Value] | None, tuple[Edits, int]]:
            edits = _read(values[0] or "{}")
            later = {part: edit for part, edit in self._taken.items() if edit > edits.get(part, (0, ""))}
            edits |= later
            return [Value(json.dumps(edits), now + FOREVER_MS)] if later else None, (edits, now)

        return await self._store.update([_KEY], step)

    def _parts(self, values: Mapping[str, Any]) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        for key in self._shared:
            value = _by_id(values[key]) if key == "groups" else values[key]
            parts |= (
                {f"{key}.{name}": v for name, v in value.items()} if isinstance(value, dict) else {key: value}
            )
        return parts


def apply(edits: Edits, values: dict[str, Any]) -> None:
    values["groups"] = _by_id(values["groups"])
    for part, (_, value) in edits.items():
        key, _, name = part.partition(".")
        (values[key] if name else values)[name or key] = json.loads(value)
    values["groups"] = list(filter(None, values["groups"].values()))


def _by_id(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {row["group_id"]: row for row in rows}


def _read(text: str) -> Edits:
    return {part: (at, value) for part, (at, value) in json.loads(text).items()}
