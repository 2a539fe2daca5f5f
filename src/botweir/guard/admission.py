"""Lets model calls through, one hold each, so that a burst bills no more than a queue would."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..budget.meters import Call, Claim, Meter
from ..budget.refusal import Reason, Refused
from ..budget.rules import PERSONAL
from ..budget.verdict import Budget, Reading, Verdict, claims, read, strictest
from ..caller import Caller
from ..common.text import BotweirError, Text
from ..common.units import Unit
from .core import Core
from .margins import Margins
from .queues import Queues, Waiter

_NOTICE_EVERY_MS = 60_000
_NOT_OPEN = Text(
    "The weir is not open: use it within async with Weir(...) as weir",
    "Weir 尚未打开或已关闭：请在 async with Weir(...) as weir 中使用",
)
_NO_FALLBACK = Text(
    "The fallback provider {provider!r} does not exist, so groups stop at their daily limit. "
    "Check over_limit_policy.fallback_provider_id.",
    "回退供应商 {provider!r} 不存在，群达到每日上限后将直接停止。"
    "请检查 over_limit_policy.fallback_provider_id。",
)
_UNPRICED = Text(
    "The model {model!r} has no price. A money budget cannot count its calls, and stops those that it is "
    "enforced on. Add a row to prices (0 if it is free).",
    "模型 {model!r} 没有价格，金额额度无法计量它的调用，受该额度限制的调用会被拦下。"
    "请在 prices 中添加一行（免费则填 0）。",
)


class Request(NamedTuple):
    id: str
    caller: Caller
    model: str
    size: int
    max_output: int | None
    # In place of the host's fallback provider: a model's name, or False if the call cannot be moved.
    fallback: str | bool


class Admitted(NamedTuple):
    at: int
    model: str
    fallback: bool
    budgets: Sequence[Budget]


class Admission:
    def __init__(self, core: Core, margins: Margins) -> None:
        self._core = core
        self._margins = margins
        self.queues = Queues()
        self.closed = True
        # Told of each stopped call: a lowered limit or an import stops a group with no call settling.
        self.listeners: list[Callable[[Caller, Sequence[Reading]], None]] = []
        core.store.on_change = self.queues.wake

    async def admit(self, request: Request) -> Admitted:
        """Take the call's holds, waiting in turn if calls in flight may use up a budget."""
        if self.closed:
            raise BotweirError(_NOT_OPEN)
        outcome = await self._attempt(request, defer=bool(self.queues.waiting))
        if isinstance(outcome, Admitted):
            return outcome
        caller = request.caller
        waiter = Waiter(caller.user)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._core.settings.admission.wait_seconds
        try:
            while not isinstance(outcome, Admitted):
                limits = self._core.settings.admission
                meter = outcome.budget.meter
                if not self.queues.join(waiter, meter, limits.max_waiters, limits.max_waiters_per_member):
                    raise self._refuse("busy", caller, outcome)
                try:
                    async with asyncio.timeout_at(deadline):
                        await waiter.turn.wait()
                except TimeoutError:
                    raise self._refuse("busy", caller, outcome) from None
                waiter.turn.clear()
                if self.closed:
                    raise self._refuse("busy", caller, outcome)
                outcome = await self._attempt(request, defer=False)
            return outcome
        finally:
            self.queues.leave(waiter)

    async def readings(self, caller: Caller) -> list[Reading]:
        """Every budget that covers the caller, narrowest first."""
        return await self._core.read(self._core.rules.budgets(caller, self._core.clock.now()))

    async def precheck(self, caller: Caller, *, record: bool = True) -> Refused | None:
        """The refusal that any call by this caller would meet now, before anything is spent on it.

        Without `record` it stays out of Activity, for a host that lets the message through all the same.
        """
        readings = await self.readings(caller)
        deciding, ladder = _stopped_for_any_model(readings), _in_fallback(readings)
        reason: Reason
        if deciding:
            reason = "spent"
        elif ladder and self.fallback_model() is None:
            reason, deciding = "no_fallback", ladder
        else:
            return None
        return (
            self._refuse(reason, caller, deciding)
            if record
            else Refused(reason, caller, deciding, self._core.rules)
        )

    async def notice(self, refused: Refused) -> str | None:
        """What to say, if anything, to someone who addressed the bot and was refused."""
        is_busy, caller = refused.reason == "busy", refused.caller
        # A member's own limit is silent, so that it cannot be used to make the bot flood the group.
        is_silent = refused.reason == "spent" and caller.in_group and refused.reading.budget.scope in PERSONAL
        if is_silent or not (is_busy or self._core.settings.send_block_message):
            return None
        key = f"{'busy' if is_busy else 'stop'}/{caller.chat}"
        return refused.message if await self._core.once.first(key, _NOTICE_EVERY_MS) else None

    def fallback_model(self) -> str | None:
        provider = self._core.settings.over_limit_policy.fallback_provider_id
        model = self._core.host.fallback_model(provider)
        if model is None:
            self._core.problems.report("fallback", _NO_FALLBACK.format(provider=provider))
        else:
            self._core.problems.clear("fallback")
        return model

    def report_unpriced(self, model: str) -> None:
        self._core.problems.report(f"unpriced/{model}", _UNPRICED.format(model=model))

    def observe(self, call: Call, readings: Sequence[Reading]) -> None:
        """Judge a settled call by what settled before it: at admission, all of a burst looks innocent."""
        for budget, level in readings:
            if budget.mode == "observed":
                before = Reading(budget, level._replace(used=level.used - call.amount(budget.meter.unit)))
                if before.state != "normal":
                    self._note_passage(call, before, None)

    async def _attempt(self, request: Request, *, defer: bool) -> Admitted | Reading:
        """The admitted call, or the reading to wait on. With `defer`, overtake nobody who is waiting."""
        core, caller = self._core, request.caller
        now, model, fallback = core.clock.now(), request.model, False
        while True:
            budgets = core.rules.budgets(caller, now, model)
            if not budgets:
                return Admitted(now, model, fallback, budgets)
            wanted, unpriced = self._claims(request, model, budgets, fallback)
            queued = self._queued(wanted) if defer else None
            meters = [claim.meter for claim in wanted]
            if queued or unpriced:
                taken, levels = False, await core.store.levels(meters)
            else:
                taken, levels = await core.store.hold(request.id, wanted)
            if taken and not fallback:
                return Admitted(now, model, fallback, budgets)
            readings = read(budgets, dict(zip(meters, levels, strict=True)))
            if taken:
                if ladder := _in_fallback(readings):
                    self._note_passage(caller, ladder, model)
                return Admitted(now, model, fallback, budgets)

            # The ladder goes first: the fallback model answers to other budgets than the main one.
            stop = _stopped_for_any_model(readings)
            if not (fallback or stop) and (ladder := _in_fallback(readings)):
                model, fallback = self._fallback_for(request, ladder), True
                continue
            deciding = strictest(readings)
            if deciding and deciding.verdict == Verdict.STOP:
                raise self._refuse("spent", caller, deciding)
            if unpriced:
                reading = next(reading for reading in readings if reading.budget is unpriced)
                self.report_unpriced(model)
                raise self._refuse("unpriced", caller, reading, model=model)
            if deciding and deciding.verdict == Verdict.WAIT:
                return deciding
            return next(reading for reading in readings if queued in (None, reading.budget.meter))

    def _claims(
        self, request: Request, model: str, budgets: Sequence[Budget], fallback: bool
    ) -> tuple[list[Claim], Budget | None]:
        """The holds to ask for, and the money budget that forbids them if the model has no price."""
        margin = self._margins.of(model)
        most = margin.ceiling(
            request.size, request.max_output, self._core.settings.admission.output_allowance
        )
        amounts: dict[Unit, int] = {"tokens": most.tokens, "calls": 1, "cost": 0}
        unpriced = None
        if money := [budget for budget in budgets if budget.meter.unit == "cost"]:
            cost = self._core.rules.prices.ceiling(model, most)
            amounts["cost"] = cost or 0
            if cost is None:
                unpriced = next((budget for budget in money if budget.mode == "enforced"), None)
        return claims(budgets, amounts, fallback=fallback), unpriced

    def _queued(self, wanted: Sequence[Claim]) -> Meter | None:
        return next((c.meter for c in wanted if c.below is not None and c.meter in self.queues.waiting), None)

    def _fallback_for(self, request: Request, ladder: Reading) -> str:
        model = self.fallback_model() if request.fallback is True else request.fallback
        if not isinstance(model, str):
            raise self._refuse("no_fallback", request.caller, ladder)
        return model

    def _note_passage(self, caller: Call | Caller, reading: Reading, fallback_model: str | None) -> None:
        budget, is_stopped = reading.budget, reading.state == "stopped"
        self._core.activity.add(
            "spent" if is_stopped else "fallback",
            budget.rule,
            caller.account,
            caller.user if is_stopped else "",  # a switch is one line for the whole group
            until=budget.meter.end,
            observed=budget.mode == "observed",
            detail={**_figures(reading), "model": fallback_model},
        )

    def _refuse(self, reason: Reason, caller: Caller, reading: Reading, **detail: object) -> Refused:
        refused = Refused(reason, caller, reading, self._core.rules)
        self._core.activity.add(
            reason,
            reading.budget.rule,
            caller.account,
            caller.user,
            until=refused.until,
            detail=_figures(reading) | detail,
        )
        if reason == "spent":
            for listener in self.listeners:
                listener(caller, [reading])
        return refused


def _stopped_for_any_model(readings: Sequence[Reading]) -> Reading | None:
    deciding = strictest(reading for reading in readings if not reading.budget.meter.models)
    return deciding if deciding and deciding.state == "stopped" else None


def _in_fallback(readings: Sequence[Reading]) -> Reading | None:
    return next((r for r in readings if r.budget.mode == "enforced" and r.state == "fallback"), None)


def _figures(reading: Reading) -> dict[str, object]:
    budget = reading.budget
    return {
        "scope": budget.scope,
        "period": budget.period,
        "unit": budget.meter.unit,
        "used": reading.level.used,
        "limit": reading.hard if reading.state == "stopped" else reading.limit,
    }
