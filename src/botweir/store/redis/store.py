"""The embedded store, with every decision that it can share put to Redis."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...budget.meters import Call, Claim, Level, Meter
from ...common.problems import Problems, log
from ...common.text import BotweirError, Text
from ..base import R, Retention, Step
from ..sqlite import purge
from ..sqlite.changes import Change
from ..sqlite.clean import clean_call, clean_meter, clean_text
from ..sqlite.counters import Gauge
from ..sqlite.key_values import read_cells
from ..sqlite.schema import meter_key
from ..sqlite.store import LEDGER_FILE, SqliteStore, fits
from .key_values import SharedKeyValues
from .log import UNITS, LostPlaceError, SharedLog
from .server import DEADLINE_S, OutageError, Server

_HEARTBEAT_S = 0.25
_WATCH_S = 0.015  # how often to look while a call here may be waiting for one elsewhere
_JOIN_WAIT_S = 20
_MOST_ASKS = 1000
_UNREACHABLE = Text(
    "Redis at {name} cannot be used ({cause}). This node enforces limits from the last totals that it knew,"
    " and adds its spend when Redis is back.",
    "无法使用 {name} 上的 Redis（{cause}）。本节点按最后已知的用量继续限额，Redis 恢复后会自动补记。",
)
_NOT_MIGRATED = Text(
    "The spend in {path} is not counted in Redis. Stop the bot and run `botweir migrate`.",
    "{path} 中的用量未计入 Redis。请停止机器人并运行 `botweir migrate`。",
)


class _Ask(NamedTuple):
    """With no call id it only reads. The future gets whether the hold was taken, or None in an outage."""

    call_id: str | None
    claims: Sequence[Claim]
    answer: asyncio.Future[bool | None]


class RedisStore(SqliteStore):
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
        super().__init__(data_dir / f"shared-{self.server.prefix}.db", problems, clock, steady)
        self._online = False
        self._asks: list[_Ask] = []
        self._asked: list[_Ask] = []
        self._unsent: set[Meter] = set()  # whose holds here changed since Redis was last told
        self._afresh = True
        self._others: dict[Meter, tuple[int, int]] = {}  # the sum and the largest of other nodes' holds
        self._watched: set[Meter] = set()
        self._judged: dict[str, list[Level]] = {}  # the levels at which each new hold was taken
        self._batches: set[str] = set()
        self._outage = _UNREACHABLE.format(name=self.server.name, cause="connecting")

    @property
    def healthy(self) -> bool:
        return self._online and super().healthy

    async def open(self) -> None:
        await self.connect()
        if (embedded := self.path.with_name(LEDGER_FILE)).exists():
            self._problems.report("migrate", _NOT_MIGRATED.format(path=embedded))

    async def connect(self) -> None:
        """Open, whether or not an embedded ledger is waiting to be migrated."""
        self._wake, self._tried = asyncio.Event(), asyncio.Event()
        await super().open()
        self._pump = asyncio.create_task(self._keep_in_step())
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), _JOIN_WAIT_S)

    async def close(self) -> None:
        if self._ticker is None:
            return
        self._flush()
        await self._writer.done()
        self._changed(self._holds.drop_all())
        await self._ask()
        self._go_offline()
        while self._pump.cancel():  # one that lands while a connection is failing can be swallowed
            await asyncio.wait([self._pump], timeout=_HEARTBEAT_S)
        await self.server.disconnect()
        await super().close()

    async def levels(self, meters: Sequence[Meter]) -> list[Level]:
        await self._ask(None, [Claim(meter, 0, None) for meter in meters])
        return await super().levels(meters)

    async def hold(self, call_id: str, claims: Sequence[Claim]) -> tuple[bool, list[Level]]:
        meters = [claim.meter for claim in claims]
        while (taken := await self._ask(call_id, claims)) is not None:
            levels = self._judged.pop(call_id, None) if taken else None
            levels = levels or await super().levels(meters)
            if taken or not fits(claims, levels):
                return taken, levels
        self._unsent.update(meters)
        return await super().hold(call_id, claims)

    async def release(self, call_id: str) -> None:
        self._judged.pop(call_id, None)
        await super().release(call_id)
        await self._ask()

    async def settle(self, call: Call, meters: Sequence[Meter]) -> list[Level]:
        if self._first_settlement(call.id):
            # The hold stands until the cost can go to Redis with it, or other nodes would see neither.
            committed = self._share([("settle", [clean_call(call)])])
            committed.add_done_callback(lambda _: self._changed(self._holds.drop(call.id)))
            await asyncio.shield(committed)
        return await self.levels(meters)

    async def book(self, batch_id: str, calls: Sequence[Call]) -> bool:
        batch_id = clean_text(batch_id)
        await self._ask()
        if not self.healthy:
            raise BotweirError(self._writer.ledger.fault or self._outage)
        if batch_id in self._batches:
            return False
        await self.share([("book", [(batch_id, [("past", [clean_call(call) for call in calls])])])])
        return True

    async def grant(self, meter: Meter, amount: int) -> None:
        await super().grant(meter, amount)
        await self._ask()

    async def grants(self, at: int) -> dict[Meter, int]:
        await self._ask()
        return await super().grants(at)

    async def update(self, keys: Sequence[str], step: Step[R]) -> R:
        if self._online and keys and (outcome := await self.shared_values.update(keys, step)):
            result: R = outcome[0]
            return result
        return await super().update(keys, step)

    async def purge(self, retention: Retention) -> None:
        if self._online:  # else Redis may still be owed the old entries
            age = await self.log.age_to_keep(max(self._clock() - retention.calls_before, 0))
            before = self._clock() - age
            with suppress(OutageError):  # the next purge tries again
                await self.log.compact(self._cell_time() - age)
                await self._tidy(lambda db: purge.old_entries(db, before))
        await super().purge(retention)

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

    async def _resume(self) -> None:
        self.log = SharedLog(self.server, self._writer, self._problems, self._received)
        self.shared_values = SharedKeyValues(
            self.server, self.log.origin, self._cells, self._clock(), self._fail
        )
        await self.log.resume()
        await super()._resume()

    def _cell_time(self) -> int:
        return self.shared_values.now()

    def _record(self, changes: Sequence[Change]) -> None:
        self._share(changes)

    def _share(self, changes: Sequence[Change]) -> asyncio.Future[None]:
        committed = self.log.add(changes, self._clock())
        committed.add_done_callback(lambda _: self._wake.set())
        self._count_in(changes)
        return committed

    def _received(self, changes: Sequence[Change] | None) -> None:
        if meters := self._gauges.forget() if changes is None else self._count_in(changes):
            asyncio.get_running_loop().call_soon(self.on_change, meters)

    def _count_in(self, changes: Sequence[Change]) -> list[Meter]:
        changed = self._raise(changes)
        for kind, rows in changes:
            for batch_id, inner in rows if kind == "book" else ():
                if batch_id not in self._batches:
                    self._batches.add(batch_id)
                    changed += self._raise(inner)
        return changed

    def _read(self, gauges: Sequence[Gauge]) -> list[Level]:
        levels = super()._read(gauges)
        for index, gauge in enumerate(gauges if self._others else ()):
            if others := self._others.get(gauge.meter):
                used, held, granted, largest = levels[index]
                levels[index] = Level(used, held + others[0], granted, max(largest, others[1]))
        return levels

    def _changed(self, meters: Sequence[Meter]) -> None:
        if meters:
            self._unsent.update(meters)
            self._wake.set()
            self.on_change(meters)

    async def _catch_up(self) -> Path | str:
        await self._ask()
        return await super()._catch_up()

    def _ask(self, call_id: str | None = None, claims: Sequence[Claim] = ()) -> asyncio.Future[bool | None]:
        answer: asyncio.Future[bool | None] = asyncio.get_running_loop().create_future()
        if self._online:
            self._asks.append(_Ask(call_id, claims, answer))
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
            self._cells.save()
            now = self._cell_time()
            for cells in await self._writer.run(
                lambda ledger: ledger.read(lambda db: read_cells(db, "expires > ?", (now,)))
            ):
                await self.shared_values.offer(cells)
        finally:
            slow.cancel()
        self._online = self._afresh = True
        self._problems.clear("redis")
        self._tried.set()

    async def _load_batches(self) -> None:
        self._batches.update(batch for (batch,) in await self._select("SELECT id FROM batches"))

    async def _exchange(self) -> None:
        asks = self._asked = [ask for ask in self._asks[:_MOST_ASKS] if not ask.answer.done()]
        del self._asks[:_MOST_ASKS]
        meters = list({claim.meter for ask in asks for claim in ask.claims} | self._watched)
        gauges = self._gauges.ready(meters) or await self._gauges.load(meters)
        holds = [ask for ask in asks if ask.call_id is not None]
        places = {gauge.meter: (number, gauge.granted - gauge.used) for number, gauge in enumerate(gauges, 1)}

        def terms(claim: Claim) -> tuple[int, int, int | None]:
            number, slack = places[claim.meter]
            return number, claim.amount, None if claim.below is None else claim.below + slack

        held, afresh = self._holds.held, self._afresh
        changed, self._unsent = self._unsent.union(held) if afresh else self._unsent, set()
        reply = await self.log.exchange(
            afresh=afresh,
            held={_describe(meter)[0]: self._holds.on(meter) for meter in changed},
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
            self._note_others(
                {meter: (int(held), int(most)) for meter, (held, most) in others if held != "0"}
            )
            await self._answer(asks, dict(zip(map(id, holds), reply["taken"], strict=True)), meters)

    def _note_others(self, others: dict[Meter, tuple[int, int]]) -> None:
        moved = [meter for meter in self._watched if others.get(meter) != self._others.get(meter)]
        self._others = others
        self._watched.difference_update(moved)
        if moved:
            self.on_change(moved)

    async def _answer(self, asks: list[_Ask], taken: dict[int, bool], meters: list[Meter]) -> None:
        gauges = dict(zip(meters, self._gauges.ready(meters) or await self._gauges.load(meters), strict=True))
        for ask in asks:
            call_id, claims, answer = ask
            if answer.done():
                self._unsent.update(claim.meter for claim in claims)
            elif call_id is not None and taken[id(ask)]:
                self._judged[call_id] = self._read([gauges[claim.meter] for claim in claims])
                self._holds.take(call_id, claims)
                answer.set_result(True)
            else:
                self._watched.update(claim.meter for claim in claims if self._others.get(claim.meter))
                answer.set_result(False)


@lru_cache(4096)
def _describe(meter: Meter) -> tuple[str, *tuple[object, ...]]:
    stored = clean_meter(meter)
    accounts, users, models, unit, start, end = stored[:6]
    name = hashlib.blake2b(meter_key(stored).encode(), digest_size=10).hexdigest()
    return name, accounts, users, models, UNITS.index(unit) + 1, start, end
