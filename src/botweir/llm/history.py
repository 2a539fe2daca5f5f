"""The measures of a conversation's messages.

A bot sends all of a conversation again with each turn, so they are remembered, by a hash. No text is.
"""

import marshal
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count, repeat
from operator import not_
from sys import intern
from typing import Any

from .roles import role_of
from .size import Attached, counted, dense_in, size_with, take_apart

_REMEMBERED = 25_000  # messages, and up to as many before them, in about 250 bytes each

Seen = tuple[str, str, tuple[Attached, ...]]  # a message's role, its text and what is attached
# Of one message: its role, a hash, its weight, its bytes of text and the dense ones among them,
# and the counts of what is attached. A plain tuple, since there are very many.
Measure = tuple[str, int, int, int, int, tuple[int, ...]]


class RawHistory(Sequence[Any]):
    """Messages as the bytes that were sent. One is decoded when it is asked for, so reading all is slow."""

    def __init__(self, pieces: list[bytes], measures: list[Measure], read: Callable[[bytes], Any]) -> None:
        self.pieces = pieces  # each message's JSON
        self.measures = measures
        self._read = read

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return RawHistory(self.pieces[index], self.measures[index], self._read)
        return self._read(self.pieces[index])

    def kept(self, indices: Sequence[int], first: int) -> "RawHistory":
        """The messages at `indices`, and then all from `first` on."""
        pieces = [self.pieces[index] for index in indices] + self.pieces[first:]
        measures = [self.measures[index] for index in indices] + self.measures[first:]
        return RawHistory(pieces, measures, self._read)


class Known:
    """Two plain dicts, so that a whole conversation is looked up with no loop in Python."""

    def __init__(self) -> None:
        self._latest: dict[int, Measure] = {}
        self._earlier: dict[int, Measure] = {}

    def measures(self, keys: list[int], seen: Callable[[list[int]], Iterable[Seen]]) -> list[Measure]:
        """`seen` is asked only for new messages, by their indices."""
        found: list[Any] = list(map(self._latest.get, keys))
        new = []
        for index in compress(count(), map(not_, found)):
            if measure := self._earlier.get(keys[index]):
                found[index] = self._keep(keys[index], measure)
            else:
                new.append(index)
        for index, each in zip(new, seen(new), strict=True):
            found[index] = self._keep(keys[index], _measure(each))
        return found

    def _keep(self, key: int, measure: Measure) -> Measure:
        if len(self._latest) >= _REMEMBERED:
            self._latest, self._earlier = {}, self._latest
        self._latest[key] = measure
        return measure


_known = Known()


def measures_of(messages: Sequence[Any]) -> list[Measure]:
    if isinstance(messages, RawHistory):
        return messages.measures
    try:
        # Far quicker than a walk. Version 2 writes equal values alike, whoever else refers to them.
        keys = list(map(hash, map(marshal.dumps, messages, repeat(2))))
    except ValueError:  # an SDK's objects
        seen = list(map(look_at, messages))
        return _known.measures(list(map(hash, seen)), lambda new: map(seen.__getitem__, new))
    return _known.measures(keys, lambda new: (look_at(messages[index]) for index in new))


def look_at(message: object) -> Seen:
    if type(message) is dict and tuple(message) == ("role", "content"):  # nearly all, and they need no walk
        role, content = message.values()
        if role in ("user", "assistant") and type(role) is type(content) is str:
            return intern(role), f"role{role}content{content}", ()
    text, attached = take_apart(message)
    return role_of(message), text, tuple(attached)


def _measure(seen: Seen) -> Measure:
    role, text, attached = seen
    data = text.encode("utf-8", "replace")
    length, dense = len(data), dense_in(data)
    counts = counted(attached) if attached else ()
    weight = size_with(length, dense, counts).weight if counts else length
    return role, hash(seen), weight, length, dense, counts
