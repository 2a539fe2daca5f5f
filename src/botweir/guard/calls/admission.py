"""Lets model calls through, one hold each, so that a burst bills no more than a queue would."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ...budget.margins import MOST_EASE
from ...budget.meters import Claim, Level, Meter
from ...budget.refusal import Reason, Refused
from ...budget.verdict import Budget, Reading, claims, read, strictest
from ...caller import Caller
from ...common.text import BotweirError, Text
from ...common.units import Unit
from ...llm.size import Size
from ...llm.usage import Usage
from ...settings.model import Settings
from ...settings.parse import Mistake, SettingsError
from ..core import Core
from ..pacing import Pacing
from .margins import Margins
from .queues import Place, Queues, Waiter
from .refusals import Refusals

_BULKY_TOKENS = 64_000
_NOT_OPEN = Text(
    "The weir is not open: use it within async with Weir(...) as weir",
    "Weir 尚未打开或已关闭：请在 async with Weir(...) as weir 中使用",
)
_NO_FALLBACK = Text(
    "The fallback provider {provider!r} does not exist, so calls stop where they would move to it. "
    "Check over_limit_policy.fallback_provider_id.",
    "回退模型 {provider!r} 不存在，本应回退的调用将直接停止。"
    "请检查“回退模型”（over_limit_policy.fallback_provider_id）。",
)
_UNNAMED = Text("choose the model to fall back to", "请选择要回退到的模型")
_UNUSABLE = Text(
    "there is no such provider, or it names no model, so calls would stop instead of falling back",
    "找不到这个回退模型，调用将直接停止而不会回退",
)


class Demand(NamedTuple):
    """A call that wants to be let through."""

    id: str
    caller: Caller
    model: str
    size: Size
    # In place of the host's fallback provider: a model's name, or False if the call cannot be moved.
    fallback: str | bool
    seller: str
    units: Usage  # the pictures, speech and searches that it asks for
    purpose: str


class Admitted(NamedTuple):
    at: int
    model: str
    fallback: bool
    budgets: Sequence[Budget]


class Books(Protocol):
    """The part of a store that calls are judged by."""

    async def levels(self, meters: Sequence[Meter]) -> list[Level]: ...

    async def hold(self, call_id: str, claims: Sequence[Claim]) -> tuple[bool, list[Level]]: ...


class Admission:
    def __init__(self, core: Core, refusals: Refusals) -> None:
        self._core = core
        self._refusals = refusals
        self.margins = Margins(core)
        self.pacing = Pacing(core)
        self.queues = Queues()
        self.closed = True
        core.store.on_change = self.queues.wake

    async def admit(self, demand: Demand) -> Admitted:
        """Take the call's holds, waiting in turn if calls in flight may use up a budget."""
        if self.closed:
            raise BotweirError(_NOT_OPEN)
        lane = (self.margins.of(demand.model).most_input(demand.size) // _BULKY_TOKENS).bit_length()
        store, refusals = self._core.store, self._refusals
        outcome = await self.judge(demand, store, refusals, lane, defer=bool(self.queues))
        if isinstance(outcome, Admitted):
            return outcome
        caller = demand.caller
        waiter = Waiter(caller.user)
        loop = asyncio.get_running_loop()
        arrival = loop.time()
        deadline = arrival + self._core.settings.admission.wait_seconds
        try:
            while not isinstance(outcome, Admitted):
                limits = self._core.settings.admission
                place = Place(outcome.budget.meter, lane)
                if not self.queues.join(waiter, place, limits.max_waiters, limits.max_waiters_per_member):
                    raise refusals.record("busy", caller, outcome)
                try:
                    async with asyncio.timeout_at(deadline):
                        await waiter.turn.wait()
                except TimeoutError:
                    raise refusals.record("busy", caller, outcome) from None
                waiter.turn.clear()
                if self.closed:
                    raise refusals.record("busy", caller, outcome)
                ease = self.queues.ease(waiter, loop.time() - arrival)
                outcome = await self.judge(demand, store, refusals, lane, ease=ease)
            return outcome
        finally:
            self.queues.leave(waiter)

    def ended(self, demand: Demand, admitted: Admitted, usage: Usage | None) -> None:
        """Every admitted call ends here, with the vendor's final report if there was one."""
        if usage:
            self.margins.learn(admitted.model, demand.size, usage)
        self.queues.ended(demand.id, was_billed=usage is not None)

    async def readings(self, caller: Caller) -> list[Reading]:
        """Every budget that covers the caller, narrowest first."""
        return await self._core.read(await self.pacing.budgets(caller, self._core.clock.now()))

    async def precheck(self, caller: Caller, *, record: bool = True) -> Refused | None:
        """The refusal that any call by this caller would meet now, before anything is spent on it.

        Without `record` it stays out of Activity, for a host that lets the message through all the same.
        """
        readings = [
            reading
            for reading in await self.readings(caller)
            if reading.state != "normal"
            and not reading.budget.meter.purposes
            and (caller.plugin or not reading.budget.meter.plugins)
        ]
        deciding = _stopped_for_any_model(readings)
        moved_by = _in_fallback([reading for reading in readings if not reading.budget.meter.models])
        reason: Reason
        if deciding:
            reason = "spent"
        elif moved_by and self.fallback_model() is None:
            reason, deciding = "no_fallback", moved_by
        else:
            return None
        return (
            self._refusals.record(reason, caller, deciding, missing=reason == "no_fallback")
            if record
            else Refused(reason, caller, deciding, self._core.rules)
        )

    def fallback_model(self) -> str | None:
        provider = self._core.settings.over_limit_policy.fallback_provider_id
        model = self._core.host.fallback_model(provider) or None
        if model is None:
            self._core.problems.report("fallback", _NO_FALLBACK.format(provider=provider), urgent=True)
        else:
            self._core.problems.clear("fallback")
        return model

    async def watch_fallback(self) -> None:
        """Tell the admins of a missing provider before a call needs it. A host may load them late."""
        host = self._core.host
        if (
            self._core.settings.fallback_id is not None
            and host.lists_every_provider
            and await host.providers()
        ):
            self.fallback_model()

    def check_fallback(self, new: Settings) -> None:
        """Refuse a change that chooses a fallback which cannot work. Other changes may still be saved."""
        provider = new.fallback_id
        if provider is None or provider == self._core.settings.fallback_id:
            return
        if not self._core.host.fallback_model(provider):
            where = "over_limit_policy", "fallback_provider_id"
            raise SettingsError([Mistake(where, _UNUSABLE if provider else _UNNAMED)])

    def seller(self, demand: Demand, model: str, fallback: bool) -> str:
        """Where a host has no providers, the fallback is another model of the same seller."""
        return (fallback and self._core.host.seller(model, fallback=True)) or demand.seller

    async def judge(
        self,
        demand: Demand,
        books: Books,
        refusals: Refusals,
        lane: int = 0,
        *,
        ease: int = 0,
        defer: bool = False,
    ) -> Admitted | Reading:
        """The admitted call, or the reading to wait on. With `defer`, overtake nobody who is waiting."""
        core, caller = self._core, demand.caller
        now, model, fallback = core.clock.now(), demand.model, False
        known = None if books is core.store else books.levels
        moved_by: Reading | None = None  # what moved the call, which may not cover the fallback model
        while True:
            budgets = await self.pacing.budgets(caller, now, model, demand.purpose, known)
            if not (budgets or fallback):
                return Admitted(now, model, fallback, budgets)
            amounts = self._amounts(demand, model, fallback, budgets, now, ease)
            wanted = claims(budgets, amounts, fallback=fallback)
            queued = self._queued(wanted, lane) if defer else None
            meters = list(amounts)
            if queued:
                taken, levels = False, await books.levels(meters)
            else:
                taken, levels = await books.hold(demand.id, wanted)
            if taken and not known:
                self.queues.started(demand.id, meters, lane)
            if taken and not fallback:
                return Admitted(now, model, fallback, budgets)
            readings = read(budgets, dict(zip(meters, levels, strict=True)))
            if taken:
                if moved_by:
                    refusals.note_passage(caller, moved_by, model)
                return Admitted(now, model, fallback, budgets)

            # The move goes first: the fallback model answers to other budgets than the main one.
            stop = _stopped_for_any_model(readings)
            if not (fallback or stop) and (moved_by := _in_fallback(readings)):
                model, fallback = self._fallback_for(demand, moved_by, refusals), True
                continue
            deciding = strictest(readings)
            if deciding and deciding.state == "stopped":
                raise refusals.record("spent", caller, deciding)
            full = (r for r in readings if not r.has_room(amounts[r.budget.meter]))
            return next(full, None) or next(r for r in readings if queued in (None, r.budget.meter))

    def _amounts(
        self, demand: Demand, model: str, fallback: bool, budgets: Sequence[Budget], now: int, ease: int
    ) -> dict[Meter, int]:
        """What to hold. Pacing makes up for an overrun later, so its own budgets take the smallest holds."""
        margin, allowance = self.margins.of(model), self._core.settings.admission.output_allowance
        sizes: dict[tuple[Unit, int], int] = {}
        amounts = {}
        for budget in budgets:
            unit, eased = key = budget.meter.unit, MOST_EASE if budget.pace in ("step", "share") else ease
            if key not in sizes:
                most = margin.hold(demand.size, allowance, eased)
                if unit == "cost":
                    tariff = self._core.tariff(model, self.seller(demand, model, fallback))
                    sizes[key] = tariff.ceiling(Usage._make(most[:3] + demand.units[3:]), now)
                else:
                    sizes[key] = most.tokens if unit == "tokens" else 1
            amounts[budget.meter] = sizes[key]
        return amounts

    def _queued(self, wanted: Sequence[Claim], lane: int) -> Meter | None:
        bounded = (claim.meter for claim in wanted if claim.below is not None)
        return next((meter for meter in bounded if Place(meter, lane) in self.queues), None)

    def _fallback_for(self, demand: Demand, moved_by: Reading, refusals: Refusals) -> str:
        model = self.fallback_model() if demand.fallback is True else demand.fallback
        if not isinstance(model, str):
            raise refusals.record("no_fallback", demand.caller, moved_by, missing=demand.fallback is True)
        return model


def _stopped_for_any_model(readings: Sequence[Reading]) -> Reading | None:
    deciding = strictest(reading for reading in readings if not reading.budget.meter.models)
    return deciding if deciding and deciding.state == "stopped" else None


def _in_fallback(readings: Sequence[Reading]) -> Reading | None:
    return next((r for r in readings if r.budget.mode == "enforced" and r.state == "fallback"), None)
