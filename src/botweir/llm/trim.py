"""The context cap: leave old turns out of the copy that is sent.

Cutting one turn per request would change the start of every prompt and defeat the provider's cache.
So the conversation is replayed from its beginning, and cut to half the cap each time it outgrows
it. A longer conversation replays the same cuts, so no state is kept.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from .history import RawHistory, measures_of
from .roles import starts_turn
from .size import estimate

M = TypeVar("M")

KEPT_TURNS = 3  # besides the current one
FULL_SHARE = 0.82  # of a model's window; the rest is for the answer
# What is sent of a conversation that has outgrown the window, which also allows for a low estimate.
_SENT_SHARE = 0.6


class Trimmed(NamedTuple, Generic[M]):
    messages: list[M]
    saved: int  # estimated tokens left out
    size: int  # of what is sent, `fixed` included


class Cut(NamedTuple):
    first: int  # the oldest message that is kept
    dropped: int  # the weight of those before it
    moved_at: int  # the message whose arrival put the cut there


def trim(messages: Sequence[M], cap: int, fixed: int = 0, kept_turns: int = KEPT_TURNS) -> Trimmed[M]:
    """Fit chat, Responses or Anthropic messages to `cap` tokens. `fixed` weighs tools and instructions."""
    measures = measures_of(messages)
    roles, sizes = [each[0] for each in measures], [each[2] for each in measures]
    cut = find_cut(messages, sizes, roles, cap, fixed, kept_turns)
    pinned = [index for index, role in enumerate(roles[: cut.first]) if role == "system"]
    kept: Any = (
        messages.kept(pinned, cut.first)
        if isinstance(messages, RawHistory)
        else [*(messages[index] for index in pinned), *messages[cut.first :]]
    )
    return Trimmed(kept, estimate(cut.dropped), fixed + sum(sizes) - cut.dropped)


def find_cut(
    messages: Sequence[object],
    sizes: Sequence[int],
    roles: Sequence[str],
    cap: int,
    fixed: int,
    kept_turns: int = KEPT_TURNS,
) -> Cut:
    talk, starts, previous = list(sizes), [], ""  # each turn's first message
    for index, role in enumerate(roles):
        if role == "system":
            fixed, talk[index] = fixed + talk[index], 0
            continue
        if not previous or (
            role == "user" and (previous != "tool" or starts_turn(messages[index], previous))
        ):
            starts.append(index)
        previous = role
    # Rounded up, so that a system prompt whose length wobbles does not move the cuts.
    grain = max(1, cap // 4)
    room = cap * 4 - -(-fixed // grain) * grain

    before = [0, *accumulate(talk)]  # the weight before each message
    first = moved_at = count = 0
    # Straight on to the next count of messages at which it has outgrown its room.
    while starts and (count := bisect_right(before, before[starts[first]] + room, count + 1)) < len(before):
        halved = bisect_left(starts, before[count] - room // 2, key=before.__getitem__)
        if (turn := min(halved, bisect_left(starts, count) - 1 - kept_turns)) > first:
            first, moved_at = turn, count - 1

    return Cut(starts[first], before[starts[first]], moved_at) if first else Cut(0, 0, 0)


def fit_window(messages: Sequence[M], window: int, fixed: int) -> Trimmed[M]:
    """A cap gives way to the last few turns. A model's window does not."""
    cap = int(window * _SENT_SHARE)
    trimmed = trim(messages, cap, fixed)
    fits = estimate(trimmed.size) <= window * FULL_SHARE
    return trimmed if fits else trim(messages, cap, fixed, kept_turns=0)
