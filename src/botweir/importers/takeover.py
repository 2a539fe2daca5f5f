"""One import into a weir: the steps that AstrBot's start and `botweir import` share."""

import asyncio
import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple

from ..budget.meters import Call
from ..budget.periods import DAY_MS, FOREVER_MS
from ..common.text import BotweirError, Text
from ..weir import Weir
from .backfill import Backfill, Tally
from .files import Folder
from .merge import FoundSettings
from .old_history import History
from .own_spend import own_spend
from .record import RecordFile
from .sessions import read_adapters
from .statistics import Statistics

# Less than AstrBot takes to start again, so no call of a later run can fall within it.
_LEASE_MS = 3000

_NO_STORE = Text(
    "Past usage cannot be imported while the store is unavailable.", "存储不可用期间无法导入历史用量。"
)


class AstrBotUsage(NamedTuple):
    statistics: Statistics | None
    adapters: Mapping[str, str]


def find_usage(folder: Folder) -> AstrBotUsage:
    """Raises Damaged."""
    if folder.statistics and (statistics := Statistics(folder.statistics)).exists():
        return AstrBotUsage(statistics, read_adapters(folder.astrbot_config))
    return AstrBotUsage(None, {})


def digest(found: FoundSettings | None) -> str:
    return hashlib.sha256(json.dumps(found.values).encode()).hexdigest() if found else ""


class Takeover:
    """Every method, and making one, may raise BotweirError. A step that failed can be tried again."""

    def __init__(self, weir: Weir, started: int, *, meters_astrbot: bool) -> None:
        """Imports what was spent before `started`, which no call of this weir may precede."""
        self._weir = weir
        self._file = RecordFile(weir.data_dir)
        self._is_one_of_many = meters_astrbot and weir.store.shared
        self.record = record = self._file.load()
        until = self._file.metered_until() if meters_astrbot else 0
        record.windows.append(
            (record.since, min(started - 1, until if until >= record.since > 0 else started))
        )
        record.since = self._metered_until = started
        self._file.save(record)
        if self._is_one_of_many:
            self._file.set_metered_until(started)
            weir.on_booked(self._on_settled)

    def _on_settled(self, call: Call) -> None:
        """A shared ledger goes on after this node stops, so it cannot say when that was."""
        if call.at > self._metered_until:
            self._metered_until = call.at + _LEASE_MS
            self._file.set_metered_until(self._metered_until)

    def settings_taken(self, found: FoundSettings | None) -> None:
        self.record.settings = digest(found)
        self._file.save(self.record)

    async def book(
        self, usage: AstrBotUsage, history: History | None, today_done: asyncio.Event | None = None
    ) -> Tally:
        """`history` is None if the old plugin's is not to be counted as taken."""
        record = self.record
        await self._find_own_spend(usage.statistics)
        backfill = Backfill(self._weir, record, *usage, {} if record.history_taken else history or {})
        await asyncio.to_thread(backfill.plan)
        self._file.save(record)
        await backfill.today()
        if today_done:
            today_done.set()
        await backfill.earlier()
        record.history_taken |= history is not None
        if usage.statistics:
            record.jobs = []
        if record.history_taken and record.read and not record.jobs:
            # No row that is still to come can have begun that long ago.
            record.counted = [span for span in record.counted if span[1] >= record.read[1] - DAY_MS]
        self._file.save(record)
        return backfill.tally

    async def _find_own_spend(self, statistics: Statistics | None) -> None:
        record, store = self.record, self._weir.store
        self.need_store()
        windows = record.windows
        if self._is_one_of_many and not await self._was_read_before(statistics):
            # What a shared ledger held before this node's first start is other nodes' spend.
            windows = [window for window in windows if window[0]]
        found = [await own_spend(store.reports, window) for window in windows]
        self.need_store()
        record.counted += filter(None, found)
        record.windows = []

    async def _was_read_before(self, statistics: Statistics | None) -> bool:
        """True also if this node's data folder has since been lost."""
        ends = await asyncio.to_thread(statistics.ends, self.record.since) if statistics else None
        if not ends:
            return False
        return not await self._weir.once.first(f"import/{ends[0].id}/{ends[0].ended}", FOREVER_MS)

    def need_store(self) -> None:
        # A store that cannot be read looks empty, and everything would be booked again.
        if not self._weir.store.healthy:
            raise BotweirError(_NO_STORE)
