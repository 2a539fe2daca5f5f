"""Which questions may still lead to a call, however late the bot is.

`Progress` tells by the clock whose call is likely. Here no clock closes a question. It is open until the bot
has made its usual calls and replied, or has shown that it left the question behind.
"""

from collections import deque
from collections.abc import Sequence
from itertools import islice

from .heard import Chat, Heard

# A question is left behind once the bot has answered one that came this much later.
_OVERTAKEN_MS = 60_000
_GRACE_MS = 30_000  # after that answer, since a bot that has stood still catches up in any order
# A question has waited its turn if its chat's call ran on for a while, and its own follows the reply at once.
_WAIT_MS, _TURN_MS = 200, 1000
_TURNS_TO_TRUST, _TURNS_TO_REGAIN_TRUST = 2, 20
_MOST_SEEN = 32
_SAMPLES = 9
_LOADS, _OFTEN = 50, 3
_WORDLESS = ""


class _Usual:
    """How often the bot does something for a question, at most, in that `share` of cases."""

    def __init__(self, share: float, count: int = 1) -> None:
        self._share = share
        self.count = count
        self._counts: dict[int, int] = {}

    def note(self, ask: Heard, count: int) -> None:
        self._counts[ask.number] = count  # which may grow later
        if len(self._counts) > _SAMPLES:
            del self._counts[next(iter(self._counts))]
        if count != self.count:
            self.count = sorted(self._counts.values())[int(self._share * len(self._counts))]


class Outstanding:
    def __init__(self) -> None:
        self._open: dict[str, dict[Heard, None]] = {}  # by how their words end
        self._reached = 0  # when the bot got the newest question that it has surely answered
        self._next_reached = self._next_from = 0
        # What this bot has been seen to do.
        self._steps, self._replies, self._at_once = _Usual(0.75), _Usual(0.75), _Usual(0.4)
        self._retries: bool | None = None  # after a refusal. None: it has yet to show
        self._retries_later = False  # even once it has reported the refusal
        self._overhears = False
        self._loads: deque[int] = deque(maxlen=_LOADS)
        self.capacity = 1  # the most calls that it has lately made at once
        self._turns = 0  # how often it has taken a chat's questions one by one
        self._notices = _Usual(0.4, count=0)  # such as "thinking…", before it calls

    def may_call(self, heard: Heard) -> bool:
        if not heard.is_ask:
            return self._overhears and (heard.is_tied or not heard.calls) and not self._is_left(heard)
        if heard.running and not heard.is_tied:
            return heard.running < self._at_once.count
        if heard.is_merged or self._is_left(heard):
            return False
        if heard.is_refused:
            return self._retries_later if _is_reported(heard) else self._retries is not False
        if self._turns >= _TURNS_TO_TRUST and self.capacity > 1 and _is_behind_a_call(heard):
            return False
        return not heard.is_settled or (not heard.is_tied and heard.steps < self._steps.count)

    def note_load(self, running: int) -> None:
        self._loads.append(running)
        self.capacity = max(self._loads)

    def is_full(self, running: int) -> bool:
        """A bot that keeps reaching the same number of calls at once seems to allow no more."""
        return running >= self.capacity and (running == 1 or self._loads.count(running) >= _OFTEN)

    def has_had_its_calls(self, ask: Heard) -> bool:
        return ask.is_refused or ask.steps >= self._steps.count

    def like(self, ask: Heard) -> list[Heard]:
        """The newest few open questions that end as this one does."""
        return self._under(ask.words[-1][-2:]) if ask.words else []

    def wordless(self) -> list[Heard]:
        """The newest few open questions whose calls may show none of their words."""
        return self._under(_WORDLESS)

    def passed_on(self, ask: Heard) -> None:
        self._reach(0, ask.came_at)
        if all(other is ask for other in self._unsettled(ask.chat)):
            ask.came_alone = True
            ask.chat.replies, ask.chat.first = 0, ask.number
        ask.replies_before = ask.chat.replies
        self.open(ask)

    def open(self, ask: Heard) -> None:
        if ask.is_ask and ask.keys is not None:
            for key in _keys(ask):
                self._open.setdefault(key, {})[ask] = None

    def close(self, ask: Heard) -> None:
        for key in _keys(ask):
            if (asks := self._open.get(key)) is not None:
                asks.pop(ask, None)
                if not asks:
                    del self._open[key]

    def tied(self, heards: Sequence[Heard]) -> None:
        """A call was for one of these, so from now on their counts prove nothing."""
        for heard in heards:
            heard.is_tied = True
            self.open(heard)

    def called(self, heard: Heard, merged: Sequence[Heard], now: int, *, is_step: bool) -> None:
        """`is_step`: any question would have had this call, which is neither a retry nor a tool's result."""
        for other in merged:
            # Of someone who has said the same twice, the bot may yet answer both.
            other.is_merged = (other.body, other.names) != (heard.body, heard.names)
        if not heard.is_ask:
            self._overhears = True
        elif not heard.is_tied:
            if heard.refused_at and not (is_step and (heard.is_short or heard.is_vague)):  # surely a retry
                self._retries = True
                self._retries_later |= _is_reported(heard)
            if not heard.calls:
                self._note_turn(heard, now)
                if heard.came_alone and heard.chat.asks and heard is heard.chat.asks[-1]:
                    self._notices.note(heard, heard.chat.replies)
            heard.steps += is_step
            if heard.is_settled:
                self._steps.note(heard, heard.steps)
            if heard.running or not heard.calls:
                self._at_once.note(heard, heard.running + 1)
            if heard.running + 1 >= self._at_once.count:
                self.close(heard)

    def complained(self, chat: Chat, now: int) -> None:
        """The bot has reported a refusal."""
        chat.complained_at = now
        self._retries = bool(self._retries)
        # As with replies, questions that a tie has mixed up are settled together.
        tied = [ask for ask in self._unsettled(chat) if ask.refused_at]
        chat.complaints += bool(tied and chat.refused and chat.refused.is_tied)
        if chat.complaints >= len(tied) and not self._retries_later:
            chat.complaints = 0
            for ask in tied:
                ask.is_settled = True

    def replied(self, chat: Chat, now: int) -> None:
        """Nothing says which question a reply is for, so those that it may be for are settled together."""
        if not chat.asks:
            return
        chat.replies += 1
        chat.moved_at = now
        ready = unsettled = [ask for ask in self._unsettled(chat) if not ask.refused_at]
        if not (is_tied := any(ask.is_tied for ask in unsettled)):
            ready = [ask for ask in unsettled if ask.calls and not ask.running]
            ready = [ask for ask in ready if ask.steps >= self._steps.count] or ready
        # One that was left behind may have had its replies all the same.
        earlier = [ask for ask in chat.asks if ask.number >= chat.first and ask not in unsettled]
        done = sum(
            bool(ask.calls or ask.is_tied) and not (ask.is_merged or ask.refused_at) for ask in earlier
        )
        each = max(self._replies.count, 1 + self._notices.count)
        due = (done + len(ready)) * each + self._notices.count * (len(unsettled) - len(ready))
        # No reply is for a question that came after it.
        due = max([due, *(ask.replies_before + each * n for n, ask in enumerate(reversed(ready), 1))])
        if ready and ready[0].calls:  # also if the count falls short, or that would last for ever
            self._reach(ready[0].came_at, now)
        newest = chat.asks[-1]
        if chat.replies >= due or not unsettled or (newest.came_alone and not is_tied):
            for ask in ready:
                ask.is_settled = True
                self._reach(ask.came_at, now)
                if not is_tied:
                    self._steps.note(ask, ask.steps)
            if len(ready) == len(unsettled) and (answered := done + len(ready)):
                self._replies.note(newest, max(1, -(-chat.replies // answered)))

    def _reach(self, came_at: int, now: int) -> None:
        if now >= self._next_from:
            self._reached = self._next_reached
            if came_at > self._reached:
                self._next_reached, self._next_from = came_at, now + _GRACE_MS

    def _note_turn(self, ask: Heard, now: int) -> None:
        if _is_behind_a_call(ask):
            self._turns = -_TURNS_TO_REGAIN_TRUST
        elif now - ask.chat.moved_at < _TURN_MS:
            self._turns += any(
                other.calls and other.since > ask.came_at + _WAIT_MS for other in ask.chat.asks
            )

    def _unsettled(self, chat: Chat) -> list[Heard]:
        return [
            ask
            for ask in chat.asks
            if not (ask.is_settled or ask.is_merged or ask.is_refused or self._is_left(ask))
        ]

    def _is_left(self, heard: Heard) -> bool:
        """Many bots take a chat's questions one by one, so a question's wait starts when its turn does."""
        chat = heard.chat
        may_queue = heard.is_ask and (heard.is_tied or heard.number > chat.served)
        if heard.running or (may_queue and chat.running):
            return False
        return self._reached - max(heard.since, may_queue * chat.moved_at) > _OVERTAKEN_MS

    def _under(self, key: str) -> list[Heard]:
        if key not in self._open:
            return []
        found = []
        for ask in [*islice(reversed(self._open[key]), _MOST_SEEN)]:
            if self.may_call(ask):
                found.append(ask)
            elif ask.is_settled or ask.is_merged or ask.is_refused:
                if ask.is_refused and not ask.running:
                    self._retries = bool(self._retries)  # a bot may give up in silence
                self.close(ask)
        return found


def _is_reported(refused: Heard) -> bool:
    return refused.chat.complained_at >= refused.refused_at


def _is_behind_a_call(ask: Heard) -> bool:
    """Whether its chat has a call running that is surely another question's."""
    if ask.calls or not ask.chat.running:
        return False
    return any(other.running and not other.is_tied for other in ask.chat.asks)


def _keys(ask: Heard) -> list[str]:
    keys = [ask.words[-1][-2:]] if ask.words else []
    return [*keys, _WORDLESS] if ask.is_vague else keys
