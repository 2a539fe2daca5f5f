"""Token-bucket arithmetic on exact integers, with no clock and no storage.

Picture a gauge that rises as tokens are refilled, `step` units a token. A bucket's whole state is
the reading at which it is full again, so the tokens that it lacks are `(state - gauge) / step`,
and taking one adds `step`. Nothing needs updating while time passes.

A greedy gauge rises smoothly: it is the time, scaled so that a token is a whole number of units.
An interval gauge jumps once a period. Its step is the period, which leaves `state % period` free
to remember when in the period this bucket's jumps fall.
"""

from dataclasses import dataclass, field
from math import gcd
from typing import Literal

Refill = Literal["greedy", "interval"]


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")


@dataclass(frozen=True, slots=True)
class Bucket:
    """The shape of a bucket. A state means something only to a bucket equal to the one that made it."""

    capacity: int
    refill_tokens: int
    period_ns: int
    refill: Refill = "greedy"
    step: int = field(init=False, repr=False, compare=False)
    scale: int = field(init=False, repr=False, compare=False)
    depth: int = field(init=False, repr=False, compare=False)  # the capacity, in the gauge's units

    def __post_init__(self) -> None:
        require_positive("capacity", self.capacity)
        require_positive("refill_tokens", self.refill_tokens)
        require_positive("period_ns", self.period_ns)
        if self.refill not in ("greedy", "interval"):
            raise ValueError(f'refill must be "greedy" or "interval", not {self.refill!r}')
        common = gcd(self.refill_tokens, self.period_ns) if self.refill == "greedy" else 1
        object.__setattr__(self, "step", self.period_ns // common)
        object.__setattr__(self, "scale", self.refill_tokens // common)
        object.__setattr__(self, "depth", self.capacity * self.step)

    def take(
        self, state: int | None, now: int, cost: int = 1, keep_debt: bool = False
    ) -> tuple[int, int, int | None]:
        """Try to take `cost` tokens. A state of None is a new, full bucket.

        Returns the new state, the tokens left, and the wait in ns: 0 if the tokens were taken,
        None if they never fit. A clock that steps back looks like debt. Unless `keep_debt` is set,
        that is written off, so however far it steps the bucket is at worst empty.
        """
        step = self.step
        if self.refill == "greedy":
            gauge = now if self.scale == 1 else now * self.scale
        else:
            gauge = self.interval_gauge(now if state is None else state, now)
        if state is None or state < gauge:
            state, tokens = gauge, self.capacity
        else:
            tokens = (gauge + self.depth - state) // step
        price = step if cost == 1 else cost * step
        if tokens >= cost:
            return state + price, tokens - cost, 0
        if tokens < 0:
            tokens = 0
            if not keep_debt:
                state = gauge + self.depth
        if cost > self.capacity:
            return state, tokens, None
        return state, tokens, self.full_at(state + price - self.depth) - now

    def full_at(self, state: int) -> int:
        """When the bucket is full again, and may be forgotten."""
        if self.refill == "greedy":
            return state if self.scale == 1 else -(-state // self.scale)
        tokens, phase = divmod(state, self.step)
        return -(-tokens // self.scale) * self.step + phase

    def interval_gauge(self, state: int, now: int) -> int:
        if self.scale == 1:
            # The usual cooldown, one token a period: the gauge is the time of the last jump.
            return now - (now - state) % self.step
        phase = state % self.step
        return (now - phase) // self.step * self.scale * self.step + phase
