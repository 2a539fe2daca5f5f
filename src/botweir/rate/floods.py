"""A token bucket for each chat, which one sender cannot empty for the others.

The more someone has sent lately, the more tokens they must leave in the bucket, up to a third of it.
So when tokens run short, the quietest senders get them.

Events count at the time when they were sent. A backlog that arrives at once is therefore no flood,
unless it was one then.
"""

import math
from decimal import Decimal

from ..common.recent import Recent
from .limiter import SECOND

_CHATS = 20_000
_SENDERS = 1000
_SHARE = 3  # a sender leaves one token for every three of their recent events
_LATE = 10 * SECOND
_LAST_STAMP = 10**10  # a larger one is not in seconds


class _Chat:
    """Its times are in ns on the platform's clock, which is ours plus `offset`."""

    __slots__ = ("full_at", "loads", "offset")

    def __init__(self) -> None:
        self.offset = self.full_at = 0
        self.loads: Recent[str, tuple[float, int]] | None = None  # each sender's recent events, and when


class Floods:
    def __init__(self, capacity: int, rate: Decimal) -> None:
        self.shape = capacity, rate
        self._capacity = capacity
        self._step = max(1, round(SECOND / rate))
        self._chats: Recent[str, _Chat] = Recent(_CHATS)

    def take(self, key: str, sender: str, sent_at: int, now: int, patience: int) -> tuple[int | None, bool]:
        """The event's wait in ns, or None if that passes `patience`; and whether its sender is flooding.

        `sender` is "" if the bucket is one person's anyway. `sent_at` is in seconds, or 0; `now` in ns.
        """
        stamp = sent_at * SECOND if 0 < sent_at < _LAST_STAMP else 0
        chat = self._chats.keep(key, _Chat)
        at = now + chat.offset
        if at >= chat.full_at or stamp >= chat.full_at:
            # Stamps are rounded down. From the end of that second, the next stamp refills nothing early.
            at = stamp + SECOND
            chat.offset, chat.full_at, chat.loads = at - now, at + self._step, None
            return 0, False
        if stamp and stamp < at - _LATE and not key.endswith("\0"):
            return self.take(key + "\0", sender, sent_at, now, patience)  # a backlog amid live talk
        at = max(at, stamp)
        chat.offset = at - now
        load = self._count(chat, sender, at) if sender else 0
        wait = chat.full_at - at - (self._capacity - 1) * self._step
        if wait + min(load, self._capacity) // _SHARE * self._step > patience:
            return None, load >= _SHARE
        chat.full_at += self._step
        return max(0, wait), False

    def _count(self, chat: _Chat, sender: str, at: int) -> int:
        """This sender's earlier events, which fade over the time that the bucket takes to fill."""
        chat.loads = chat.loads or Recent(_SENDERS)
        load, then = chat.loads.get(sender) or (0.0, at)
        load *= math.exp((then - at) / (self._capacity * self._step))
        chat.loads.put(sender, (load + 1, at))
        return round(load)
