"""A conversation that stays as the bytes that were sent. Few of its messages are ever read."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

# Of one message: its role, a hash of its text, its weight, its bytes of text and the dense ones among them,
# and what is attached. A plain tuple, since there are very many.
Measure = tuple[str, int, int, int, int, tuple[tuple[str, int], ...]]


class RawHistory(Sequence[Any]):
    """A message is decoded when it is asked for, so to go through them all is slow."""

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

    def kept(self, indices: Iterable[int], first: int) -> "RawHistory":
        """The messages at `indices`, and then all from `first` on."""
        pieces, measures = [], []
        for index in indices:
            pieces.append(self.pieces[index])
            measures.append(self.measures[index])
        return RawHistory(pieces + self.pieces[first:], measures + self.measures[first:], self._read)
