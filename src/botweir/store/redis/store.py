"""Puts every decision that can be shared to Redis, and leaves the rest to a local store."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...budget.lots import Lot
from ...budget.meters import Call, Claim, Level, Meter
from ...common.problems import Problems, log
from ...common.text import BotweirError, Text
from ..base import ActivityLine, Name, R, Reports, Retention, Update
from ..clean import clean_call, clean_meter, clean_text, past
from ..holds import fits
from ..sqlite import activity, purge
from ..sqlite.counters import Counter
from ..sqlite.key_values import read_values
from ..sqlite.records import Change, meter_key
from ..sqlite.reports import LedgerReports
from ..sqlite.store import LEDGER_FILE, SqliteStore, granted
from .key_values import SharedKeyValues
from .log import LostPlaceError, SharedLog
from .server import DEADLINE_S, OutageError, Server

_HEARTBEAT_S = 0.25
_WATCH_S = 0.015  # how often to look while a call here may be waiting for one elsewhere
_JOIN_WAIT_S = 20
_MOST_ASKS = 1000
_UNREACHABLE = Text(
    "Redis at {name} cannot be used ({cause}). This node enforces limits from the last totals that it knew,"
    " and adds its spend when Redis is back.",
    "无法使用 {name} 上的 Redis（{cause}）。本节点按最后已知的用量继续执行上限，Redis 恢复后会自动补记。",
)
_NOT_MIGRATED = Text(
    "The spend in {path} is not counted in Redis. Stop the bot and run `botweir migrate`.",
    "{path} 中的用量未计入 Redis。请停止机器人并运行 `botweir migrate`。",
)


class _Question(NamedTuple):
    """With no call id it only reads. The future gets whether the hold was taken, or None in an outage."""

    call_id: str | None
    claims: Sequence[Claim]
    answer: asyncio.Future[bool | None]


class RedisStore:
    shared = True

    def __init__(
        self,
        url: str,
        data_dir: Path,
        problems: Problems,
        clock: Callable[[], int],
        steady: Callable[[], float] = time.monotonic,
    ) -> None:
        self.url = url
        self.server = Server(url)
        self.path = data_dir / f"shared-{self.server.prefix}.db"
        self.shared_values = SharedKeyValues(self.server, clock(), self._fail)
        self.local = SqliteStore(self.path, problems, clock, steady, self.shared_values.now)
        self.local.on_change = self._changed
        self.reports: Reports = LedgerReports(self._catch_up, self.local.on_damage)
        self.on_change: Callable[[Iterable[Meter]], None] = lambda meters: None
        self._problems = problems
        self._clock = clock
        self._online = False
        self._asks: list[_Question] = []
        self._asked: list[_Question] = []
        self._unsent: set[Meter] = set()  # whose holds here changed since Redis was last told
        self._afresh = True
        self._others: dict[Meter, tuple[int, int]] = {}  # the sum and the largest of other nodes' holds
        self._watched: set[Meter] = set()
        self._judged: dict[str, list[Level]] = {}  # the levels at which each new hold was taken
        self._batches: set[str] = set()
        self._outage = _UNREACHABLE.format(name=self.server.name, cause="connecting")

    @property
    def healthy(self) -> bool:
        return self._online and self.local.healthy

    async def open(self) -> None:
        await self.connect()
        if (embedded := self.path.with_name(LEDGER_FILE)).exists():
            self._problems.report("migrate", _NOT_MIGRATED.format(path=embedded))

    async def connect(self) -> None:
        """Open, whether or not an embedded ledger is waiting to be migrated."""
        self._wake, self._tried = asyncio.Event(), asyncio.Event()
        await self.local.open()
        self.log = SharedLog(self.server, self.local.writer, self._problems, self._received)
        self.shared_values.start(self.log.origin, self.local.key_values)
        await self.log.resume()
        if left_over := await self.local.left_over():
            self._share(left_over)
        self._pump = asyncio.create_task(self._keep_in_step())
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), _JOIN_WAIT_S)

    async def close(self) -> None:
        if not self.local.is_open:
            return
        await self.local.writer.done()
        self._changed(self.local.holds.drop_all())
        await self._ask()
        self._go_offline()
        while self._pump.cancel():  # one that lands while a connection is failing can be swallowed
            await asyncio.wait([self._pump], timeout=_HEARTBEAT_S)
        await self.server.disconnect()
        await self.local.close()

    async def levels(self, meters: Sequence[Meter]) -> list[Level]:
        await self._ask(None, [Claim(meter, 0, None) for meter in meters])
        return self._read(await self._counters(meters))

    def levels_now(self, meters: Sequence[Meter]) -> list[Level]:
        return self.local.levels_now(meters)

    async def hold(self, call_id: str, claims: Sequence[Claim]) -> tuple[bool, list[Level]]:
        meters = [claim.meter for claim in claims]
        while (taken := await self._ask(call_id, claims)) is not None:
            levels = self._judged.pop(call_id, None) if taken else None
            levels = levels or self._read(await self._counters(meters))
            if taken or not fits(claims, levels):
                return taken, levels
        self._unsent.update(meters)
        return await self.local.hold(call_id, claims)

    async def renew(self, call_ids: Sequence[str]) -> None:
        await self.local.renew(call_ids)

    async def release(self, call_id: str) -> None:
        self._judged.pop(call_id, None)
        await self.local.release(call_id)
        await self._ask()

    def checkpoint(self, estimate: Call) -> None:
        self.local.checkpoint(estimate)

    async def flush(self) -> None:
        await self.local.flush()

    async def settle(self, call: Call, meters: Sequence[Meter]) -> list[Level]:
        if self.local.first_settlement(call.id):
            # The hold stands until the cost can go to Redis with it, or other nodes would see neither.
            committed = self._share([("settle", [clean_call(call)])])
            committed.add_done_callback(lambda _: self._changed(self.local.holds.drop(call.id)))
            await asyncio.shield(committed)
        return await self.levels(meters)

    async def book(self, batch_id: str, calls: Sequence[Call], corrections: Sequence[Lot] = ()) -> bool:
        batch_id = clean_text(batch_id)
        await self._ask()
        if not self.healthy:
            raise BotweirError(self.local.writer.ledger.fault or self._outage)
        if batch_id in self._batches:
            return False
        await self.share([("book", [(batch_id, past(calls, corrections))])])
        return True

    async def grant(self, meter: Meter, amount: int) -> None:
        committed = self._share(granted(meter, amount))
        self._changed([meter])
        await asyncio.shield(committed)
        await self._ask()

    async def grants(self, at: int) -> dict[Meter, int]:
        await self._ask()
        return await self.local.grants(at)

    async def update(self, keys: Sequence[str], step: Update[R]) -> R:
        if self._online and keys and (outcome := await self.shared_values.update(keys, step)):
            result: R = outcome[0]
            return result
        return await self.local.update(keys, step)

    def add_activity(self, lines: Sequence[ActivityLine], names: Sequence[Name] = ()) -> None:
        self._share(activity.occurred(lines, names))

    async def purge(self, retention: Retention) -> None:
        if self._online:  # else Redis may still be owed the old entries
            age = await self.log.age_to_keep(max(self._clock() - retention.calls_before, 0))
            before = self._clock() - age
            with suppress(OutageError):  # the next purge tries again
                await self.log.compact(self.shared_values.now() - age)
                await self.local.tidy(lambda db: purge.old_entries(db, before))
        await self.local.purge(retention)

    def has_batch(self, batch_id: str) -> bool:
        return batch_id in self._batches

    async def share(self, changes: Sequence[Change]) -> None:
        """Add to the history, and wait until Redis has it or is known to be out."""
        await asyncio.shield(self._share(changes))
        await self._ask()

    async def rejoin(self) -> None:
        """Compare everything with Redis again. Raises if Redis cannot be used."""
        self._tried.clear()
        self._go_offline()
        self._wake.set()
        await self._tried.wait()
        if not self._online:
            raise BotweirError(self._outage)

    def _share(self, changes: Sequence[Change]) -> asyncio.Future[None]:
        committed = self.log.add(changes, self._clock())
        committed.add_done_callback(lambda _: self._wake.set())
        self._count_in(changes, own=True)
        return committed

    def _received(self, changes: Sequence[Change] | None) -> None:
        if changes is None:
            meters = self.local.counters.recount(may_be_repriced=True)
        else:
            meters = self._count_in(changes, own=False)
        if meters:
            asyncio.get_running_loop().call_soon(self.on_change, meters)

    def _count_in(self, changes: Sequence[Change], *, own: bool) -> list[Meter]:
        changed = self.local.count_in(changes, own=own)
        for kind, rows in changes:
            for batch_id, inner in rows if kind == "book" else ():
                if batch_id not in self._batches:
                    self._batches.add(batch_id)
                    changed += self.local.count_in(inner, own=own)
        return changed

    async def _counters(self, meters: Sequence[Meter]) -> list[Counter]:
        return self.local.counters.ready(meters) or await self.local.counters.load(meters)

    def _read(self, counters: Sequence[Counter]) -> list[Level]:
        levels = self.local.read(counters)
        for index, counter in enumerate(counters if self._others else ()):
            if others := self._others.get(counter.meter):
                used, held, more, largest = levels[index]
                levels[index] = Level(used, held + others[0], more, max(largest, others[1]))
        return levels

    def _changed(self, meters: Iterable[Meter]) -> None:
        if meters:
            self._unsent.update(meters)
            self._wake.set()
            self.on_change(meters)

    async def _catch_up(self) -> Path | str:
        await self._ask()
        return await self.local.catch_up()

    def _ask(self, call_id: str | None = None, claims: Sequence[Claim] = ()) -> asyncio.Future[bool | None]:
        answer: asyncio.Future[bool | None] = asyncio.get_running_loop().create_future()
        if self._online:
            self._asks.append(_Question(call_id, claims, answer))
            self._wake.set()
        else:
            answer.set_result(None)
        return answer

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, OutageError):
            log.error("The exchange with Redis failed", exc_info=error)
        self._outage = _UNREACHABLE.format(name=self.server.name, cause=error)
        self._problems.report("redis", self._outage)
        self._go_offline()

    def _go_offline(self) -> None:
        self._online = False
        for ask in (*self._asked, *self._asks):
            if not ask.answer.done():
                ask.answer.set_result(None)
        freed = list(self._watched)
        self._asks, self._others, self._watched = [], {}, set()
        self._unsent.clear()
        self._changed(freed)

    async def _keep_in_step(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                await self._join()
                while self._online:
                    if not (self._asks or self._unsent or self._afresh or self.log.has_news):
                        timer = loop.call_later(_WATCH_S if self._watched else _HEARTBEAT_S, self._wake.set)
                        self._wake.clear()
                        await self._wake.wait()
                        timer.cancel()
                    await self._exchange()
            except LostPlaceError:
                self._asks[:0], self._asked = self._asked, []
            except Exception as error:  # whatever went wrong, decisions must go on without Redis
                self._fail(error)
                self._tried.set()
                await self.server.disconnect()
                await asyncio.sleep(_HEARTBEAT_S)

    async def _join(self) -> None:
        self.shared_values.set_time(await self.server.time())
        # Decisions wait for a quick repair, and go on alone during a long one.
        slow = asyncio.get_running_loop().call_later(DEADLINE_S, self._fail, OutageError("catching up"))
        try:
            await self._load_batches()
            await self.log.join()
            await self._load_batches()
            self.local.key_values.save()
            now = self.shared_values.now()
            for values in await self.local.writer.run(
                lambda ledger: ledger.read(lambda db: read_values(db, "expires > ?", (now,)))
            ):
                await self.shared_values.put_back(values)
        finally:
            slow.cancel()
        self._online = self._afresh = True
        self._problems.clear("redis")
        self._tried.set()

    async def _load_batches(self) -> None:
        self._batches.update(batch for (batch,) in await self.local.select("SELECT id FROM batches"))

    async def _exchange(self) -> None:
        asks = self._asked = [ask for ask in self._asks[:_MOST_ASKS] if not ask.answer.done()]
        del self._asks[:_MOST_ASKS]
        meters = list({claim.meter for ask in asks for claim in ask.claims} | self._watched)
        counters = await self._counters(meters)
        holds = [ask for ask in asks if ask.call_id is not None]
        places = {c.meter: (number, c.level[1] - c.level[0]) for number, c in enumerate(counters, 1)}

        def terms(claim: Claim) -> tuple[int, int, int | None]:
            number, slack = places[claim.meter]
            return number, claim.amount, None if claim.below is None else claim.below + slack

        held, afresh = self.local.holds.held, self._afresh
        changed, self._unsent = self._unsent.union(held) if afresh else self._unsent, set()
        reply = await self.log.exchange(
            afresh=afresh,
            held={_describe(meter)["name"]: self.local.holds.on(meter) for meter in changed},
            meters=[_describe(meter) for meter in meters],
            holds=[[terms(claim) for claim in ask.claims] for ask in holds],
        )
        self.shared_values.set_time(reply["now"])
        if reply.get("more"):
            self._unsent |= changed
            self._asks[:0] = asks
            self._wake.set()
            return
        self._afresh = reply["forgotten"]
        if self._online:
            others = zip(meters, reply["others"], strict=True)
            self._learn_others(
                {meter: (int(held), int(most)) for meter, (held, most) in others if held != "0"}
            )
            await self._answer(asks, dict(zip(map(id, holds), reply["taken"], strict=True)), meters)

    def _learn_others(self, others: dict[Meter, tuple[int, int]]) -> None:
        moved = [meter for meter in self._watched if others.get(meter) != self._others.get(meter)]
        self._others = others
        self._watched.difference_update(moved)
        if moved:
            self.on_change(moved)

    async def _answer(self, asks: list[_Question], taken: dict[int, bool], meters: list[Meter]) -> None:
        counters = dict(zip(meters, await self._counters(meters), strict=True))
        for ask in asks:
            call_id, claims, answer = ask
            if answer.done():
                self._unsent.update(claim.meter for claim in claims)
            elif call_id is not None and taken[id(ask)]:
                self._judged[call_id] = self._read([counters[claim.meter] for claim in claims])
                self.local.holds.take(call_id, claims)
                answer.set_result(True)
            else:
                self._watched.update(claim.meter for claim in claims if self._others.get(claim.meter))
                answer.set_result(False)


@lru_cache(4096)
def _describe(meter: Meter) -> dict[str, object]:
    meter = clean_meter(meter)
    filters = {
        field: getattr(meter, f"{field}s") for field in ("account", "user", "model", "purpose", "plugin")
    }
    return {
        "name": hashlib.blake2b(meter_key(meter).encode(), digest_size=10).hexdigest(),
        "filters": {field: dict.fromkeys(names, 1) for field, names in filters.items() if names},
        "unit": meter.unit,
        "start": meter.start,
        "finish": meter.end,
    }
