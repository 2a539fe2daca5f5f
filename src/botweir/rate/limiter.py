"""Keyed token buckets in this process's memory."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from .bucket import Bucket, Refill, require_positive

SECOND = 1_000_000_000

# Up to this many keys none is forgotten, so interval buckets keep their phase.
_ALWAYS_KEPT = 1000
# The pause between sweeps grows with the keys that a sweep must visit, which bounds its share of time.
_SWEEP_PAUSE_PER_KEY = 50_000
_TURN_SECONDS = 1e-5


class Decision(NamedTuple):
    """`retry_after` is in seconds: 0 if allowed, and infinite if the cost can never fit."""

    allowed: bool
    remaining: int
    retry_after: float

    def __bool__(self) -> bool:
        return self.allowed


# Skips the generated constructor, which costs as much as the decision.
_new = tuple.__new__


class Limiter:
    """One token bucket a key, safe to share between threads.

    A bucket holds `capacity` tokens and gains `refill_tokens` every `refill_period` (seconds or a
    timedelta): smoothly if `refill` is "greedy", all at once if it is "interval". `clock` returns
    integer nanoseconds. Full buckets are forgotten as calls go by; any other is always kept.
    """

    __slots__ = (
        "_all_but_one",
        "_clock",
        "_gauge_is_time",
        "_greedy",
        "_scale",
        "_states",
        "_step",
        "_sweep_at",
        "_sweep_size",
        "_turn",
        "bucket",
    )

    def __init__(
        self,
        capacity: int,
        refill_tokens: int,
        refill_period: float | timedelta,
        refill: Refill = "greedy",
        clock: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self.bucket = Bucket(capacity, refill_tokens, _period_ns(refill_period), refill)
        self._greedy = refill == "greedy"
        self._scale = self.bucket.scale
        self._step = self.bucket.step
        self._gauge_is_time = self._greedy and self._scale == 1
        self._all_but_one = (capacity - 1) * self._step
        self._clock = clock if clock is time.monotonic_ns else _never_backwards(clock)
        # A mutex: whoever holds the queue's one item may decide. It costs a third of a Lock.
        self._turn = deque([None])
        self._states: dict[Hashable, int] = {}
        self._sweep_at = 0
        self._sweep_size = _ALWAYS_KEPT

    @property
    def key_count(self) -> int:
        """How many buckets are in memory."""
        return len(self._states)

    def allow(self, key: Hashable, cost: int = 1) -> bool:
        """Take `cost` tokens if they are there."""
        if cost != 1:
            return self.decide(key, cost)[1] == 0
        # `decide` for one token, without the figures: calls and `with` would double the time.
        clock, turn = self._clock, self._turn
        try:
            turn.pop()
        except IndexError:
            self._await_turn()
        try:
            now = clock()
            state = self._states.get(key)
            if self._gauge_is_time:
                gauge = now
            elif self._greedy:
                gauge = now * self._scale
            else:
                gauge = self.bucket.interval_gauge(now if state is None else state, now)
            if state is None or state <= gauge:
                # Only new keys add to memory, so a key in steady use need not look.
                if now >= self._sweep_at or len(self._states) > self._sweep_size:
                    self._sweep(now)
                state = gauge
            elif state - gauge > self._all_but_one:
                return False
            self._states[key] = state + self._step
            return True
        finally:
            turn.append(None)

    def take(self, key: Hashable, cost: int = 1) -> Decision:
        """Like `allow`, and also say how many tokens are left and how long to wait."""
        remaining, wait = self.decide(key, cost)
        if wait == 0:
            return _new(Decision, (True, remaining, 0.0))
        return _new(Decision, (False, remaining, math.inf if wait is None else wait / SECOND))

    def reserve(self, key: Hashable, max_wait: float) -> float | None:
        """Book the next token and return the seconds until it is there, so callers go in order.

        If that is more than `max_wait` seconds away, book nothing and return None.
        """
        if not max_wait >= 0:
            raise ValueError(f"max_wait must be 0 or more seconds, not {max_wait!r}")
        wait = self.decide(key, 1, max_wait)[1]
        return None if wait is None or wait / SECOND > max_wait else wait / SECOND

    def decide(self, key: Hashable, cost: int = 1, max_wait: float = 0) -> tuple[int, int | None]:
        """The tokens left and the wait in ns, as `Bucket.take` gives them.

        The tokens are taken, on credit if need be, when the wait is at most `max_wait` seconds.
        """
        if type(cost) is not int or cost < 1:
            require_positive("cost", cost)
        clock, turn = self._clock, self._turn
        try:
            turn.pop()
        except IndexError:
            self._await_turn()
        try:
            now = clock()
            state = self._states.get(key)
            if now >= self._sweep_at or (state is None and len(self._states) > self._sweep_size):
                self._sweep(now)
            state, remaining, wait = self.bucket.take(state, now, cost, True)
            if max_wait and wait and wait / SECOND <= max_wait:
                state += cost * self._step
            self._states[key] = state
            return remaining, wait
        finally:
            turn.append(None)

    def _await_turn(self) -> None:
        while True:
            time.sleep(_TURN_SECONDS)
            with suppress(IndexError):
                return self._turn.pop()

    def _sweep(self, now: int) -> None:
        """Forget full buckets. It runs when the keys have doubled or after a pause: O(1) a call."""
        if len(self._states) > _ALWAYS_KEPT:
            if self._greedy:
                gauge = now * self._scale
                self._states = {key: state for key, state in self._states.items() if state > gauge}
            else:
                full_at = self.bucket.full_at
                self._states = {key: state for key, state in self._states.items() if full_at(state) > now}
        self._sweep_size = max(_ALWAYS_KEPT, 2 * len(self._states))
        self._sweep_at = now + max(SECOND, len(self._states) * _SWEEP_PAUSE_PER_KEY)


def _period_ns(period: float | timedelta) -> int:
    if isinstance(period, timedelta):
        nanoseconds = period // timedelta(microseconds=1) * 1000
    elif isinstance(period, int | float) and not isinstance(period, bool):
        nanoseconds = round(period * SECOND) if math.isfinite(period) else 0
    else:
        raise TypeError(f"refill_period must be seconds or a timedelta, not {period!r}")
    if nanoseconds < 1:
        raise ValueError(f"refill_period must be finite and above zero, not {period!r}")
    return nanoseconds


def _never_backwards(clock: Callable[[], int]) -> Callable[[], int]:
    """After a step back, time stands still until the clock has caught up."""
    if not callable(clock):
        raise TypeError(f"clock must be a function that returns nanoseconds, not {clock!r}")
    latest: int | None = None

    def read() -> int:
        nonlocal latest
        now = clock()
        if not isinstance(now, int):
            raise TypeError(f"clock must return whole nanoseconds, as time.monotonic_ns does, not {now!r}")
        if latest is None or now > latest:
            latest = now
        return latest

    return read
