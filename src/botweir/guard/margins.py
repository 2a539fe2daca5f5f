"""What each model's holds have learned, kept across restarts and shared between nodes."""

import json
from collections.abc import Sequence

from ..budget.margins import Margin
from ..budget.periods import DAY_MS
from ..store.base import Store, Value

_MOST_MODELS = 200
# One freak call must not make every later call wait for ever.
_LIFE_MS = 7 * DAY_MS
_FRESH = Margin()


class Margins:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, Margin] = {}
        self._unsaved: dict[str, Margin] = {}

    def of(self, model: str) -> Margin:
        return self._known.get(model, _FRESH)

    def raise_to(self, model: str, margin: Margin) -> None:
        if margin != self.of(model):
            self._known[model] = self._unsaved[model] = margin

    async def sync(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}

        def step(values: Sequence[str | None], now: int) -> tuple[Sequence[Value] | None, dict[str, Margin]]:
            rows = {model: row for model, row in json.loads(values[0] or "{}").items() if row[0] > now}
            for model, margin in unsaved.items():
                stored = Margin(*rows.pop(model, (0, *_FRESH))[1:])
                rows[model] = (now + _LIFE_MS, *stored.merge(margin))
            rows = dict(list(rows.items())[-_MOST_MODELS:])
            cells = [Value(json.dumps(rows), now + _LIFE_MS)] if unsaved else None
            return cells, {model: Margin(*row[1:]) for model, row in rows.items()}

        self._known = await self._store.update(["headrooms"], step) | self._unsaved
