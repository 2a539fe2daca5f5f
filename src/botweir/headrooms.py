"""What each model's holds have learned, kept across restarts and shared between nodes."""

import json
from collections.abc import Sequence

from .budget.ceilings import Headroom
from .budget.periods import DAY_MS
from .store.base import Cell, Store

_MOST_MODELS = 200
# One freak call must not make every later call wait for ever.
_LIFE_MS = 7 * DAY_MS
_FRESH = Headroom()


class Headrooms:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, Headroom] = {}
        self._unsaved: dict[str, Headroom] = {}

    def of(self, model: str) -> Headroom:
        return self._known.get(model, _FRESH)

    def raise_to(self, model: str, headroom: Headroom) -> None:
        if headroom != self.of(model):
            self._known[model] = self._unsaved[model] = headroom

    async def sync(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}

        def step(values: Sequence[str | None], now: int) -> tuple[Sequence[Cell] | None, dict[str, Headroom]]:
            rows = {model: row for model, row in json.loads(values[0] or "{}").items() if row[0] > now}
            for model, headroom in unsaved.items():
                stored = Headroom(*rows.pop(model, (0, *_FRESH))[1:])
                rows[model] = (now + _LIFE_MS, *stored.merge(headroom))
            rows = dict(list(rows.items())[-_MOST_MODELS:])
            cells = [Cell(json.dumps(rows), now + _LIFE_MS)] if unsaved else None
            return cells, {model: Headroom(*row[1:]) for model, row in rows.items()}

        self._known = await self._store.update(["headrooms"], step) | self._unsaved
