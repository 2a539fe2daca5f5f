"""Saying a thing once, across restarts and nodes."""

from collections.abc import Callable, Sequence
from math import inf

from ..budget.periods import DAY_MS
from ..common.recent import Recent
from ..store.base import Store, Value

_REMEMBERED = 10_000
_SLACK_MS = 5 * 60_000


class Once:
    def __init__(self, store: Store, now: Callable[[], int]) -> None:
        self._store = store
        self._now = now
        self._until: Recent[str, int] = Recent(_REMEMBERED)  # spares the store a flood of repeats

    async def first(self, key: str, life_ms: int) -> bool:
        """True, and then False for `life_ms`."""
        now = self._now()
        # A brief mark with much more than its life left was made before the clock was set back.
        longest = life_ms + _SLACK_MS if life_ms < DAY_MS else inf
        if 0 < (self._until.get(key) or 0) - now <= longest:
            return False

        def step(values: Sequence[str | None], at: int) -> tuple[Sequence[Value] | None, tuple[bool, int]]:
            if values[0] is None or int(values[0]) - at > longest:
                return [Value(str(at + life_ms), at + life_ms)], (True, life_ms)
            return None, (False, int(values[0]) - at)

        is_first, left = await self._store.update([f"mark/{key}"], step)
        self._until.put(key, now + left)
        return is_first
