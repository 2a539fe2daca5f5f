"""Tells a command, or a wake word, from chat, for a host that cannot ask the bot.

The cost does not grow with the number of commands.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ....rate.commands import normalise, signs_among, unprefixed
from ....settings.model import Settings
from ....settings.typed import plain

# Longer than any QQ message, so padding cannot push a command out of sight.
_LONGEST_READ = 20_000
_PAUSE = re.compile(r"^[\s,，]+")  # what may follow a wake word


class Intent(NamedTuple):
    """With nothing set, it has a command's prefix and is the bot's business."""

    commands: tuple[str, ...] = ()  # each known command that some bot would take it for
    wakes: bool = False  # some bot would hand it to the LLM for its wake word
    quota: str | None = None  # what follows /quota, which is ours to answer


class _Words:
    def __init__(self, words: Iterable[str]) -> None:
        self._words = frozenset(words)
        self._lengths = sorted({len(word) for word in self._words}, reverse=True)
        self.longest = max(self._lengths, default=0)

    def starts(self, text: str) -> list[str]:
        """The words that `text` starts with, longest first."""
        return [text[:n] for n in self._lengths if n <= len(text) and text[:n] in self._words]


class Vocabulary:
    def __init__(self, settings: Settings, limited: Iterable[str], quota: Sequence[str]) -> None:
        """`limited` has the normalised names of the `commands` rows, and `quota` those of our own command."""
        prefixes = [normalise(prefix) for prefix in settings.command_prefixes]
        wake_words = [word for word in map(normalise, settings.wake_words) if word]
        self.signs = signs_among(("/", *prefixes))
        others = {unprefixed(plain(name), self.signs) for name in settings.plain_commands}
        self._ours = quota if settings.quota_command else ()
        written = {*limited, *others, *self._ours}
        names = set(map(normalise, written)) - {""}
        self._prefixes, self._wake_words, self._names = _Words(prefixes), _Words(wake_words), _Words(names)
        # To NoneBot, `bpList` is not `bplist`.
        self._written_names = self._names if written == names else _Words(written - {""})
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
            found = _either(found, self._read(" ".join(texts), addressed))
        return found

    def _read(self, typed: str, addressed: bool) -> Intent | None:
        typed = typed.lstrip()[:_LONGEST_READ]
        head = typed[: 2 * self._reach]
        text = normalise(head)
        if len(typed) > len(head) and len(text) - text.count(",") - text.count(" ") < self._reach:
            text = normalise(typed)  # the head was mostly padding
        found = self._match(text, self._names, typed, addressed)
        if text != head or self._written_names is not self._names:
            # NoneBot reads the letters as they are, so its `/bpMike` is `bp` even if there is a `bpm`.
            found = _either(found, self._match(typed, self._written_names, typed, addressed))
        return found

    def _match(self, text: str, names: _Words, typed: str, addressed: bool) -> Intent | None:
        woken = [_PAUSE.sub("", text[len(word) :]) for word in self._wake_words.starts(text)]
        has_prefix = False
        for start in (text, *woken):
            for prefix in self._prefixes.starts(start):
                has_prefix |= bool(prefix)
                rest = start[len(prefix) :].lstrip()
                for name in names.starts(rest):
                    if _is_whole(name, rest):
                        return Intent(quota=_after(name, typed)) if name in self._ours else Intent((name,))
                    if self._loose and name not in self._ours:
                        # `/bp7` is a command to NoneBot. AstrBot, which "/" wakes, hands it to the LLM.
                        return Intent((name,), wakes=bool(woken) and start is text)
        # AstrBot needs no prefix after a wake word, or from someone who addresses it.
        for start in (text, *woken) if addressed else woken:
            for name in names.starts(start):
                if name not in self._ours and _is_whole(name, start):
                    return Intent((name,), wakes=bool(woken))
        return Intent(wakes=bool(woken)) if woken or has_prefix else None


@lru_cache(8192)
def _initial(character: str) -> str:
    # Decomposed, since the next character may be an accent that joins this one.
    return unicodedata.normalize("NFD", normalise(character))[:1]


def _is_whole(name: str, text: str) -> bool:
    return len(text) == len(name) or text[len(name)].isspace()


def _either(first: Intent | None, second: Intent | None) -> Intent | None:
    """Two readings of one message. It pays for the commands of both."""
    if not (first and second):
        return first or second
    if commands := tuple(dict.fromkeys(first.commands + second.commands)):
        return Intent(commands, first.wakes and (second.wakes or not second.commands))
    return first if second.quota is None else second


def _after(name: str, typed: str) -> str:
    """In its own letter case, since it may hold ids."""
    words = plain(typed).split()
    return " ".join(next((words[i + 1 :] for i, word in enumerate(words) if name in word.casefold()), ()))
