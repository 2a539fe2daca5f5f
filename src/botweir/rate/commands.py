"""Command limits: which buckets a command draws from."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..caller import Caller, RateScope
from ..settings.rates import CommandRow
from ..settings.typed import plain
from .bucket import Bucket


class CommandLimit(NamedTuple):
    name: str
    bucket: Bucket
    scope: RateScope
    observe: bool = False
    place: str = ""  # of a limit written in code, where `name` may be another's too

    def key(self, caller: Caller) -> str:
        # A stored state means something only to the bucket that wrote it.
        bucket = self.bucket
        shape = f"{bucket.capacity},{bucket.refill_tokens},{bucket.period_ns}"
        return f"command/{self.place or self.name}/{shape}/{self.scope}/{caller.key(self.scope)}"


def normalise(name: str) -> str:
    """A command's name without case, width, invisible characters or extra spaces."""
    return " ".join(plain(name).casefold().split())


class CommandTable:
    def __init__(self, rows: Sequence[CommandRow], prefixes: Sequence[str]) -> None:
        self._limits: dict[str, list[CommandLimit]] = {}
        # People write a row's name as they type it in chat, prefix and all.
        signs = signs_among(map(normalise, ("/", *prefixes)))
        written = [[unprefixed(normalise(name), signs) for name in (row.name, *row.aliases)] for row in rows]
        # An alias on one row of a command holds for its other rows too.
        aliases: dict[str, dict[str, None]] = {}
        for names in written:
            aliases.setdefault(names[0], {}).update(dict.fromkeys(names))
        for row, names in zip(rows, written, strict=True):
            bucket = Bucket(row.capacity, row.refill_tokens, row.period_ns, "interval")
            for name in aliases[names[0]]:
                self._limits.setdefault(name, []).append(
                    CommandLimit(names[0], bucket, row.scope, row.observe)
                )

    @property
    def names(self) -> Iterable[str]:
        """Every limited name and alias, normalised."""
        return self._limits

    def limits(self, names: Iterable[str]) -> list[CommandLimit]:
        """For one command, given all of its names. A row for `math` also covers `math add`."""
        found: dict[CommandLimit, None] = {}
        for name in names if self._limits else ():
            words = normalise(name).split(" ")
            for count in range(1, len(words) + 1):
                found.update(dict.fromkeys(self._limits.get(" ".join(words[:count]), ())))
        return list(found)


def signs_among(prefixes: Iterable[str]) -> tuple[str, ...]:
    """The prefixes, such as "/", that can only start a command. Others are also ordinary words."""
    return tuple(prefix for prefix in prefixes if prefix and not prefix[-1].isalnum())


def unprefixed(name: str, signs: Sequence[str]) -> str:
    return next((name[len(sign) :] for sign in signs if name.startswith(sign) and name != sign), name)


def spellings(names: Iterable[str], prefixes: Iterable[str], separators: Iterable[str] = ()) -> list[str]:
    """Every way that a row may write these names: as typed in chat, or without a plugin's own signs."""
    starts, joints = ("", *sorted(prefixes)), (" ", *sorted(separators))
    bare = (spelling for name in names for spelling in (name, re.sub(r"^\W+", "", name)))
    spelt = (start + name.replace(" ", joint) for name in bare for joint in joints for start in starts)
    return list(dict.fromkeys(spelt))
