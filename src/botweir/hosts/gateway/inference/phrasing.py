"""The bot's own words, which tell its call for a "?" or a command from a scheduled job at the same moment.

Words are kept as hashes, since they outlast the messages.
"""

from collections import deque
from collections.abc import Sequence

from ....common.recent import Recent
from .heard import Heard
from .words import Passage, weight

_LABEL = 12  # such as "user:" weighs less
_TURNS = 8
_HABITS = 200
_MANY_WORDS, _ONE_IN = 40, 7


class Phrasing:
    def __init__(self) -> None:
        self._wrappings: deque[set[int]] = deque(maxlen=2 * _TURNS)  # of turns that quote their question
        self._noted = 0
        self._unprompted: deque[set[int]] = deque(maxlen=2 * _TURNS)  # of those that came for no message
        self._followed: Recent[int, deque[tuple[int, set[int]]]] = Recent(_HABITS)

    def note_wrapping(self, turn: Passage, said: set[str]) -> None:
        self._noted += 1
        # Long turns are dear to note, and what they have in common shows in a sample.
        if len(turn.words) > _MANY_WORDS and self._noted > _TURNS and self._noted % _ONE_IN:
            return
        words = set(map(hash, turn.words))
        words.difference_update(map(hash, said))
        if words not in self._wrappings:
            self._wrappings.append(words)

    def note_unprompted(self, turn: Passage) -> None:
        if (words := set(map(hash, turn.words))) not in self._unprompted:
            self._unprompted.append(words)

    def note_followed(self, ask: Heard, turn: Passage) -> None:
        turns = self._followed.keep(ask.habit, lambda: deque(maxlen=_TURNS))
        turns.append((ask.number, set(map(hash, turn.words))))

    def is_bare(self, turn: Passage, ask: Heard) -> bool:
        """Whether the turn has only what the bot puts round any question, or little more and its "?"."""
        has_marks = ask.marks and ask.marks in turn.text
        return weight(self._news(turn, ask).values()) < (_LABEL if has_marks else 1)

    def is_unprompted(self, turn: Passage, ask: Heard) -> bool:
        return self._is_among(self._unprompted, turn, ask)

    def has_followed(self, turn: Passage, ask: Heard) -> bool:
        """Whether much the same turn came after an earlier message like this one. Once may be chance."""
        earlier = self._followed.get(ask.habit) or ()
        return self._is_among([words for number, words in earlier if number != ask.number], turn, ask)

    def _is_among(self, turns: Sequence[set[int]], turn: Passage, ask: Heard) -> bool:
        if not turns:
            return False
        news = self._news(turn, ask)
        whole = weight(news.values())
        return any(2 * weight(map(news.__getitem__, words.intersection(news))) > whole for words in turns)

    def _news(self, turn: Passage, ask: Heard) -> dict[int, str]:
        """The words that the wrapping does not explain, by hash. Times and ids change with each call."""
        words = [*filter(str.isalpha, turn.words.difference(ask.words, ask.added_words))]
        news = dict(zip(map(hash, words), words, strict=True))
        for known in news.keys() - set(news).difference(*self._wrappings):
            del news[known]
        return news
