"""Settings changed on one node's dashboard, passed to the others through the store."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..budget.periods import DAY_MS
from ..store.base import Cell, Store
from .describe import describe

_KEY = "settings"
_LIFE_MS = 3650 * DAY_MS


class SharedSettings:
    """Each key carries the time of its last change. A node takes a change once, and it is then its own."""

    def __init__(self, store: Store, data_dir: Path) -> None:
        self._store = store
        self._path = data_dir / "shared-settings-seen"
        self._shared = {field.key for field in describe() if not field.about.local}

    async def publish(self, changed: Mapping[str, Any]) -> None:
        def step(values: Sequence[str | None], now: int) -> tuple[Sequence[Cell], None]:
            keys = json.loads(values[0] or "{}")
            stamp = max([now, *(at + 1 for at, _ in keys.values())])
            keys |= {key: (stamp, value) for key, value in changed.items() if key in self._shared}
            return [Cell(json.dumps(keys), now + _LIFE_MS)], None

        await self._store.update([_KEY], step)

    async def news(self) -> tuple[dict[str, Any], int]:
        """The changes that this node has not taken, and the stamp to pass to `taken`."""
        keys = json.loads(await self._store.update([_KEY], lambda values, _: (None, values[0] or "{}")))
        seen = int(self._path.read_text() or 0) if self._path.exists() else 0
        news = {key: value for key, (at, value) in keys.items() if at > seen and key in self._shared}
        return news, max((at for at, _ in keys.values()), default=0)

    def taken(self, stamp: int) -> None:
        self._path.write_text(str(stamp))
