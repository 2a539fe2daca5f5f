"""Tells a command, or a wake word, from chat. The cost does not grow with the number of commands."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ....admin import chat
from ....rate.commands import normalise
from ....settings.model import Settings
from ....settings.typed import plain

# Longer than any QQ message, so padding cannot push a command out of sight.
_LONGEST_READ = 20_000
_END = ""


class Intent(NamedTuple):
    # "quota" is ours to answer; "unknown" has a command's prefix, and is the bot's business.
    kind: Literal["command", "quota", "wake", "unknown"]
    text: str = ""  # a command's name, or what follows /quota


class _Trie:
    def __init__(self, words: Iterable[str]) -> None:
        self._root: dict[str, Any] = {}
        self.longest = 0
        for word in words:
            node = self._root
            for character in word:
                node = node.setdefault(character, {})
            node[_END] = word
            self.longest = max(self.longest, len(word))

    def starts(self, text: str) -> list[str]:
        """The words that `text` starts with, longest first."""
        node, found = self._root, []
        for character in text:
            if _END in node:
                found.append(node[_END])
            if character not in node:
                break
            node = node[character]
        else:
            if _END in node:
                found.append(node[_END])
        return found[::-1]


class Vocabulary:
    def __init__(self, settings: Settings, limited: Iterable[str]) -> None:
        """`limited` has the normalised names and aliases of the `commands` rows."""
        prefixes = [normalise(prefix) for prefix in settings.command_prefixes]
        wake_words = [word for word in map(normalise, settings.wake_words) if word]
        marks = [prefix for prefix in ("/", *prefixes) if prefix and not prefix[-1].isalnum()]
        others = [
            next((name.removeprefix(mark) for mark in marks if name.startswith(mark)), name)
            for name in map(normalise, settings.plain_commands)
        ]
        self._ours = chat.NAMES if settings.quota_command else ()
        names = [name for name in (*limited, *others, *self._ours) if name]
        self._prefixes, self._wake_words, self._names = _Trie(prefixes), _Trie(wake_words), _Trie(names)
        self._loose = settings.gateway.loose_commands
        self._reach = self._wake_words.longest + self._prefixes.longest + self._names.longest + 4
        # The first letters of all that can matter, with "" for a start that shows nothing.
        self._initials = {"", *(_initial(word[0]) for word in (*prefixes, *wake_words) if word)}
        self._initials_if_addressed = self._initials | {_initial(name[0]) for name in names}
        if "" in prefixes:
            self._initials = self._initials_if_addressed

    def intent(self, texts: Sequence[str], addressed: bool) -> Intent | None:
        """What a message with these runs of text asks for. None: it is chat."""
        initials = self._initials_if_addressed if addressed else self._initials
        for text in texts:
            if text := text.lstrip():
                if _initial(text[0]) in initials:
                    break
                return None
        else:
            return None
        # Some bots join the text around a picture or a mention, and others stop at it.
        found = self._read("".join(texts), addressed)
        if len(texts) > 1:
            parted = self._read(" ".join(texts), addressed)
            if parted and parted.kind in ("command", "quota") and not (found and found.kind == "command"):
                return parted
        return found

    def _read(self, typed: str, addressed: bool) -> Intent | None:
        typed = typed.lstrip()[:_LONGEST_READ]
        text = normalise(typed[: 2 * self._reach])
        if len(text) < self._reach and len(typed) > 2 * self._reach:
            text = normalise(typed)
        wake_words = self._wake_words.starts(text)
        for name, rest in self._commands(text, wake_words):
            if name not in self._ours:
                if self._loose or not _runs_on(name, rest):
                    return Intent("command", name)
            elif rest[:1] in ("", " "):
                return Intent("quota", _after(name, plain(typed)))
        # AstrBot needs no prefix from someone who addresses it.
        for name in self._names.starts(text) if addressed else ():
            if name not in self._ours and text[len(name) : len(name) + 1] in ("", " "):
                return Intent("command", name)
        if wake_words:
            return Intent("wake")
        return Intent("unknown") if any(self._prefixes.starts(text)) else None

    def _commands(self, text: str, wake_words: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Each known name that follows a prefix, with the text after it. A wake word may come first."""
        for start in (text, *(text[len(word) :].lstrip(" ,") for word in wake_words)):
            for prefix in self._prefixes.starts(start):
                rest = start[len(prefix) :].lstrip()
                for name in self._names.starts(rest):
                    yield name, rest[len(name) :]


@lru_cache(8192)
def _initial(character: str) -> str:
    # Decomposed, since the next character may be an accent that joins this one.
    return unicodedata.normalize("NFD", normalise(character))[:1]


def _runs_on(name: str, rest: str) -> bool:
    """`/bpm` is another word than `/bp`, but `/bp1` and `/天气北京` have arguments."""
    last, following = name[-1], rest[:1]
    if not (last + following).isascii() or not last.isalnum():
        return False
    return following.isalpha() or following == "_" or (last.isdigit() and following.isdigit())


def _after(name: str, typed: str) -> str:
    """In its own letter case, since it may hold ids."""
    words = typed.split()
    return " ".join(next((words[i + 1 :] for i, word in enumerate(words) if name in word.casefold()), ()))
