"""Calls that wait for a budget, in order of arrival, and what the calls ahead of them have shown."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...budget.margins import MOST_EASE
from ...budget.meters import Meter

# A queue that moves quickly takes no risk: a call earns one step of ease for each wait of this length.
_SECONDS_A_STEP = 10


class Place(NamedTuple):
    """Where a call waits. Bulky prompts have lanes of their own, so that small ones can pass them."""

    meter: Meter
    lane: int


class Waiter:
    def __init__(self, person: str) -> None:
        self.person = person  # empty for calls that name nobody
        self.place: Place | None = None
        self.turn = asyncio.Event()


class _Queue:
    """A round is all the calls in flight at one time.

    Only a round says what a burst costs, because the cheap calls come back first. One that comes back,
    but for a few stragglers, vouches for twice as many calls and no more: otherwise the cheap ones would
    keep leaving until every eased hold belonged to a dear one.
    """

    def __init__(self) -> None:
        self.waiters: dict[Waiter, None] = {}
        self.rounds = 0  # that have come back
        self.round: set[str] = set()  # the calls of this one that have not
        self.size = 0  # of this one
        self.vouched = 0  # calls that may still go with eased holds
        self.was_billed = False  # a round of failures shows nothing

    @property
    def head(self) -> Waiter:
        return next(iter(self.waiters))


class Queues:
    """One queue for each place. Only its head is woken; on leaving, the head wakes the next."""

    def __init__(self) -> None:
        self._queues: dict[Meter, dict[int, _Queue]] = {}
        self._people: Counter[str] = Counter()
        self._in_flight: dict[str, tuple[Sequence[Meter], int]] = {}

    def __len__(self) -> int:
        return self._people.total()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def __contains__(self, place: Place) -> bool:
        return place.lane in self._queues.get(place.meter, ())

    def join(self, waiter: Waiter, place: Place, most: int, most_a_person: int) -> bool:
        """Keep the waiter's place, or move it to the end of this queue. False: there is no room."""
        if waiter.place != place:
            self.leave(waiter)
            if sum(len(queue.waiters) for queue in self._queues.get(place.meter, {}).values()) >= most:
                return False
            if waiter.person and self._people[waiter.person] >= most_a_person:
                return False
            queue = self._queues.setdefault(place.meter, {}).setdefault(place.lane, _Queue())
            queue.waiters[waiter] = None
            self._people[waiter.person] += 1
            waiter.place = place
            # A new head looks again at once: the call that blocked it may have settled in the meantime.
            if queue.head is waiter:
                waiter.turn.set()
            else:
                waiter.turn.clear()
        queue = self._queues[place.meter][place.lane]
        if queue.head is waiter and not queue.round:
            queue.was_billed = False
            queue.round = {
                call_id
                for call_id, (meters, lane) in self._in_flight.items()
                if lane == place.lane and place.meter in meters
            }
            queue.size = len(queue.round)
        return True

    def leave(self, waiter: Waiter) -> None:
        if waiter.place is None:
            return
        (meter, lane), waiter.place = waiter.place, None
        lanes = self._queues[meter]
        was_head = lanes[lane].head is waiter
        del lanes[lane].waiters[waiter]
        self._people[waiter.person] -= 1
        if not self._people[waiter.person]:
            del self._people[waiter.person]
        if not lanes[lane].waiters:
            del lanes[lane]
            if not lanes:
                del self._queues[meter]
        elif was_head:
            lanes[lane].head.turn.set()

    def ease(self, waiter: Waiter, waited: float) -> int:
        """How often the guessed part of the waiter's hold may be halved, after `waited` seconds."""
        queue = self._queues[waiter.place.meter][waiter.place.lane] if waiter.place else None
        if queue is None or queue.vouched <= 0:
            return 0
        return min(queue.rounds, int(waited // _SECONDS_A_STEP), MOST_EASE)

    def started(self, call_id: str, meters: Sequence[Meter], lane: int) -> None:
        self._in_flight[call_id] = meters, lane
        for queue in self._at(meters, lane):
            queue.vouched -= 1

    def ended(self, call_id: str, *, was_billed: bool) -> None:
        for queue in self._at(*self._in_flight.pop(call_id, ((), 0))):
            if call_id in queue.round:
                queue.round.remove(call_id)
                queue.was_billed |= was_billed
                if len(queue.round) <= queue.size >> MOST_EASE:
                    queue.round.clear()
                    if queue.was_billed:
                        queue.rounds += 1
                        queue.vouched = 2 * queue.size

    def _at(self, meters: Sequence[Meter], lane: int) -> Sequence[_Queue]:
        if not self._queues:
            return ()
        return [self._queues[meter][lane] for meter in meters if Place(meter, lane) in self]

    def wake(self, meters: Iterable[Meter]) -> None:
        if self._queues:
            for meter in meters:
                for queue in self._queues.get(meter, {}).values():
                    queue.head.turn.set()

    def wake_all(self) -> None:
        self.wake(self._queues)
