"""Keeps booked spend in line with the prices and the currency, and asks for prices that are missing."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Collection, Sequence
from itertools import groupby

from ..budget.lots import GUESS, Lot, Priced
from ..budget.meters import Call
from ..budget.periods import DAY_MS, FOREVER_MS, HOUR_MS
from ..budget.prices import tables
from ..budget.prices.corrections import converted, exchange_rate, repriced
from ..budget.prices.tariffs import Stamp
from ..budget.verdict import Reading
from ..common.problems import log
from ..common.text import BotweirError, Text
from ..store.base import Value, recall
from .core import Core

_TURN_KEY, _CURRENCY_KEY, _VERSION_KEY = "repricing", "currency", "priced-by"
_GUESSED_PROBLEM = "guessed/"
_TURN_MS = 20_000
_LOTS_A_BATCH = 200  # a reply waits behind one batch, and a busy hour has many lots
_PROGRESS = "repricing"
_LOG_EVERY_S = 10

_REPRICING = Text("Repricing past spend (days)", "正在按新价格重算花费（天）")
_CONVERTING = Text("Converting past spend to the new currency (days)", "正在把花费换算为新货币（天）")
_SO_FAR = Text("{work}: {done:,} of {total:,}", "{work}：{done:,} / {total:,}")
_GUESSED = Text(
    "Nobody has priced the model {model!r}, so its calls are charged at a high guess. Add a row to prices "
    "(0 if it is free), and this month's spend is corrected.",
    "模型 {model!r} 没有已知的价格，目前按偏高的估计价计费。请在“价格”（prices）中添加一行（免费则填 0），"
    "本月的花费会随之更正。",
)
_NO_TABLES = Text(
    "Some built-in prices are missing, so more costs are guesses. Run `pip install {names}` and restart.",
    "部分内置价格不可用，更多花费只能按估计价计算。请运行 `pip install {names}` 后重启。",
)
_NO_RATE = Text(
    "The built-in prices are in dollars. Set usd_rate to the price of a dollar in {currency}.",
    "内置价格以美元计。请把“美元汇率”（usd_rate）设为 1 美元折合的 {currency} 数额。",
)
_OLD_RATE = Text(
    "The currency is now {currency}, but a dollar still costs {rate}. Check usd_rate.",
    "货币已改为 {currency}，但 1 美元仍按 {rate} 折算。请检查“美元汇率”（usd_rate）。",
)


class _Interrupted(Exception):
    """The store failed, or another node has the turn."""


class Pricing:
    """Corrections only add to the ledger, so nodes may take them in any order.

    One node at a time works them out. Should one be booked twice all the same, in an outage, it leaves a
    negative lot under the old stamp, and the next round corrects that too.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._name = secrets.token_hex(8)
        self._done: object = None  # the terms by which the ledger was last gone through
        self._has_seen_call = False
        self._working = asyncio.Lock()

    async def open(self) -> None:
        """Prices may have changed since the last run, and until it is repriced the ledger has the old."""
        core = self._core
        if stored := await recall(core.store, _VERSION_KEY):
            core.priced_by = stored
        elif await core.store.reports.span():  # from 0.1.0, which left most calls without a price
            core.priced_by = ""

    def watch(self, call: Call, readings: Sequence[Reading]) -> None:
        if not self._has_seen_call:  # only by now is the host sure to know its sellers
            self._has_seen_call, self._done = True, None
        if call.price == GUESS and any(reading.budget.meter.unit == "cost" for reading in readings):
            self._ask_for(call.model)

    async def keep_up(self) -> None:
        """Returns when the ledger agrees with the prices, or cannot be changed for now."""
        async with self._working:
            core = self._core
            terms = core.rules.prices.version, self._has_budget()
            if terms == self._done or not core.store.healthy:
                return
            self._done = terms
            try:
                await self._go_through()
                await self._keep(_VERSION_KEY, terms[0])
                core.priced_by = terms[0]
            except (_Interrupted, BotweirError):  # the store reports its own faults
                self._done = None
            finally:
                core.progress.pop(_PROGRESS, None)

    async def _go_through(self) -> None:
        core, calendar, now = self._core, self._core.rules.calendar.copy(), self._core.clock.now()
        windows = [calendar.window(period, now) for period in ("day", "week", "month")]
        start, end = min(window.start for window in windows), max(window.end for window in windows)
        self._check_tables()
        await self._take_turn()
        await self._convert(start)
        priced = await core.store.reports.priced(start, end)
        tariffs = {each: core.tariff(each.model, each.seller) for each in priced}
        stale = [each for each, tariff in tariffs.items() if each.tariff != tariff.stamp]
        async for _, lots in self._stretches(_REPRICING, start, end, stale):
            for first in range(0, len(lots), _LOTS_A_BATCH):
                corrections = [
                    part
                    for lot in lots[first : first + _LOTS_A_BATCH]
                    for part in repriced(lot, tariffs[Priced(lot.model, lot.seller, lot.tariff)])
                ]
                await self._book(f"repriced/{secrets.token_hex(8)}", corrections)
        await self._take_turn(0)  # gives it up, and makes sure that the store took everything
        await self._ask_for_guessed(start, end)

    async def _ask_for_guessed(self, start: int, end: int) -> None:
        core = self._core
        by_model = await core.store.reports.totals("model", start, end) if self._has_budget() else {}
        guessed = [model for model, totals in by_model.items() if totals.guessed > 0]
        for key in [key for key in core.problems.current if key.startswith(_GUESSED_PROBLEM)]:
            if key.removeprefix(_GUESSED_PROBLEM) not in guessed:
                core.problems.clear(key)
        for model in guessed:
            self._ask_for(model)

    async def _convert(self, before: int) -> None:
        """Earlier periods have no stamps to go by, so the store keeps the currency that they are in."""
        core, prices = self._core, self._core.rules.prices
        new = Stamp(prices.currency.code, f"{prices.per_dollar.normalize():f}")
        stored = await recall(core.store, _CURRENCY_KEY)
        changes, _, text = (stored or "0 ").partition(" ")
        old = Stamp.read(text)
        if old == new:
            return
        if is_change := old.currency not in ("", new.currency):
            if old.per_dollar == new.per_dollar and core.settings.usd_rate:
                problem = _OLD_RATE.format(currency=new.currency, rate=new.per_dollar)
                core.problems.report("usd-rate", problem, urgent=True)
            factor = exchange_rate(old, new)
            async for hour, lots in self._stretches(_CONVERTING, 0, before, None):
                # Named by its time, so that a round which was cut short converts nothing twice.
                corrections = [part for lot in lots for part in converted(lot, factor)]
                await self._book(f"converted/{changes}/{hour}", corrections)
        await self._take_turn()  # a ledger that could not be read has seemed empty
        await self._keep(_CURRENCY_KEY, f"{int(changes) + is_change} {' '.join(new)}")
        if is_change:  # last, so that a round which was cut short converts no grant twice
            for meter, amount in (await core.store.grants(core.clock.now())).items():
                if meter.unit == "cost":
                    await core.store.grant(meter, round(amount * factor) - amount)

    async def _keep(self, key: str, text: str) -> None:
        await self._core.store.update([key], lambda _, now: ([Value(text, now + FOREVER_MS)], None))

    async def _stretches(
        self, work: Text, start: int, end: int, only: Collection[Priced] | None
    ) -> AsyncIterator[tuple[int, list[Lot]]]:
        """An hour's lots at a time, so that no call waits long behind their corrections.

        The latest day goes first, since daily budgets count nothing else.
        """
        reports = self._core.store.reports
        span = only != [] and await reports.span()
        if not span:
            return
        first, last = max(start, span[0] - HOUR_MS), min(end - 1, span[1])
        days, logged = range(first - first % DAY_MS, last + 1, DAY_MS), time.monotonic()
        for done, day in enumerate(reversed(days)):
            lots = await reports.lots(max(day, start), min(day + DAY_MS, end), only)
            for hour, of_hour in groupby(lots, lambda lot: lot.at // HOUR_MS):
                self._core.progress[_PROGRESS] = work, done, len(days)
                if time.monotonic() > logged + _LOG_EVERY_S:
                    logged = time.monotonic()
                    log.info("%s", _SO_FAR.format(work=work, done=done, total=len(days)))
                yield hour, list(of_hour)

    async def _book(self, batch_id: str, corrections: Sequence[Lot]) -> None:
        await self._take_turn()
        await self._core.store.book(batch_id, (), corrections)

    async def _take_turn(self, life_ms: int = _TURN_MS) -> None:
        store = self._core.store

        def step(values: Sequence[str | None], now: int) -> tuple[Sequence[Value] | None, bool]:
            is_free = values[0] in (None, self._name)
            return [Value(self._name, now + life_ms)] if is_free else None, is_free

        if not (store.healthy and (not store.shared or await store.update([_TURN_KEY], step))):
            raise _Interrupted

    def _check_tables(self) -> None:
        problems, prices = self._core.problems, self._core.rules.prices
        missing = [name for name in tables.TABLES if name not in tables.load()]
        if missing and self._has_budget():
            problems.report("price-tables", _NO_TABLES.format(names=" ".join(missing)))
        else:
            problems.clear("price-tables")
        if prices.currency.per_dollar:
            problems.clear("usd-rate")
        else:
            problems.report("usd-rate", _NO_RATE.format(currency=prices.currency.code))

    def _has_budget(self) -> bool:
        return any(row.unit == "cost" for row in self._core.settings.all_budgets)

    def _ask_for(self, model: str) -> None:
        self._core.problems.report(_GUESSED_PROBLEM + model, _GUESSED.format(model=model), urgent=True)
