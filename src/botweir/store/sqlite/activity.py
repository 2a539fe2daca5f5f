"""Notes on their way to the ledger, folded so that a flood costs few writes."""

from collections import Counter
from collections.abc import Sequence

from ...budget.periods import HOUR_MS
from ..base import ActivityLine
from .changes import NOTE_FOLD_MS, Change
from .clean import clean_note

_MOST = 500  # different folding notes between two drains; the rest are only counted


class NoteBuffer:
    def __init__(self) -> None:
        self._notes: list[ActivityLine] = []
        self._places: dict[tuple[str, str, str, str], int] = {}
        self._counts: Counter[tuple[int, str]] = Counter()

    def add(self, notes: Sequence[ActivityLine]) -> None:
        for note in map(clean_note, notes):
            self._counts[note.at - note.at % HOUR_MS, note.kind] += note.times
            if note.folds:
                place = self._places.get(note[1:5])
                if place is not None and abs(note.at - (last := self._notes[place]).at) <= NOTE_FOLD_MS:
                    self._notes[place] = note._replace(
                        at=max(note.at, last.at), times=last.times + note.times
                    )
                    continue
                if len(self._places) >= _MOST:
                    continue
                self._places[note[1:5]] = len(self._notes)
            self._notes.append(note)

    def drain(self) -> list[Change]:
        if not self._counts:
            return []
        changes: list[Change] = [
            ("note", self._notes),
            ("note_counts", [(*key, times) for key, times in self._counts.items()]),
        ]
        self._notes, self._places, self._counts = [], {}, Counter()
        return changes
