"""Tells an endless exchange with another bot from a person chatting quickly.

A turn is a message that follows one of ours. People cannot keep answering within a second, or faster
than anyone types, and they pause now and then. A bot does not, and falls silent once we do.
"""

from collections import OrderedDict, deque
from dataclasses import dataclass

from ..settings.rates import LoopBreaker

_INSTANT_MS = 1000
_FASTEST_TYPING = 10  # characters a second
_PASTING_MS = 30_000  # a person can fetch and paste a text of any length in this time
_BREAK_MS = 60_000
# A sender who was cut off gets few turns the next time, or each new reply would restart the loop.
_SUSPECT_MS = 3_600_000
_SUSPECT_TURNS = 3
_SENDS_A_CHAT = 32
_MOST_TRACKED = 20_000


@dataclass(slots=True)
class _Sender:
    spoke_at: int
    heard: int  # the number of our latest message when they last spoke
    fast: int = 0
    tireless: int = 0
    paused_until: int | None = None


class Loops:
    def __init__(self) -> None:
        self._sends: OrderedDict[str, deque[tuple[int, int]]] = OrderedDict()  # numbers and times
        self._sent = 0
        self._senders: OrderedDict[tuple[str, str], _Sender] = OrderedDict()

    def sent(self, chat: str, at: int) -> None:
        """`at` is when the message goes out, which pacing may put in the future."""
        self._sent += 1
        self._sends.setdefault(chat, deque(maxlen=_SENDS_A_CHAT)).append((self._sent, at))
        self._sends.move_to_end(chat)
        if len(self._sends) > _MOST_TRACKED:
            self._sends.popitem(last=False)

    def pause(self, rule: LoopBreaker, chat: str, user: str, length: int, addressed: bool, now: int) -> int:
        """Count a message. Returns for how many more milliseconds its sender is to be ignored."""
        sends = self._sends.get(chat)
        if not sends:
            return 0
        key = chat, user
        sender = self._senders.get(key)
        if sender is None:
            self._senders[key] = _Sender(now, self._sent)
            if len(self._senders) > _MOST_TRACKED:
                self._senders.popitem(last=False)
            return 0
        self._senders.move_to_end(key)
        previous, heard = sender.spoke_at, sender.heard
        sender.spoke_at, sender.heard = now, self._sent
        if sender.paused_until is not None and now < sender.paused_until:
            return sender.paused_until - now
        if sends[-1][0] <= heard:
            return 0

        # Our first message since theirs: in a busy group, later ones were meant for other people.
        gap = now - next(at for number, at in sends if number > heard)
        if gap < 0:  # it is still being paced, so they have not seen it
            return 0
        is_untyped = gap < _PASTING_MS and length * 1000 > _FASTEST_TYPING * (now - previous)
        is_fast = gap < _INSTANT_MS or is_untyped
        sender.fast = sender.fast + 1 if is_fast else 0
        sender.tireless = sender.tireless + addressed if gap < _BREAK_MS else 0
        is_suspect = sender.paused_until is not None and now - sender.paused_until < _SUSPECT_MS
        fast_turns = min(rule.fast_turns, _SUSPECT_TURNS) if is_suspect else rule.fast_turns
        if sender.fast < fast_turns and sender.tireless < rule.tireless_turns:
            return 0
        sender.fast = sender.tireless = 0
        sender.paused_until = now + rule.pause_seconds * 1000
        return rule.pause_seconds * 1000
