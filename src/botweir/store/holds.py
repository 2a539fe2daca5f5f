"""The holds of this process's calls in flight."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from math import inf

from ..budget.meters import Claim, Level, Meter
from .base import HOLD_LIFE_MS

_LIFE_S = HOLD_LIFE_MS / 1000


class _Held:
    __slots__ = ("amounts", "total")

    def __init__(self) -> None:
        self.total = 0
        self.amounts: list[int] = []  # sorted


class Holds:
    def __init__(self, steady: Callable[[], float]) -> None:
        """`steady` gives seconds, and never jumps."""
        self.held: defaultdict[Meter, _Held] = defaultdict(_Held)
        self._steady = steady
        self._claims: dict[str, Sequence[Claim]] = {}
        self._deadlines: dict[str, float] = {}
        self._next_deadline = inf

    def on(self, meter: Meter) -> tuple[int, int]:
        """The sum of the holds on this meter, and the largest."""
        held = self.held.get(meter)
        return (held.total, held.amounts[-1]) if held else (0, 0)

    def take(self, call_id: str, claims: Sequence[Claim]) -> None:
        for meter, amount, _ in claims:
            if amount:
                held = self.held[meter]
                held.total += amount
                insort(held.amounts, amount)
        self._claims[call_id] = (*self._claims.get(call_id, ()), *claims)
        self._deadlines[call_id] = deadline = self._steady() + _LIFE_S
        self._next_deadline = min(self._next_deadline, deadline)

    def renew(self, call_ids: Sequence[str]) -> None:
        self._deadlines.update(dict.fromkeys(self._deadlines.keys() & call_ids, self._steady() + _LIFE_S))

    def drop(self, call_id: str) -> list[Meter]:
        """Returns the meters that the call had claimed."""
        self._deadlines.pop(call_id, None)
        meters = []
        for meter, amount, _ in self._claims.pop(call_id, ()):
            meters.append(meter)
            if amount:
                held = self.held[meter]
                held.total -= amount
                del held.amounts[bisect_left(held.amounts, amount)]
                if not held.amounts:
                    del self.held[meter]
        return meters

    def drop_all(self) -> list[Meter]:
        return [meter for call_id in list(self._claims) for meter in self.drop(call_id)]

    def expire(self) -> list[Meter]:
        now = self._steady()
        if now < self._next_deadline:
            return []
        expired = [call_id for call_id, deadline in self._deadlines.items() if deadline <= now]
        meters = [meter for call_id in expired for meter in self.drop(call_id)]
        self._next_deadline = min(self._deadlines.values(), default=inf)
        return meters


def fits(claims: Sequence[Claim], levels: Sequence[Level]) -> bool:
    for (_, amount, below), level in zip(claims, levels, strict=True):
        if below is not None and level.committed(amount) - level.granted >= below:
            return False
    return True
