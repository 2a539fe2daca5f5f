"""The measures of a conversation's messages.

A bot sends all of a conversation again with each turn, so they are remembered, by a hash. No text is.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .roles import role_of
from .size import Attached, dense_in, size_with, take_apart

_REMEMBERED = 25_000  # messages, and up to as many before them, in about 250 bytes each

# Of one message: its role, a hash of its text, its weight, its bytes of text and the dense ones among them,
# and what is attached. A plain tuple, since there are very many.
Measure = tuple[str, int, int, int, int, tuple[Attached, ...]]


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
    """Look in `latest` first. It is a plain dict, so that a whole conversation can be looked up at once."""

    def __init__(self) -> None:
        self.latest: dict[int, Measure] = {}
        self._earlier: dict[int, Measure] = {}

    def recall(self, key: int, measure: Callable[..., Measure], *arguments: object) -> Measure:
        if len(self.latest) >= _REMEMBERED:
            self.latest, self._earlier = {}, self.latest
        found = self.latest[key] = self._earlier.get(key) or measure(*arguments)
        return found


_known = Known()


def measures_of(messages: Sequence[object]) -> list[Measure]:
    if isinstance(messages, RawHistory):
        return messages.measures
    return [
        _known.latest.get(each[0]) or _known.recall(each[0], measure_of, *each)
        for each in map(marked, messages)
    ]


def marked(message: object) -> tuple[int, str, str, list[Attached]]:
    """Its hash, and what that is made of."""
    role, (text, attached) = role_of(message), take_apart(message)
    return hash((role, text, *attached)), role, text, attached


def measure_of(mark: int, role: str, text: str, attached: list[Attached]) -> Measure:
    data = text.encode("utf-8", "replace")
    length, dense = len(data), dense_in(data)
    weight = size_with(length, dense, attached).weight if attached else length
    return role, mark, weight, length, dense, tuple(attached)
