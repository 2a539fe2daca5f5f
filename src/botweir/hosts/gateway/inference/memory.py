"""Recent messages, found by their words. They are kept nowhere else, and not for long."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain, count, islice, pairwise, repeat

from .heard import Chat, Heard, Key, Match
from .words import Passage, words_of

KEPT_MS = 600_000
MOST_MESSAGES = 20_000
MOST_CHARACTERS = 1_000_000

_KEY_LENGTH = 6
_MOST_KEYS = 16
_PER_KEY = 6
_MOST_TRIED = 8
_LATEST_TALK = 8


class Shelf:
    """Each message is filed under a few of its phrases, so a search does not grow with the chats."""

    def __init__(self) -> None:
        self.kept: deque[Heard] = deque()
        self._filed: dict[Key, dict[Heard, None]] = {}
        self._characters = 0

    def add(self, heard: Heard, keys: list[Key]) -> None:
        self.kept.append(heard)
        self._characters += len(heard.message.text)
        heard.keys, filed = keys, self._filed
        for key in keys:
            if key in filed:
                filed[key][heard] = None
            else:
                filed[key] = {heard: None}

    def rarest_keys(self, heard: Heard) -> list[Key]:
        """Enough of them to find a question whichever of its ends the bot takes off."""
        keys: list[Key] = []
        words = heard.words
        # The first word may be a command, which the bot takes off; in Chinese, only its start may be.
        if ends := words[1:] if len(words) < 18 else [*words[1:9], "", *words[-8:]]:
            keys += filter(all, pairwise(ends))
            if len(heard.texts) > 1 and len(runs := heard.runs) > 1:
                keys = [pair for pair in keys if any(" ".join(pair) in run for run in runs)]
            if len(words) < 4 or not keys:
                keys += [word[-_KEY_LENGTH:] for word in ends]
            if len(keys) > 2:
                keys = sorted(keys, key=lambda key: len(self._filed.get(key, ())))[:2]
        if 0 < len(words) < 3:
            first = words[0]
            keys.append(first[-_KEY_LENGTH:])
            if not first.isascii():
                keys += [first[-length:] for length in range(2, min(len(first), _KEY_LENGTH))]
        return [*dict.fromkeys(keys)] if ends else keys

    def file(self, heard: Heard, key: Key) -> None:
        if heard.keys is not None and key not in heard.keys and len(heard.keys) < _MOST_KEYS:
            heard.keys.append(key)
            self._filed.setdefault(key, {})[heard] = None

    def under(self, key: Key) -> list[Heard]:
        """The newest few."""
        return [*islice(reversed(self._filed.get(key, {})), _PER_KEY)]

    def under_any(self, keys: Iterable[Key]) -> list[Heard]:
        return [heard for key in self._filed.keys() & keys for heard in self.under(key)]

    def take_expired(self, now: int) -> Heard | None:
        """Remove the oldest message if it is too old, or the shelf too full."""
        kept, filed = self.kept, self._filed
        has_room = len(kept) <= MOST_MESSAGES and self._characters <= MOST_CHARACTERS
        if not kept or (has_room and now - kept[0].came_at <= KEPT_MS):
            return None
        heard = kept.popleft()
        self._characters -= len(heard.message.text)
        keys, heard.keys = heard.keys or [], None
        for key in keys:
            del filed[key][heard]
            if not filed[key]:
                del filed[key]
        return heard

    def search(self, passage: Passage, keys: Iterable[Key]) -> dict[Heard, Match]:
        tried: dict[Heard, None] = {}
        for filed in sorted(filter(None, map(self._filed.get, keys)), key=len):
            tried |= filed if len(filed) <= _PER_KEY else dict.fromkeys(islice(reversed(filed), _PER_KEY))
            if len(tried) >= _MOST_TRIED:
                break
        return {heard: match for heard in tried if (match := heard.match(passage))}


def _quick_key(words: list[str]) -> Key:
    """Most messages are mere talk, which gets one key that is quick to pick: long words are rare."""
    longest = max(words, key=len)
    if len(words) < 3 or not longest.isascii():
        return longest[-_KEY_LENGTH:]
    place = max(2, words.index(longest))  # the bot may take the first word off
    return words[place - 1], words[place]


class Memory:
    def __init__(self, on_forget: Callable[[Heard], None]) -> None:
        self._on_forget = on_forget  # told of each question
        self.chats: dict[str, Chat] = {}
        # Apart, so that no amount of talk pushes a question out.
        self._asks, self._talk = Shelf(), Shelf()
        self._numbers = count(1)

    def __len__(self) -> int:
        return len(self._asks.kept) + len(self._talk.kept)

    def add(self, heard: Heard, now: int) -> None:
        name = heard.message.caller.chat
        heard.chat = chat = self.chats.get(name) or self.chats.setdefault(name, Chat())
        heard.number, heard.came_at, heard.since = next(self._numbers), now, now
        chat.kept += 1
        if heard.is_ask:
            chat.asks.append(heard)
            shelf = self._asks
            shelf.add(heard, shelf.rarest_keys(heard))
            for name in heard.names if heard.is_vague else ():
                for word in words_of(name)[-1:]:
                    shelf.file(heard, ("", word))
        else:
            chat.heard_at = now
            shelf = self._talk
            shelf.add(heard, [_quick_key(heard.words)] if heard.words else [])
        while expired := shelf.take_expired(now):
            self._forget(expired)

    def expire(self, now: int) -> None:
        while expired := self._asks.take_expired(now) or self._talk.take_expired(now):
            self._forget(expired)

    def _forget(self, heard: Heard) -> None:
        chat = heard.chat
        chat.kept -= 1
        if heard.is_ask:
            self._on_forget(heard)
            if chat.asks and chat.asks[0] is heard:
                chat.asks.popleft()
        if chat.refused is heard:
            chat.refused = None
        if not chat.kept:
            del self.chats[heard.message.caller.chat]

    def note_turn(self, heard: Heard, turn: Passage) -> None:
        if heard.is_ask:
            self._asks.file(heard, f" {hash(turn.line)}")

    def with_turn(self, turn: Passage) -> list[Heard]:
        """The questions that have sent this very turn before, as a retry or a tool loop does."""
        return self._asks.under(f" {hash(turn.line)}")

    def named_in(self, turn: Passage) -> list[Heard]:
        """The questions whose calls may show none of their words, but whose senders' names are there."""
        return self._asks.under_any(zip(repeat(""), turn.words))

    def latest_talk(self) -> list[Heard]:
        """Its one key finds talk only if the bot has left it whole, so the newest is worth a closer look."""
        return [*islice(reversed(self._talk.kept), _LATEST_TALK)]

    def search(self, passage: Passage) -> dict[Heard, Match]:
        ends = [word[-_KEY_LENGTH:] for word in passage.words]
        asks = self._asks.search(passage, chain(ends, pairwise(passage.listed)))
        return asks | self._talk.search(passage, chain(ends, pairwise(passage.listed)))
