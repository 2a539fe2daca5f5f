"""Recent messages, found by their words. They are kept nowhere else, and not for long."""

from collections import deque
from itertools import count, islice, pairwise

from .heard import Chat, Heard, Key, Match
from .words import Passage

KEPT_MS = 600_000
MOST_MESSAGES = 20_000
MOST_CHARACTERS = 1_000_000

_KEY_LENGTH = 6
_MOST_KEYS = 16
_PER_KEY = 10
_MOST_TRIED = 16


class Shelf:
    """Each message is filed under a few of its rarest phrases, so a search does not grow with the chats."""

    def __init__(self) -> None:
        self._kept: deque[tuple[int, Heard]] = deque()
        self._filed: dict[Key, dict[Heard, None]] = {}
        self._characters = 0

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, heard: Heard, now: int) -> None:
        self._kept.append((now, heard))
        self._characters += len(heard.message.text)
        heard.keys = keys = self._keys_for(heard.words, heard.runs) if heard.words else []
        filed = self._filed
        for key in keys:
            if key in filed:
                filed[key][heard] = None
            else:
                filed[key] = {heard: None}

    def _keys_for(self, words: list[str], runs: list[str]) -> list[Key]:
        keys: list[Key] = []
        # The first word may be a command, which the bot takes off; in Chinese, only its start may be.
        if ends := words[1:] if len(words) < 18 else [*words[1:9], "", *words[-8:]]:
            keys += filter(all, pairwise(ends))
            if len(runs) > 1:
                keys = [pair for pair in keys if any(" ".join(pair) in run for run in runs)]
            if len(words) < 4 or not keys:
                keys += [word[-_KEY_LENGTH:] for word in ends]
            if len(keys) > 2:
                keys = sorted(keys, key=lambda key: len(self._filed.get(key, ())))[:2]
        if len(words) < 3:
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

    def take_expired(self, now: int) -> Heard | None:
        """Remove the oldest message if it is too old, or the shelf too full."""
        kept, filed = self._kept, self._filed
        has_room = len(kept) <= MOST_MESSAGES and self._characters <= MOST_CHARACTERS
        if not kept or (has_room and now - kept[0][0] <= KEPT_MS):
            return None
        heard = kept.popleft()[1]
        self._characters -= len(heard.message.text)
        keys, heard.keys = heard.keys or [], None
        for key in keys:
            del filed[key][heard]
            if not filed[key]:
                del filed[key]
        return heard

    def search(self, passage: Passage, keys: set[Key]) -> dict[Heard, Match]:
        tried: dict[Heard, None] = {}
        for key in sorted(self._filed.keys() & keys, key=lambda key: len(self._filed[key])):
            tried |= dict.fromkeys(self.under(key))
            if len(tried) >= _MOST_TRIED:
                break
        return {heard: match for heard in tried if (match := heard.match(passage))}


class Memory:
    def __init__(self) -> None:
        self.chats: dict[str, Chat] = {}
        # Apart, so that no amount of talk pushes a question out.
        self._asks, self._talk = Shelf(), Shelf()
        self._numbers = count(1)

    def __len__(self) -> int:
        return len(self._asks) + len(self._talk)

    def add(self, heard: Heard, now: int) -> None:
        name = heard.message.caller.chat
        heard.chat = self.chats.get(name) or self.chats.setdefault(name, Chat())
        heard.chat.kept += 1
        heard.number = next(self._numbers)
        if heard.is_ask:
            heard.chat.asks.append(heard)
        else:
            heard.chat.heard_at = now
        (self._asks if heard.is_ask else self._talk).add(heard, now)
        self.expire(now)

    def expire(self, now: int) -> None:
        while heard := self._asks.take_expired(now) or self._talk.take_expired(now):
            chat = heard.chat
            chat.kept -= 1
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

    def search(self, passage: Passage) -> dict[Heard, Match]:
        keys: set[Key] = {word[-_KEY_LENGTH:] for word in passage.words}
        keys.update(pairwise(passage.listed))
        return self._asks.search(passage, keys) | self._talk.search(passage, keys)
