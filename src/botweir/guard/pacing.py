"""Adds to each paced budget the two that pace it: the step's ceiling, and the caller's share."""

import json
from collections.abc import Awaitable, Callable, Sequence

from ..budget.meters import Level, Meter
from ..budget.pacing import Pace, Plan, Step, share_budget, step_budget
from ..budget.periods import DAY_MS
from ..budget.rules import PERSONAL
from ..budget.verdict import Budget
from ..caller import Caller
from ..common.recent import Recent
from ..store.base import Value, recall
from .core import Core

_REMEMBERED = 20_000

Levels = Callable[[Sequence[Meter]], Awaitable[list[Level]]]


class Pacing:
    """They are ordinary budgets, so holds keep them in a burst and across nodes."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._plans: Recent[tuple[object, ...], Plan] = Recent(_REMEMBERED)

    async def budgets(
        self,
        caller: Caller,
        now: int,
        model: str | None = None,
        purpose: str | None = None,
        known: Levels | None = None,
    ) -> Sequence[Budget]:
        """As `Rules.budgets`, with shares first and ceilings last."""
        core = self._core
        budgets, shares, steps = core.rules.budgets(caller, now, model, purpose), [], []
        for budget in budgets:
            if budget.pace and (pace := await self.pace(budget, now, known)):
                steps.append(step_budget(budget, pace))
                if budget.scope not in PERSONAL:
                    shares.append(self._share(steps[-1], pace, caller))
        return [*shares, *budgets, *steps] if steps else budgets

    async def keep_up(self) -> None:
        """The bot's own budgets are paced from when they are set, not from their first call."""
        now = self._core.clock.now()
        for pool in self._core.rules.pools(now):
            await self.pace(pool, now)

    def _share(self, step: Budget, pace: Pace, caller: Caller) -> Budget:
        core = self._core
        provider = core.settings.over_limit_policy.fallback_provider_id
        has_fallback = bool(provider and core.host.fallback_model(provider))
        share = max(1, int(pace.share * core.rules.factor(caller)))
        return share_budget(step, caller, share, has_fallback=has_fallback)

    async def pace(self, budget: Budget, now: int, known: Levels | None = None) -> Pace | None:
        """None: the budget is not paced, or nothing is left of it. `known` stands in for the store."""
        if budget.pace != "whole":
            return None
        core = self._core
        step = Step.of(budget, core.rules.calendar, now)
        whole, in_step = await (known or core.store.levels)([budget.meter, step.meter(budget)])
        limit = budget.limit + whole.granted
        if (left := limit - whole.used) <= 0:
            return None
        # With another limit, or other prices, pacing begins afresh from what is left.
        terms = *budget.meter, limit, core.priced_by if budget.meter.unit == "cost" else ""
        plan = self._plans.get(terms)
        if known and (plan is None or plan.step != step):
            # A plan that cannot be stored is not remembered, or this node would go its own way.
            plan = plan._replace(step=step, before=0) if plan else Plan.first(step, left + in_step.used, 0)
        elif plan is None or plan.step != step:
            plan = await self._plan(f"pace/{json.dumps(terms)}", budget, step, left, in_step.used)
            self._plans.put(terms, plan)
        return Pace(plan, left, in_step.used)

    async def _plan(self, key: str, budget: Budget, step: Step, left: int, in_step: int) -> Plan:
        store = self._core.store
        stored = await recall(store, key)
        if stored is None:
            plan = Plan.first(step, left, in_step)
        elif (plan := _read(stored)).step.start < step.start:
            (last,) = await store.levels([plan.step.meter(budget)])
            plan = Pace(plan, left + in_step, last.used).next(step)
        else:
            return plan._replace(step=step)  # another node's clock may be a step ahead

        def keep(values: Sequence[str | None], at: int) -> tuple[Sequence[Value] | None, Plan]:
            if values[0] and values[0] != stored:
                return None, _read(values[0])._replace(step=step)
            return [Value(json.dumps(plan), at + budget.meter.end - step.start + DAY_MS)], plan

        return await store.update([key], keep)


def _read(text: str) -> Plan:
    step, *rest = json.loads(text)
    return Plan(Step(*step), *rest)
