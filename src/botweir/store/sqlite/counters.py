"""Meters' levels, in memory. Each is counted from the ledger once, then raised by every call."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from ...budget.meters import Call, Meter
from . import queries
from .clean import clean_meter
from .writer import Writer

_MOST = 10_000  # beyond this many, idle gauges go at once

_Key = tuple[str | None, str | None]


class Gauge:
    __slots__ = ("counted", "filter", "granted", "idle", "meter", "used")

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.filter = clean_meter(meter)
        self.used = 0
        self.granted = 0
        self.counted = False
        self.idle = False

    def places(self) -> Iterable[_Key]:
        accounts, users = self.filter[:2]
        if len(accounts) > 1 and len(users) > 1:
            accounts = ()
        return set(product(accounts or (None,), users or (None,)))


class Gauges:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._all: dict[Meter, Gauge] = {}
        self._index: dict[_Key, list[Gauge]] = {}
        self._crowded = _MOST

    def __len__(self) -> int:
        return len(self._all)

    def ready(self, meters: Sequence[Meter]) -> list[Gauge] | None:
        """These meters' gauges, if all are counted."""
        gauges = []
        for meter in meters:
            gauge = self._all.get(meter)
            if gauge is None or not gauge.counted:
                return None
            gauge.idle = False
            gauges.append(gauge)
        return gauges

    async def load(self, meters: Sequence[Meter]) -> list[Gauge]:
        """While the disk is stalled, a new gauge shows only the calls since it was made."""
        while True:
            gauges = self._make(meters)
            if self._writer.stalled or all(gauge.counted for gauge in gauges):
                return gauges
            await self._writer.done()
            await asyncio.sleep(0)  # a count that has just come in is added by a callback

    def counting(self, call: Call) -> Iterator[Gauge]:
        for key in ((call.account, call.user), (call.account, None), (None, call.user), (None, None)):
            for gauge in self._index.get(key, ()):
                if gauge.filter.counts(call):
                    yield gauge

    def grant(self, meter: Meter, amount: int) -> None:
        if gauge := self._all.get(meter):
            gauge.granted += amount

    def forget(self) -> list[Meter]:
        """Have every meter counted afresh."""
        meters = list(self._all)
        self._all, self._index = {}, {}
        return meters

    def sweep(self) -> None:
        """Drop the gauges that nobody read since the last sweep."""
        kept = [gauge for gauge in self._all.values() if not (gauge.idle and gauge.counted)]
        self.forget()
        for gauge in kept:
            gauge.idle = True
            self._keep(gauge)
        self._crowded = len(kept) + _MOST

    def _keep(self, gauge: Gauge) -> None:
        self._all[gauge.meter] = gauge
        for key in gauge.places():
            self._index.setdefault(key, []).append(gauge)

    def _make(self, meters: Sequence[Meter]) -> list[Gauge]:
        if len(self._all) > self._crowded:
            self.sweep()
        new = [Gauge(meter) for meter in dict.fromkeys(meters) if meter not in self._all]
        for gauge in new:
            self._keep(gauge)
        if new:
            self._count(new)
        gauges = [self._all[meter] for meter in meters]
        for gauge in gauges:
            gauge.idle = False
        return gauges

    def _count(self, gauges: list[Gauge]) -> None:
        # The count sees exactly the calls given to the writer so far; later ones raise the gauge directly.
        filters = [gauge.filter for gauge in gauges]

        def finish(answers: asyncio.Future[list[list[tuple[int, int]]]]) -> None:
            for gauge in gauges:
                gauge.counted = True
            for counts in () if answers.cancelled() else answers.result():
                for gauge, (used, granted) in zip(gauges, counts, strict=True):
                    gauge.used += used
                    gauge.granted += granted

        counts = self._writer.run(lambda ledger: ledger.read(lambda db: queries.count(db, filters)))
        counts.add_done_callback(finish)
