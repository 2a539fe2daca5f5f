"""A memory of bounded size."""

from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Keeps at least the last `size` keys that were put, and at most twice as many."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.newest: dict[K, V] = {}
        self._older: dict[K, V] = {}

    def put(self, key: K, value: V) -> None:
        if len(self.newest) >= self._size:
            self._older, self.newest = self.newest, {}
        self.newest[key] = value

    def get(self, key: K) -> V | None:
        return self.newest[key] if key in self.newest else self._older.get(key)

    def keep(self, key: K, make: Callable[[], V]) -> V:
        """The value of a key that is still in use, or a new one."""
        value = self.newest.get(key)
        if value is None:
            self.put(key, value := self._older.get(key) or make())
        return value

    def all(self) -> dict[K, V]:
        return self._older | self.newest
