"""Books the spend that botweir did not see, today's first.

AstrBot's statistics are the better source, so the old plugin's history only adds what they lack. Times
in which botweir metered are left out of both. Each batch has a lasting id, so work that was cut short
is simply done again.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from ..budget.meters import UNKNOWN_MODEL, Call, Purpose
from ..budget.periods import HOUR_MS
from ..budget.prices.tariffs import Tariff
from ..common.problems import log
from ..common.text import Text
from ..llm.usage import Usage
from ..weir import Weir
from .files import OLD_PLUGIN
from .merge import say
from .old_history import History, unexplained
from .record import BackfillJob, Record
from .sessions import caller_of
from .statistics import END_OF_TIME, Selection, Span, Statistics

_ASTRBOT = "AstrBot"
_PROGRESS = "import"
_LOG_EVERY = 100_000  # rows
# Old hours are booked by stretches of this length. Batch ids name the stretch, so it must never change.
_STRETCH_MS = 6 * HOUR_MS
_IMPORTED = Purpose.IMPORTED.value

_READING = Text("Importing AstrBot's past usage", "正在导入 AstrBot 的历史用量")
_READING_HISTORY = Text("Importing the old plugin's history", "正在导入旧插件的历史用量")
_SO_FAR = Text("{work}: {done:,} of {total:,}", "{work}：{done:,} / {total:,}")
_BOOKED = Text(
    "Imported {calls:,} calls ({tokens:,} tokens) from AstrBot's statistics.",
    "已从 AstrBot 的统计中导入 {calls:,} 次调用（{tokens:,} token）。",
)
_NO_GROUP = Text(
    "Left out {calls:,} calls in per-member sessions: match_unique_session is off, or they name no group.",
    "有 {calls:,} 次会话隔离下的调用未导入：match_unique_session 已关闭，或会话中没有群号。",
)
_HISTORY = Text(
    "Imported the old plugin's history (groups: {groups:,}). It adds {tokens:,} tokens that were not yet "
    "counted.",
    "已导入旧插件中 {groups:,} 个群的历史用量，补充了此前未计入的 {tokens:,} token。",
)


@dataclass
class Tally:
    calls: int = 0
    tokens: int = 0
    counted: int = 0  # calls left out because the ledger already accounts for their time
    no_group: int = 0
    history_tokens: int = 0


class Backfill:
    """Run `today`, then `earlier`. Both raise BotweirError."""

    def __init__(
        self,
        weir: Weir,
        record: Record,
        statistics: Statistics | None,
        adapters: Mapping[str, str],
        history: History,
    ) -> None:
        self.tally = Tally()
        self._weir = weir
        self._record = record
        self._statistics = statistics
        self._history = history
        self._tariffs: dict[str, Tariff] = {}
        settings = weir.settings
        self._calendar = weir.rules.calendar.copy()
        self._today = self._calendar.window("day", record.since).start
        self._caller = lru_cache(10_000)(
            partial(caller_of, adapters=adapters, match_unique_session=settings.match_unique_session)
        )

    def plan(self) -> None:
        """Put the work in the record, which must then be saved. This blocks."""
        record, statistics = self._record, self._statistics
        if statistics is None:
            for name, group in self._history.items():
                if hours := [hour for hour in group.hours if self._is_uncounted(name, hour)]:
                    record.from_history[name] = min(hours), min(group.end_of(max(hours)), record.since)
            return
        if record.read and record.last_row and not statistics.holds(record.last_row):
            # The table was emptied or restored, so its ids are new. Its times still say what was read.
            record.counted.append((0, record.read[1]))
            record.last_row, record.jobs = None, []
        ends = statistics.ends(record.since)
        if ends and (record.last_row is None or record.last_row.id < ends[1].id):
            first, last = ends
            ids = record.last_row.id + 1 if record.last_row else first.id, last.id
            record.jobs.append(BackfillJob(ids=ids, today=self._today, before=record.since))
            times = first.ended, last.ended, *(record.read or ())
            record.read, record.last_row = (min(times), max(times)), last

    async def today(self) -> None:
        await self._book("today", lambda job: (job.today, job.before - 1), (self._split, END_OF_TIME))

    async def earlier(self) -> None:
        await self._book("earlier", lambda job: (0, job.today - 1), (0, self._split - 1))
        weir, tally = self._weir, self.tally
        if tally.calls:
            say(weir, _ASTRBOT, _BOOKED.format(calls=tally.calls, tokens=tally.tokens))
        if tally.no_group:
            say(weir, _ASTRBOT, _NO_GROUP.format(calls=tally.no_group))
        if self._history:
            say(weir, OLD_PLUGIN, _HISTORY.format(groups=len(self._history), tokens=tally.history_tokens))

    @property
    def _split(self) -> int:
        return self._today - self._today % _STRETCH_MS

    async def _book(self, part: str, ended: Callable[[BackfillJob], Span], hours: Span) -> None:
        try:
            for job in reversed(self._record.jobs):
                selection = Selection(job.ids, ended(job), self._record.counted)
                if self._statistics:
                    await self._book_runs(self._statistics, selection, f"import/{job.id}/{part}")
            if self._history:
                await self._book_hours(hours)
        finally:
            self._weir.progress.pop(_PROGRESS, None)

    async def _book_batch(self, batch_id: str, calls: Sequence[Call]) -> None:
        await self._weir.store.book(batch_id, calls)
        if any(call.at >= self._today for call in calls):
            self._weir.note_spend(self._record.since)

    async def _book_runs(self, statistics: Statistics, selection: Selection, batch: str) -> None:
        self._weir.progress[_PROGRESS] = _READING, 0, selection.ids[1] - selection.ids[0] + 1
        pages = await asyncio.to_thread(statistics.pages, selection)
        self.tally.counted += sum(counted for _, _, counted in pages)
        done, total = 0, sum(new for _, new, _ in pages)
        for page, new, _ in pages:
            if new:
                self._weir.progress[_PROGRESS] = _READING, done, total
                calls = await asyncio.to_thread(
                    lambda page: list(self._calls(statistics, selection, page)), page
                )
                await self._book_batch(f"{batch}/{page}", calls)
                done += new
                if done % _LOG_EVERY < new:
                    log.info("%s", _SO_FAR.format(work=_READING, done=done, total=total))

    def _calls(self, statistics: Statistics, selection: Selection, page: int) -> Iterator[Call]:
        tally, from_history = self.tally, self._record.from_history
        for row, at, session, model, fresh, cached, output in statistics.runs(selection, page):
            caller = self._caller(session)
            if caller is None:
                tally.no_group += 1
            elif (span := from_history.get(caller.account)) and span[0] <= at <= span[1]:
                tally.counted += 1
            else:
                tally.calls += 1
                tally.tokens += fresh + cached + output
                usage, model = Usage(fresh, cached, output), model or UNKNOWN_MODEL
                yield self._call(row, at, caller.account, caller.user, model, usage)

    async def _book_hours(self, within: Span) -> None:
        self._weir.progress[_PROGRESS] = _READING_HISTORY, 0, 1
        stretches = await asyncio.to_thread(self._stretches, within)
        for done, stretch in enumerate(sorted(stretches, reverse=True)):
            self._weir.progress[_PROGRESS] = _READING_HISTORY, done, len(stretches)
            await self._book_batch(f"import/{self._record.id}/history/{stretch}", stretches[stretch])
            self.tally.history_tokens += sum(call.input for call in stretches[stretch])

    def _stretches(self, within: Span) -> Mapping[int, Sequence[Call]]:
        hours = unexplained(self._history, within, self._statistics, self._record.from_history)
        stretches: defaultdict[int, list[Call]] = defaultdict(list)
        for (name, hour), tokens in hours.items():
            if self._is_uncounted(name, hour):
                stretches[hour // _STRETCH_MS] += self._hour(name, hour, tokens)
        return stretches

    def _is_uncounted(self, name: str, hour: int) -> bool:
        record = self._record
        end = min(self._history[name].end_of(hour), record.since - 1)
        counted = [*record.counted, record.read] if record.read and not self._statistics else record.counted
        return hour <= end and not any(hour <= last and first <= end for first, last in counted)

    def _hour(self, name: str, hour: int, tokens: int) -> Iterator[Call]:
        """If the day turns over in this hour, what cannot be placed before that goes to the new day."""
        turn = self._calendar.window("day", hour).end
        before = tokens
        if turn < min(hour + HOUR_MS, self._record.since):
            before = min(tokens, self._history[name].before(hour, turn))
        for at, part in ((hour, before), (turn, tokens - before)):
            if part:
                yield self._call(f"{name}/{at}", at, name, "", UNKNOWN_MODEL, Usage(part))

    def _call(self, key: object, at: int, account: str, user: str, model: str, usage: Usage) -> Call:
        day = self._calendar.window("day", at).start
        call = Call(f"import/{key}", at, day, account, user, model, _IMPORTED, *usage[:3], None)
        if model not in self._tariffs:  # its own, since this runs on a thread
            self._tariffs[model] = self._weir.rules.prices.find(model, self._weir.host.seller(model))
        return self._tariffs[model].priced(call, usage)
