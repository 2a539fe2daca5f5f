"""The holds of this process's calls in flight."""

from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from math import inf

from ..budget.meters import Claim, Level, Meter
from .base import HOLD_LIFE_MS

_LIFE_S = HOLD_LIFE_MS / 1000


class Holds:
    def __init__(self, steady: Callable[[], float]) -> None:
        """`steady` gives seconds, and never jumps."""
        self.held: dict[Meter, int] = {}
        self._amounts: dict[Meter, list[int]] = {}  # sorted
        self._steady = steady
        self._claims: dict[str, Sequence[Claim]] = {}
        self._deadlines: dict[str, float] = {}
        self._next_deadline = inf

    def on(self, meter: Meter) -> tuple[int, int]:
        """The sum of the holds on this meter, and the largest."""
        amounts = self._amounts.get(meter)
        return (self.held[meter], amounts[-1]) if amounts else (0, 0)

    def take(self, call_id: str, claims: Sequence[Claim]) -> None:
        held = self.held
        for meter, amount, _ in claims:
            if amount:
                held[meter] = held.get(meter, 0) + amount
                insort(self._amounts.setdefault(meter, []), amount)
        self._claims[call_id] = (*self._claims.get(call_id, ()), *claims)
        self._deadlines[call_id] = deadline = self._steady() + _LIFE_S
        self._next_deadline = min(self._next_deadline, deadline)

    def renew(self, call_ids: Sequence[str]) -> None:
        self._deadlines.update(dict.fromkeys(self._deadlines.keys() & call_ids, self._steady() + _LIFE_S))

    def drop(self, call_id: str) -> list[Meter]:
        """Returns the meters that the call had claimed."""
        self._deadlines.pop(call_id, None)
        held = self.held
        meters = []
        for meter, amount, _ in self._claims.pop(call_id, ()):
            meters.append(meter)
            if amount:
                amounts = self._amounts[meter]
                del amounts[bisect_left(amounts, amount)]
                held[meter] -= amount
                if not amounts:
                    del held[meter], self._amounts[meter]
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
