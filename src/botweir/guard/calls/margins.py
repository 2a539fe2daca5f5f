"""Each model's margin, kept across restarts and shared between nodes."""

import json
from collections.abc import Sequence

from ...budget.margins import Margin
from ...budget.periods import DAY_MS
from ...llm.size import Size
from ...llm.usage import Usage
from ...store.base import Value
from ..core import Core

_MOST_MODELS = 200
# A model that has not been called for this long is a stranger again.
_LIFE_MS = 7 * DAY_MS


class Margins:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._stored: dict[str, Margin] = {}
        self._unsaved: dict[str, Margin] = {}

    def of(self, model: str) -> Margin:
        known = self._unsaved.get(model) or self._stored.get(model)
        return known or Margin(self._core.settings.admission.output_allowance)

    def learn(self, model: str, size: Size, usage: Usage) -> None:
        self._unsaved[model] = self.of(model).after(size, usage)

    async def sync(self) -> None:
        saving, before = dict(self._unsaved), self._stored

        def step(values: Sequence[str | None], now: int) -> tuple[Sequence[Value] | None, dict[str, Margin]]:
            rows = {model: row for model, row in json.loads(values[0] or "{}").items() if row[0] > now}
            for model, margin in saving.items():
                stored = Margin(*rows.pop(model)[1:]) if model in rows else None
                # What another node has learned meanwhile counts too.
                merged = margin.merge(stored) if stored and stored != before.get(model) else margin
                rows[model] = (now + _LIFE_MS, *merged)
            rows = dict(list(rows.items())[-_MOST_MODELS:])
            updated = [Value(json.dumps(rows), now + _LIFE_MS)] if saving else None
            return updated, {model: Margin(*row[1:]) for model, row in rows.items()}

        self._stored = await self._core.store.update(["margins"], step)
        for model, margin in saving.items():
            if self._unsaved.get(model) is margin:
                del self._unsaved[model]
            elif model in self._unsaved and self._stored.get(model, margin) != margin:
                self._unsaved[model] = self._unsaved[model].merge(self._stored[model])
