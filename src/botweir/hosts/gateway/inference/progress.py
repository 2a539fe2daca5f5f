"""Which questions the bot is working on, and so from which of them its next call may come.

Words cannot tell two chats' "?" apart, but time can, if the bot has only one of them in hand. It takes a
question in hand when it gets the message or a call's answer, and puts it down when it calls or replies.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from ....common.recent import Recent
from .heard import Chat, Heard
from .outstanding import Outstanding

EXPECTED, OPEN, PAST = range(3)

_HOLD_MS = 1000
_MOMENT_MS = 300
_POLL_MS = 50
_LONGEST_WAIT_MS, _LONGEST_QUEUE_MS = 8000, 60_000
_EXPECTED_MS = 5000
_OPEN_MS = 120_000
_SEGMENTS_MS = 10_000  # for so long, a bot may still be sending the pieces of one answer
_MOST_IN_HAND = 2000
_MOST_SEEN = 32
_OFTEN = 3
_HABITS = 2000
_TO_REGAIN_TRUST = 20  # calls


class Progress:
    def __init__(self) -> None:
        self.outstanding = Outstanding()
        self._in_hand: dict[Heard, None] = {}  # oldest first
        self._running: dict[Heard, None] = {}
        self._returned_at = 0
        self._reached = 0  # when the bot got the newest question that has had a call
        # What this bot has been seen to do.
        self._leads_to_call: Recent[int, bool] = Recent(_HABITS)
        self._trust: Recent[int, int] = Recent(_HABITS)  # above 0: it has lately ignored none of this sort
        self._lags: deque[int] = deque([0], maxlen=16)  # from a message to its first call
        self._chains = False  # it makes several calls for a question
        self._overlaps = False  # it last worked on two questions of one chat at once, not one by one
        self._follows_up = False  # it calls again once it has replied
        self._held_up: deque[bool] = deque(maxlen=12)  # whether a question waited for another chat's call

    def is_free(self, heard: Heard) -> bool:
        """Whether such messages have never needed a model."""
        return self._leads_to_call.get(heard.habit) is False

    def seems_ignored(self, heard: Heard, now: int) -> bool:
        """A poke that has had its time, for a bot that has never been seen to call for one."""
        is_untried = heard.message.kind == "nudge" and not self._leads_to_call.get(heard.habit)
        return is_untried and now >= heard.holds_until

    def seems_done(self, heard: Heard) -> bool:
        """It has had its answer, from a bot that has never been seen to make a second call."""
        return bool(heard.calls) and not (self._chains or heard.refused_at)

    def stage(self, heard: Heard, now: int) -> int:
        if not heard.is_ask:
            return OPEN if now - heard.since < self._window else PAST
        if heard.running:
            return OPEN
        if self._is_in_hand(heard, now) and not self.is_free(heard) and not self._is_queued(heard, now):
            return EXPECTED
        is_over = heard.is_answered and not heard.refused_at
        is_past = is_over or now - heard.since > _OPEN_MS
        return PAST if is_past and (self.is_free(heard) or not self.outstanding.may_call(heard)) else OPEN

    def in_hand(self, now: int) -> list[Heard]:
        """The newest few."""
        newest = [*islice(reversed(self._in_hand), _MOST_SEEN)]
        for heard in newest:
            if not self._is_in_hand(heard, now):
                self._put_down(heard)
        return [heard for heard in newest if heard in self._in_hand]

    def wait(self, heard: Heard, chat: Chat | None, now: int, waited: int) -> int:
        """For how long the bot should not be given this message, or the answer to its call."""
        if not heard.is_ask or self.is_free(heard):
            return 0
        if heard.running:
            return _POLL_MS * (waited < _LONGEST_WAIT_MS and self._answer_waits(heard, now))
        # Where the bot makes one call at a time, the message would spend that time in its queue anyway.
        longest = _LONGEST_QUEUE_MS if self.outstanding.capacity == 1 else _LONGEST_WAIT_MS
        return _POLL_MS * (waited < longest and self._message_waits(heard, chat, now))

    def passed_on(self, ask: Heard, now: int) -> None:
        self.outstanding.passed_on(ask)
        self._expect(ask, now, self._hold)

    def may_have_called(self, heard: Heard) -> None:
        self._leads_to_call.put(heard.habit, True)

    def called(self, heard: Heard, merged: Sequence[Heard], now: int, *, is_step: bool) -> None:
        """`merged` are the other questions that the same call answers."""
        self.outstanding.called(heard, merged, now, is_step=is_step)
        if heard.is_ask and not (heard.refused_at or heard.is_tied):
            self._learn(heard, now)
        self.outstanding.note_load(len(self._running) + 1)
        self._running[heard] = None
        heard.refused_at = 0
        heard.calls += 1
        heard.running += 1
        if not heard.chat.running:
            heard.chat.busy_since = now
        if heard.is_ask:
            self._reached = max(self._reached, heard.came_at)
            heard.chat.running += 1
            heard.chat.served = max(heard.chat.served, heard.number)
        for other in merged:
            other.is_answered = True
        for served in (heard, *merged):
            served.expected_until = 0
            self._in_hand.pop(served, None)

    def returned(self, heard: Heard, now: int) -> None:
        heard.running -= 1
        if not heard.running:
            del self._running[heard]
        self._returned_at = now
        if not heard.is_ask:
            return
        heard.chat.running -= 1
        heard.chat.moved_at = now
        self.outstanding.open(heard)
        if self._chains and not heard.refused_at:
            self._expect(heard, now, _HOLD_MS)
        else:
            self._take(heard, now, self._moment, self._moment)
        for queued in self._queued(heard.chat):
            self._overlaps &= now - max(queued.since, heard.chat.busy_since) < _HOLD_MS
            self._expect(queued, now, self._hold)

    def replied(self, chat: Chat, quoted: str, now: int) -> None:
        """The bot sent something to this chat, perhaps quoting the message with that id."""
        self.outstanding.replied(chat, now)
        waiting = [ask for ask in chat.asks if not ask.is_answered and now - ask.since < _OPEN_MS]
        named = [ask for ask in chat.asks if quoted and ask.message.id == quoted]
        served = [ask for ask in waiting if ask.calls and not (ask.running or ask.refused_at)]
        is_talking = chat.running or any(ask.calls and now - ask.since < _SEGMENTS_MS for ask in chat.asks)
        unserved = [ask for ask in waiting if not ask.calls and (self.is_free(ask) or not is_talking)]
        if asks := named or served or unserved:
            ask = min(asks, key=lambda ask: (now >= ask.expected_until, ask.since))
            ask.is_answered = True
            # What it said may have been "thinking…".
            until = now + _MOMENT_MS if self._follows_up or not ask.calls else now
            ask.holds_until = ask.expected_until = min(ask.expected_until, until)

    def expire(self, now: int) -> None:
        while self._in_hand:
            oldest = next(iter(self._in_hand))
            if self._is_in_hand(oldest, now) and len(self._in_hand) <= _MOST_IN_HAND:
                return
            self._put_down(oldest)

    def _message_waits(self, ask: Heard, chat: Chat | None, now: int) -> bool:
        def alike(others: Iterable[Heard]) -> Iterator[Heard]:
            return (one for one in others if one.is_ask and one.chat is not chat and one.looks_like(ask))

        if any(self._is_awaited(other, now) for other in alike(self.in_hand(now))):
            return True
        rivals = self.outstanding.like(ask) + (self.outstanding.wordless() if ask.is_vague else [])
        if any(self._will_close(other, now) for other in alike(rivals)):
            return True
        # Its first call would come together with the other's next.
        is_serial = sum(self._held_up) >= (1 if self.outstanding.capacity == 1 else _OFTEN)
        return self._chains and is_serial and any(alike(islice(reversed(self._running), _MOST_SEEN)))

    def _answer_waits(self, ask: Heard, now: int) -> bool:
        ours = [ask, *self._queued(ask.chat)]  # it also sets the bot to the questions queued in that chat
        # A bot with no call to spare gets to the other question only once it has this answer.
        is_full = self.outstanding.is_full(len(self._running))
        for other in self.in_hand(now):
            if other.chat is ask.chat:
                # A refusal and an answer are kept apart, so that the complaint can be told from the reply.
                clashes = other.calls and bool(other.refused_at) != bool(ask.refused_at)
            else:
                clashes = any(map(other.looks_like, ours))
            is_due = now < other.holds_until and not (is_full and now - other.since >= self._moment)
            if clashes and is_due and self.stage(other, now) == EXPECTED:
                return True
        return False

    def _is_awaited(self, ask: Heard, now: int) -> bool:
        is_due = now < ask.holds_until or self._is_behind(ask, now, _HOLD_MS)
        return is_due and self.stage(ask, now) == EXPECTED

    def _will_close(self, ask: Heard, now: int) -> bool:
        """Whether the bot is busy with its chat, so that this question will soon be nobody's rival."""
        if ask.is_tied or self.is_free(ask):
            return False
        is_queued = ask.chat.running and not (ask.calls or ask.is_answered)
        return is_queued or now - ask.chat.moved_at < self._moment

    def _learn(self, ask: Heard, now: int) -> None:
        """From a call that has just come for this question."""
        self.may_have_called(ask)
        self._trust.put(ask.sort, min(1, (self._trust.get(ask.sort) or 0) + 1))
        self._overlaps |= bool(ask.chat.running and not (ask.calls or ask.is_short))
        if ask.calls:
            self._chains = True
            self._follows_up |= ask.is_answered
        elif self._returned_at > ask.since:
            was_held_up = now - ask.since > self._moment and now - self._returned_at < _HOLD_MS
            self._held_up.append(was_held_up and not ask.chat.running)
        else:
            if self._running:
                self._held_up.append(False)
            if not ask.is_vague:
                self._lags.append(min(now - ask.since, _EXPECTED_MS))

    def _is_in_hand(self, heard: Heard, now: int) -> bool:
        return now < heard.expected_until or self._is_behind(heard, now, self._window)

    def _is_behind(self, heard: Heard, now: int, pause: int) -> bool:
        """Some bots make one call at a time. Then a question waits until a later one overtakes it."""
        is_busy = bool(self._running) or now - self._returned_at < pause
        return (
            is_busy and self._is_owed(heard) and heard.since >= self._reached and now - heard.since < _OPEN_MS
        )

    def _is_owed(self, heard: Heard) -> bool:
        return not (heard.is_answered or heard.refused_at) and (self._chains or not heard.calls)

    def _put_down(self, ask: Heard) -> None:
        del self._in_hand[ask]
        if not (ask.calls or ask.chat.running) and self._leads_to_call.get(ask.habit) is None:
            self._leads_to_call.put(ask.habit, False)
        if self._is_owed(ask) and not ask.chat.running:
            self._trust.put(ask.sort, -_TO_REGAIN_TRUST)

    def _expect(self, heard: Heard, now: int, hold: int) -> None:
        """A bot that ignores nothing is only slow when its call is late, so look-alikes wait for longer."""
        is_sure = (self._trust.get(heard.sort) or 0) > 0
        self._take(heard, now, self._window if is_sure else hold, self._window)

    def _take(self, heard: Heard, now: int, hold: int, expected: int) -> None:
        heard.since, heard.holds_until, heard.expected_until = now, now + hold, now + expected
        self._in_hand.pop(heard, None)
        self._in_hand[heard] = None
        self.expire(now)

    def _queued(self, chat: Chat) -> list[Heard]:
        """Those that have had no call, and were still expected when the chat's calls began."""
        unserved = (ask for ask in chat.asks if ask.number > chat.served and not ask.is_answered)
        return [ask for ask in unserved if ask.expected_until > chat.busy_since and not self.is_free(ask)]

    def _is_queued(self, heard: Heard, now: int) -> bool:
        """Many bots take a chat's questions one by one."""
        if heard.calls or self._overlaps or not heard.chat.running:
            return False
        return now - max(heard.since, heard.chat.busy_since) >= self._moment

    @property
    def _moment(self) -> int:
        return min(max(_MOMENT_MS, 3 * max(self._lags)), self._hold)

    @property
    def _hold(self) -> int:
        """Longer for a bot that waits for more to be said before it calls."""
        return max(_HOLD_MS, 3 * sorted(self._lags)[len(self._lags) // 2] // 2)

    @property
    def _window(self) -> int:
        return max(_EXPECTED_MS, 3 * max(self._lags))
