"""Meters' levels, in memory. Each is counted from the ledger once, then raised by every call."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import product

from ...budget.lots import Lot
from ...budget.meters import Call, Meter
from ..clean import clean_meter
from . import queries, schema
from .floors import Floor
from .ledger import Ledger
from .records import Change
from .writer import Writer

_MOST = 10_000  # beyond this many, idle counters go

_Key = tuple[str | None, str | None]


class Counter:
    """`used` and `granted` follow the ledger. The floor follows what this process has seen."""

    __slots__ = ("asked", "counted", "filter", "floor", "granted", "has_floor", "idle", "meter", "used")

    def __init__(self, meter: Meter, floor: Floor | None = None) -> None:
        self.meter = meter
        self.filter = clean_meter(meter)
        self.used = self.granted = 0
        self.floor = floor or (0, 0)
        self.has_floor = floor is not None
        self.asked = self.counted = self.idle = False

    @property
    def level(self) -> Floor:
        return self.floor if self.floor[0] > self.used else (self.used, self.granted)

    def places(self) -> Iterable[_Key]:
        accounts, users = self.filter[:2]
        if len(accounts) > 1 and len(users) > 1:
            accounts = ()
        return set(product(accounts or (None,), users or (None,)))


class Counters:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._all: dict[Meter, Counter] = {}
        self._index: dict[_Key, list[Counter]] = {}
        self._unsaved: set[Counter] = set()
        self._crowded = _MOST

    def __len__(self) -> int:
        return len(self._all)

    async def preload(self, now: int) -> None:
        """Floors in memory serve even while the disk is stalled."""
        floors = await self._writer.run(lambda ledger: ledger.floors.running(now, _MOST))
        for meter, floor in floors.items():
            self._keep(Counter(meter, floor))

    def ready(self, meters: Sequence[Meter]) -> list[Counter] | None:
        """These meters' counters, if all are counted."""
        counters = []
        for meter in meters:
            counter = self._all.get(meter)
            if counter is None or not counter.counted:
                return None
            counter.idle = False
            counters.append(counter)
        return counters

    async def load(self, meters: Sequence[Meter]) -> list[Counter]:
        """While the disk is stalled, a counter that is not counted yet shows its floor."""
        while True:
            counters = self._make(meters)
            if self._writer.stalled or all(counter.counted for counter in counters):
                return counters
            await self._writer.done()
            await asyncio.sleep(0)  # a count that has just come in is added by a callback

    def level_now(self, meter: Meter) -> Floor:
        """Changes nothing, and reads the file itself if it must."""
        counter = self._all.get(meter) or Counter(meter)
        if not counter.counted:
            with suppress(sqlite3.Error), closing(schema.read_only(self._writer.ledger.readable)) as db:
                return max(counter.level, *queries.count(db, [counter.filter]))
        return counter.level

    def counting(self, call: Call | Lot) -> Iterator[Counter]:
        for key in ((call.account, call.user), (call.account, None), (None, call.user), (None, None)):
            for counter in self._index.get(key, ()):
                if counter.filter.counts(call):
                    yield counter

    def add(self, counter: Counter, used: int, granted: int, *, new: bool) -> None:
        """What is not `new` may be history that the ledger had lost, which the floor has already."""
        counter.used += used
        counter.granted += granted
        if new:
            counter.floor = counter.floor[0] + used, counter.floor[1] + granted
        self._unsaved.add(counter)

    def moves(self, changes: Sequence[Change]) -> dict[Counter, int]:
        """What these past calls and corrections add to each counter."""
        moves = defaultdict[Counter, int](int)
        for kind, rows in changes:
            for call in map(Call._make, rows if kind == "past" else ()):
                for counter in self.counting(call):
                    moves[counter] += call.amount(counter.meter.unit)
            for lot in map(Lot._make, rows if kind == "corrected" else ()):
                for counter in self.counting(lot):
                    if counter.meter.unit == "cost" and lot.is_in(
                        "members" if counter.meter.users else "totals"
                    ):
                        moves[counter] += lot.cost
        return moves

    def move(self, moves: Mapping[Counter, int]) -> list[Meter]:
        for counter, amount in moves.items():
            self.add(counter, amount, 0, new=False)
        return self.lower_floors(moves)

    def lower_floors(self, moves: Mapping[Counter, int]) -> list[Meter]:
        """Only a lower price does."""
        for counter, amount in moves.items():
            counter.floor = counter.floor[0] + min(amount, 0), counter.floor[1]
        return [counter.meter for counter in moves]

    def forget_saved_costs(self) -> None:
        """After a correction, since a floor that is only on disk has not followed it."""
        self._writer.run(lambda ledger: ledger.floors.forget_costs())
        self._unsaved.update(counter for counter in self._all.values() if counter.meter.unit == "cost")

    def grant(self, meter: Meter, amount: int, *, new: bool) -> None:
        if counter := self._all.get(meter):
            self.add(counter, 0, amount, new=new)

    def save(self) -> None:
        if self._unsaved and not self._writer.stalled:
            floors = [(counter.filter, counter.level) for counter in self._unsaved if counter.has_floor]
            self._unsaved = set()
            self._writer.run(lambda ledger: ledger.floors.save(floors))

    def recount(self, *, may_be_repriced: bool = False) -> list[Meter]:
        """Have every meter counted afresh, from no lower than it stands unless prices may have fallen."""
        before, self._all, self._index = self._all, {}, {}
        for old in before.values():
            if old.has_floor and not (may_be_repriced and old.meter.unit == "cost"):
                self._keep(Counter(old.meter, old.level))
        if may_be_repriced:
            self.forget_saved_costs()
        self._unsaved = set(self._all.values())
        return list(before)

    def sweep(self, ended: int | None = None) -> None:
        """Drop the counters that nobody read since the last sweep: all, or those over by `ended`."""
        self.save()
        for counter in list(self._all.values()):
            if counter.idle and counter.has_floor and (ended is None or counter.meter.end <= ended):
                self._drop(counter)
            counter.idle = True
        if ended is None:
            self._crowded = sum(counter.asked for counter in self._all.values()) + _MOST

    def _drop(self, counter: Counter) -> None:
        del self._all[counter.meter]
        for key in counter.places():
            self._index[key].remove(counter)
            if not self._index[key]:
                del self._index[key]

    def _keep(self, counter: Counter) -> Counter:
        self._all[counter.meter] = counter
        for key in counter.places():
            self._index.setdefault(key, []).append(counter)
        return counter

    def _make(self, meters: Sequence[Meter]) -> list[Counter]:
        if len(self._all) > self._crowded:
            self.sweep()
        counters = [self._all.get(meter) or self._keep(Counter(meter)) for meter in meters]
        for counter in counters:
            counter.idle = False
        if new := [counter for counter in dict.fromkeys(counters) if not counter.asked]:
            self._count(new)
        return counters

    def _count(self, counters: list[Counter]) -> None:
        # The count sees exactly the calls given to the writer so far; later ones raise the counter directly.
        for counter in counters:
            counter.asked, counter.used, counter.granted = True, 0, 0
        filters = [counter.filter for counter in counters]
        floorless = [counter for counter in counters if not counter.has_floor]

        def count(ledger: Ledger) -> tuple[list[list[Floor]], list[Floor]]:
            floors = [ledger.floors.of(counter.filter) for counter in floorless]
            return ledger.read(lambda db: queries.count(db, filters)), floors

        def finish(outcome: asyncio.Future[tuple[list[list[Floor]], list[Floor]]]) -> None:
            for counter in counters:
                counter.counted = True
            if outcome.cancelled():
                return
            answers, floors = outcome.result()
            for counter, (used, granted) in zip(floorless, floors, strict=True):
                counter.floor, counter.has_floor = (counter.floor[0] + used, counter.floor[1] + granted), True
            for counts in answers:
                for counter, (used, granted) in zip(counters, counts, strict=True):
                    if used or granted:
                        self.add(counter, used, granted, new=False)

        self._writer.run(count).add_done_callback(finish)
