"""Tells an endless exchange with another bot from a person who talks a lot.

A turn is a message that follows our answer to the same sender. One turn proves nothing, since people
tap, paste and type ahead. What they cannot do is keep it up: the less human the pace, the fewer turns
in a row it takes. And a bot falls silent when we do, so whoever speaks on into our silence is let back.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ..common.recent import Recent
from ..settings.rates import LoopBreaker

_INSTANT_MS = 1000
_FASTEST_TAPPING_MS = 500
_FASTEST_TYPING = 10  # characters a second
_PASTING_MS = 8000  # a person can fetch and paste a text of any length in this time
_THINKING_MS = 10_000
_BREAK_MS = 300_000
# A sender who was cut off gets few turns the next time, or each new reply would restart the loop.
_SUSPECT_MS = 3_600_000
_SUSPECT_SHARE = 7
_SENDS_A_CHAT = 32
_MOST_TRACKED = 10_000


class Pause(NamedTuple):
    ms: int  # for how much longer the sender is ignored
    is_new: bool = False
    can_be_lifted: bool = False


@dataclass(slots=True)
class _Chat:
    speaker: str = ""  # the latest
    # Each of our messages: its number, its time, and who had spoken last.
    sends: deque[tuple[int, int, str]] = field(default_factory=lambda: deque(maxlen=_SENDS_A_CHAT))


@dataclass(slots=True)
class _Sender:
    spoke_at: int = -2 * _SUSPECT_MS
    heard: int = 0  # the number of our latest message when they last spoke
    words: int = 0  # a hash of what they said
    fast: int = 0
    tireless: int = 0
    endless: int = 0
    slowest: int = 0  # their longest time to answer, in those turns
    paused_until: int | None = None
    has_replied: bool = False  # to the pause
    is_pardoned: bool = False


class Loops:
    def __init__(self) -> None:
        self._chats: Recent[str, _Chat] = Recent(_MOST_TRACKED)
        self._senders: Recent[tuple[str, str, str], _Sender] = Recent(_MOST_TRACKED)
        self._sent = 0

    def sent(self, chat: str, at: int) -> None:
        """Count one of our messages, as it goes out. Times are in ms."""
        self._sent += 1
        place = self._chats.keep(chat, _Chat)
        place.sends.append((self._sent, at, place.speaker))

    def hear(
        self, rule: LoopBreaker, who: tuple[str, str, str], text: str, addressed: bool, is_tap: bool, now: int
    ) -> Pause | None:
        """Count a message. `who` is the account that received it, the chat and the sender.

        `is_tap` marks what a person can send again with one touch, such as a command.
        """
        place = self._chats.get(who[1])
        if place is None:
            return None
        place.speaker = who[2]
        sender = self._senders.keep(who, _Sender)
        if now - sender.spoke_at > _SUSPECT_MS and now >= (sender.paused_until or 0):
            self._senders.put(who, _Sender(now, self._sent))
            return None
        cycle, heard, words = now - sender.spoke_at, sender.heard, sender.words
        sender.spoke_at, sender.heard, sender.words = now, self._sent, hash(text)
        is_turn = place.sends[-1][0] > heard
        if sender.paused_until is not None and now < sender.paused_until:
            return _stay_paused(sender, sender.paused_until - now, is_turn)
        if not is_turn:
            return None

        # Our first message since theirs: in a busy group, later ones were meant for other people.
        at, answered = next((at, speaker) for number, at, speaker in place.sends if number > heard)
        gap = now - at
        if gap >= _BREAK_MS or not (addressed or answered == who[2]):
            sender.fast = sender.tireless = 0
            if gap >= _BREAK_MS:
                sender.endless = sender.slowest = 0
            return None
        # A person who taps one button over and over meets our answers at any moment, by chance.
        is_repeat = is_tap or (sender.is_pardoned and words == sender.words)
        is_tapped = is_repeat and cycle >= _FASTEST_TAPPING_MS
        is_untyped = len(text) * 1000 > _FASTEST_TYPING * cycle
        is_fast = gap < _INSTANT_MS or (is_untyped and gap < _PASTING_MS)
        sender.fast = sender.fast + 1 if is_fast and not is_tapped else 0
        sender.tireless = sender.tireless + 1 if (is_untyped or gap < _THINKING_MS) and not is_tapped else 0
        sender.endless += 1
        sender.slowest = max(sender.slowest, gap)
        return _judge(rule, sender, now)


def _judge(rule: LoopBreaker, sender: _Sender, now: int) -> Pause | None:
    is_suspect = sender.paused_until is not None and now - sender.paused_until < _SUSPECT_MS
    share = _SUSPECT_SHARE if is_suspect else 1
    if (
        sender.fast * share < rule.fast_turns
        and sender.tireless * share < rule.tireless_turns
        and sender.endless * share < rule.endless_turns
    ):
        return None
    # A slow bot's reply to the notice must still fall within the pause.
    ms = max(rule.pause_seconds * 1000, 2 * sender.slowest)
    sender.fast = sender.tireless = sender.endless = sender.slowest = 0
    sender.paused_until, sender.has_replied = now + ms, False
    return Pause(ms, is_new=True, can_be_lifted=not sender.is_pardoned)


def _stay_paused(sender: _Sender, ms: int, is_turn: bool) -> Pause | None:
    """Two messages with none of ours between lift it. Only once, since some bots answer in several parts."""
    if sender.has_replied and not is_turn and not sender.is_pardoned:
        sender.paused_until, sender.is_pardoned = None, True
        return None
    sender.has_replied = sender.has_replied or is_turn
    return Pause(ms)
