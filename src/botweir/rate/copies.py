"""Recognises a message that comes again: to the same bot account, or to another in the same group."""

import asyncio
from collections.abc import Hashable

from ..common.recent import Recent

_TEXTS = 10_000
_ALIKE = 32  # how many of one person's messages with the same words are told apart
_REMEMBERED_MS = 600_000
# Accounts number a message differently, and some stamp it with their own clock.
_COPY_SECONDS = 1
_UNSTAMPED_COPY_MS = 3000


class Sighting:
    """One thing said, and what was decided about it. Every account's copy shares it."""

    __slots__ = ("arrived", "charges", "delay", "ids", "is_answered", "lock", "sent_at")

    def __init__(self, bot: str, message_id: str, sent_at: int, now: int) -> None:
        self.ids = {bot: (message_id, sent_at)}
        self.sent_at = sent_at
        self.arrived = now
        self.delay: float | None = 0.0  # by the flood limit
        self.charges: dict[str, bool] | None = None  # whether each command bucket let it pass
        self.lock: asyncio.Lock | None = None
        self.is_answered = False  # by botweir itself


class Copies:
    def __init__(self) -> None:
        self._said: Recent[int, tuple[Sighting, ...]] = Recent(_TEXTS)

    def see(self, said: Hashable, bot: str, message_id: str, sent_at: int, now: int) -> Sighting | None:
        """`said` is the place, the sender and the words. None: this account has had the message already."""
        key, copied = hash(said), None
        alike = self._said.get(key) or ()
        for sighting in alike:
            age = now - sighting.arrived
            if age > _REMEMBERED_MS:
                continue
            if known := sighting.ids.get(bot):
                if message_id and known == (message_id, sent_at):
                    return None
            elif copied is None and (
                abs(sent_at - sighting.sent_at) <= _COPY_SECONDS if sent_at else age < _UNSTAMPED_COPY_MS
            ):
                copied = sighting
        if copied:
            copied.ids[bot] = message_id, sent_at
            return copied
        sighting = Sighting(bot, message_id, sent_at, now)
        self._said.put(key, (*alike[1 - _ALIKE :], sighting))
        return sighting
