"""Finds what keeps a vendor's prompt cache from serving a conversation.

A vendor serves from its cache as much of a prompt's start as it has seen lately. So a request breaks the
cache if it goes on with a conversation, and yet begins as none of that conversation's requests did.
The current turn may differ when it comes back as history: bots add notes to it that they do not store.
"""

from array import array
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .parts import BLOCK, Prompt
from .request import Addition

LIFE_MS = 3_600_000  # after which few vendors still hold a prompt
_LAG = 12  # messages that a request may be ahead by, as when two plugins take turns at one history
_REQUESTS_A_CHAT = 32
_MOST_HASHES = 500_000  # of 8 bytes each
_OVERHEAD, _ADDITION = 100, 20  # the room that a remembered request takes besides, and each addition


class Break(NamedTuple):
    cause: str  # system, tools or history
    plugin: str  # "": unknown
    weight: int  # that the cache would have served


class _Sent(NamedTuple):
    at: int
    user: str
    system: "array[int]"
    tools: "array[int]"
    messages: "array[int]"
    turn: int  # where in `messages` the current turn starts
    asked: int  # and the turn before it
    additions: tuple[Addition, ...]
    room: int  # that it takes, in hashes


class Conversations:
    """The hashes of each chat's latest requests."""

    def __init__(self) -> None:
        self._chats: OrderedDict[Hashable, list[_Sent]] = OrderedDict()
        self.room = 0  # in use

    def follow(
        self, chat: Hashable, user: str, prompt: Prompt, additions: Sequence[Addition], at: int
    ) -> Break | None:
        asked = next((i for i in range(prompt.turn - 1, -1, -1) if prompt.roles[i] == "user"), prompt.turn)
        system, tools, messages = (array("q", h) for h in (prompt.system, prompt.tools, prompt.hashes))
        room = len(system) + len(tools) + len(messages) + _OVERHEAD + _ADDITION * len(additions)
        new = _Sent(at, user, system, tools, messages, prompt.turn, asked, tuple(additions), room)
        before = self._chats.pop(chat, [])
        recent = [old for old in before if at - old.at < LIFE_MS]
        others, served = [], 0
        for old in recent:
            if _is_steady(old, new):
                served = max(served, len(old.messages))
            else:
                others.append(old)
        is_served = served and len(messages) - served <= _LAG
        found = None if is_served or not others else _break(others, new, prompt, served)

        kept = self._chats[chat] = [*others, new][-_REQUESTS_A_CHAT:]
        self.room += sum(sent.room for sent in kept) - sum(sent.room for sent in before)
        while self.room > _MOST_HASHES:
            self.room -= sum(sent.room for sent in self._chats.popitem(last=False)[1])
        return found


def _is_steady(old: _Sent, new: _Sent) -> bool:
    settled = old.turn or 1
    return (
        old.system == new.system
        and old.tools == new.tools
        and old.messages[:settled] == new.messages[:settled]
    )


def _break(recent: list[_Sent], new: _Sent, prompt: Prompt, served: int) -> Break | None:
    """`served`: how many of its messages an older request, with the same start, has left in the cache."""
    present = set(prompt.hashes)
    for old in reversed(recent):
        if end := _reach(old, new, present):
            break
    else:
        return None
    if old.system != new.system:
        same = max(shared_start(other.system, new.system) for other in (old, *recent[-3:])) * BLOCK
        cause, weight = "system", max(0, prompt.system_weight - same) + prompt.tools_weight
        weight += sum(prompt.weights[:end])
    elif old.tools != new.tools:
        same = shared_start(old.tools, new.tools) * BLOCK
        cause, weight = "tools", max(0, prompt.tools_weight - same) + sum(prompt.weights[:end])
    else:
        same = shared_start(old.messages, new.messages)
        cause, weight = "history", sum(prompt.weights[same:end]) if same <= old.asked else 0
    if served:
        weight = min(weight, sum(prompt.weights[served:end]))
    return Break(cause, _culprit(cause, old, new), weight) if weight else None


def _reach(old: _Sent, new: _Sent, present: set[int]) -> int:
    """How many of the new request's messages the old one covered. 0: they are two conversations."""
    for index in (old.turn, old.asked) if old.messages else ():
        anchor = old.messages[index]
        if anchor not in present:
            continue
        places = [place for place, message in enumerate(new.messages) if message == anchor]
        place = min(places, key=lambda place: abs(place - index))
        end = min(place + len(old.messages) - index, len(new.messages))
        # Two members may start from the same example dialogue, or with the same word.
        goes_on = end < len(new.messages) or (old.turn and old.user == new.user)
        covered = set(new.messages[:end])
        if goes_on and 2 * len(covered.intersection(old.messages)) > len(covered):
            return end
    return 0


def shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    """For how long two sequences begin alike."""
    return bisect_left(range(min(len(old), len(new))), True, key=lambda i: old[: i + 1] != new[: i + 1])


def _culprit(part: str, old: _Sent, new: _Sent) -> str:
    """The first plugin that did something else to this part than last time."""
    changed = set(old.additions) ^ set(new.additions)
    return next((a.plugin for a in (*new.additions, *old.additions) if a.part == part and a in changed), "")
