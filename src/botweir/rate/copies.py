"""Recognises a message that comes again: to the same bot account, or to another in the same group."""

import asyncio
from collections.abc import Hashable

from ..common.recent import Recent

_TEXTS = 5000
_ALIKE = 32  # how many of one person's messages with the same words and time are told apart
_REMEMBERED_MS = 600_000
_UNSTAMPED_COPY_MS = 3000


class Sighting:
    """One thing said, and what was decided about it. Every account's copy shares it."""

    # Few messages need these, and every message pays for what is set at the start.
    copies: dict[str, str] | None = None  # its id at each further account
    delay: float | None = 0.0  # by the flood limit
    charges: dict[str, bool] | None = None  # whether each command bucket let it pass
    lock: asyncio.Lock | None = None
    is_answered = False  # by botweir itself

    def __init__(self, bot: str, message_id: str, now: int) -> None:
        self.bot = bot
        self.id = message_id
        self.arrived = now


class Copies:
    def __init__(self) -> None:
        self._said: Recent[int, tuple[Sighting, ...]] = Recent(_TEXTS)
        self._bot: str | None = None
        self._has_several_bots = False

    def see(self, said: Hashable, bot: str, message_id: str, sent_at: int, now: int) -> Sighting | None:
        """`said` is the place, the sender and the words. None: this account has had the message already."""
        if bot != self._bot:
            self._bot, self._has_several_bots = bot, self._bot is not None
        key = hash((said, sent_at))
        alike = near = self._said.get(key) or ()
        if self._has_several_bots and sent_at:  # some stamp a message with their own clock
            before, after = (self._said.get(hash((said, sent_at + off))) or () for off in (-1, 1))
            near = before + alike + after
        original = None
        for sighting in near:
            age = now - sighting.arrived
            known = sighting.id if sighting.bot == bot else (sighting.copies or {}).get(bot)
            if known is None:
                if original is None and age < (_REMEMBERED_MS if sent_at else _UNSTAMPED_COPY_MS):
                    original = sighting
            elif message_id and known == message_id and age < _REMEMBERED_MS:
                return None
        if original:
            original.copies = (original.copies or {}) | {bot: message_id}
            return original
        sighting = Sighting(bot, message_id, now)
        self._said.put(key, (*alike[1 - _ALIKE :], sighting) if alike else (sighting,))
        return sighting
