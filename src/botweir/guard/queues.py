"""Calls that wait for a budget, in order of arrival."""

import asyncio
from collections import Counter
from collections.abc import Iterable

from ..budget.meters import Meter


class Waiter:
    def __init__(self, person: str) -> None:
        self.person = person  # empty for calls that name nobody
        self.meter: Meter | None = None
        self.turn = asyncio.Event()


class Queues:
    """One queue per meter. Only its head is woken; on leaving, the head wakes the next."""

    def __init__(self) -> None:
        self.waiting: dict[Meter, dict[Waiter, None]] = {}
        self._people: Counter[str] = Counter()

    def __len__(self) -> int:
        return self._people.total()

    def _is_head(self, waiter: Waiter) -> bool:
        return waiter.meter is not None and next(iter(self.waiting[waiter.meter])) is waiter

    def join(self, waiter: Waiter, meter: Meter, most: int, most_a_person: int) -> bool:
        """Keep the waiter's place, or move it to the end of this queue. False: there is no room."""
        if waiter.meter == meter:
            return True
        self.leave(waiter)
        if len(self.waiting.get(meter, ())) >= most:
            return False
        if waiter.person and self._people[waiter.person] >= most_a_person:
            return False
        self.waiting.setdefault(meter, {})[waiter] = None
        self._people[waiter.person] += 1
        waiter.meter = meter
        # A new head looks again at once: the call that blocked it may have settled in the meantime.
        if self._is_head(waiter):
            waiter.turn.set()
        else:
            waiter.turn.clear()
        return True

    def leave(self, waiter: Waiter) -> None:
        if waiter.meter is None:
            return
        meter, was_head = waiter.meter, self._is_head(waiter)
        waiter.meter = None
        del self.waiting[meter][waiter]
        self._people[waiter.person] -= 1
        if not self._people[waiter.person]:
            del self._people[waiter.person]
        if not self.waiting[meter]:
            del self.waiting[meter]
        elif was_head:
            self.wake([meter])

    def wake(self, meters: Iterable[Meter]) -> None:
        if self.waiting:
            for meter in meters:
                if queue := self.waiting.get(meter):
                    next(iter(queue)).turn.set()

    def wake_all(self) -> None:
        self.wake(self.waiting)
