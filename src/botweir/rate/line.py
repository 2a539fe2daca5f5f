"""The order in which waiting messages leave."""

from collections import OrderedDict, deque
from typing import Generic, TypeVar

T = TypeVar("T")


class Line(Generic[T]):
    """Chats of the lowest rank go first, and take turns. Within a chat, nothing overtakes."""

    def __init__(self, ranks: int) -> None:
        self._ranks: list[OrderedDict[str, deque[T]]] = [OrderedDict() for _ in range(ranks)]
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, chat: str, rank: int, item: T) -> None:
        """A chat keeps the best rank of its items, so those ahead of an urgent one hurry too."""
        held = next((held for held, chats in enumerate(self._ranks) if chat in chats), rank)
        if held > rank:
            self._ranks[rank][chat] = self._ranks[held].pop(chat)
        self._ranks[min(held, rank)].setdefault(chat, deque()).append(item)
        self._length += 1

    def pop(self) -> tuple[str, T]:
        chats = next(filter(None, self._ranks))
        chat, items = chats.popitem(last=False)
        item = items.popleft()
        if items:
            chats[chat] = items
        self._length -= 1
        return chat, item
