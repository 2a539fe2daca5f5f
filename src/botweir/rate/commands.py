"""Command limits: which buckets a command draws from."""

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

    def key(self, caller: Caller) -> str:
        # A stored state means something only to the bucket that wrote it.
        bucket = self.bucket
        shape = f"{bucket.capacity},{bucket.refill_tokens},{bucket.period_ns}"
        return f"command/{self.name}/{shape}/{self.scope}/{caller.key(self.scope)}"


def normalise(name: str) -> str:
    """A command's name without case, width, invisible characters or extra spaces."""
    return " ".join(plain(name).casefold().split())


class CommandTable:
    def __init__(self, rows: Sequence[CommandRow], prefixes: Sequence[str]) -> None:
        self._limits: dict[str, list[CommandLimit]] = {}
        # People write a row's name as they type it in chat, prefix and all.
        marks = [p for p in map(normalise, ("/", *prefixes)) if p and not p[-1].isalnum()]
        spellings = [
            [_unprefixed(normalise(name), marks) for name in (row.name, *row.aliases)] for row in rows
        ]
        # An alias on one row of a command holds for its other rows too.
        aliases: dict[str, dict[str, None]] = {}
        for names in spellings:
            aliases.setdefault(names[0], {}).update(dict.fromkeys(names))
        for row, names in zip(rows, spellings, strict=True):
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


def _unprefixed(name: str, marks: Sequence[str]) -> str:
    return next((name[len(mark) :] for mark in marks if name.startswith(mark) and name != mark), name)
