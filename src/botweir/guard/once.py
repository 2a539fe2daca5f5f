"""Saying a thing once, across restarts and nodes."""

from collections.abc import Callable, Sequence

from ..store.base import Store, Value

_REMEMBERED = 10_000


class Once:
    def __init__(self, store: Store, now: Callable[[], int]) -> None:
        self._store = store
        self._now = now
        self._until: dict[str, int] = {}  # spares the store a flood of repeats

    async def first(self, key: str, life_ms: int) -> bool:
        """True, and then False for `life_ms`."""
        now = self._now()
        if self._until.get(key, 0) > now:
            return False

        def step(values: Sequence[str | None], at: int) -> tuple[Sequence[Value] | None, tuple[bool, int]]:
            if values[0] is None:
                return [Value(str(at + life_ms), at + life_ms)], (True, life_ms)
            return None, (False, int(values[0]) - at)

        is_first, left = await self._store.update([f"mark/{key}"], step)
        if len(self._until) >= _REMEMBERED:
            self._until.clear()
        self._until[key] = now + left
        return is_first
