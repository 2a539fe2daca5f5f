"""The bot's own words, which tell its call for a "?" or a command from a scheduled job at the same moment.

Words are kept as hashes, since they outlast the messages.
"""

from collections import deque

from ....common.recent import Recent
from .heard import Heard
from .words import Passage, words_of

_PLACEHOLDER = 12  # such as "[图片]" or "<attachment>" weighs less
_TURNS = 8
_HABITS = 200


class Phrasing:
    def __init__(self) -> None:
        self._wrappings: deque[set[int]] = deque(maxlen=2 * _TURNS)  # of turns that quote their question
        self._unprompted: deque[set[int]] = deque(maxlen=2 * _TURNS)  # of those that came for no message
        self._followed: Recent[int, deque[tuple[int, set[int]]]] = Recent(_HABITS)

    def note_wrapping(self, turn: Passage, said: set[str]) -> None:
        if (words := set(map(hash, turn.words - said))) not in self._wrappings:
            self._wrappings.append(words)

    def note_unprompted(self, turn: Passage) -> None:
        if (words := set(map(hash, turn.words))) not in self._unprompted:
            self._unprompted.append(words)

    def note_followed(self, ask: Heard, turn: Passage) -> None:
        turns = self._followed.keep(ask.habit, lambda: deque(maxlen=_TURNS))
        turns.append((ask.number, set(map(hash, turn.words))))

    def is_bare(self, turn: Passage, ask: Heard) -> bool:
        """Whether the turn has next to nothing but what the bot puts round any question."""
        return sum(self._news(turn, ask).values()) < _PLACEHOLDER

    def is_unprompted(self, turn: Passage, ask: Heard) -> bool:
        news = self._news(turn, ask)
        return any(_has_most(words, news) for words in self._unprompted)

    def has_followed(self, turn: Passage, ask: Heard) -> bool:
        """Whether much the same turn came after an earlier message like this one. Once may be chance."""
        news, earlier = self._news(turn, ask), self._followed.get(ask.habit) or ()
        return any(number != ask.number and _has_most(words, news) for number, words in earlier)

    def _news(self, turn: Passage, ask: Heard) -> dict[int, int]:
        """The weight of each word that the wrapping does not explain. Times and ids change with each call."""
        words = turn.words.difference(words_of(ask.message.caller.nickname))
        news = {hash(word): len(word.encode()) for word in words if word.isalpha()}
        return {word: news[word] for word in set(news).difference(*self._wrappings)}


def _has_most(words: set[int], news: dict[int, int]) -> bool:
    return 2 * sum(map(news.__getitem__, words.intersection(news))) > sum(news.values())
