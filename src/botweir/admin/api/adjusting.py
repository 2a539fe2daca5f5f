"""Grants, resets and taking them back: what each would do, and doing it once."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import get_args

from ...budget.meters import NANO
from ...budget.periods import DAY_MS
from ...budget.rows import SHARED
from ...budget.verdict import Reading
from ...caller import Caller
from ...common.units import Unit
from ...settings import typed
from ...weir import Weir
from . import shapes
from .budget_status import caller_of, verdict
from .params import Params
from .shapes import Json

_COMMON = ("group_id", "user_id", "plugin", "rule", "dry_run", "key")


async def grant(weir: Weir, params: Params) -> Json:
    params.only(*_COMMON, "amount", "unit")
    target, rule = _target(weir, params)
    named = weir.grants.budgets(target, rule) if rule else []
    unit: Unit = params.choice("unit", get_args(Unit), named[0].meter.unit if named else "tokens")
    written = params.text("amount", required=True)
    amount = int(typed.money(written) * NANO) if unit == "cost" else typed.whole(written)
    return await _adjust(weir, params, partial(weir.grants.grant, amount=amount, unit=unit))


async def reset(weir: Weir, params: Params) -> Json:
    params.only(*_COMMON)
    return await _adjust(weir, params, weir.grants.reset)


async def revoke(weir: Weir, params: Params) -> Json:
    params.only(*_COMMON)
    return await _adjust(weir, params, weir.grants.revoke)


def _target(weir: Weir, params: Params) -> tuple[Caller, str]:
    user, rule = params.text("user_id"), params.text("rule")
    if plugin := params.text("plugin"):
        return Caller(plugin=plugin), rule
    return caller_of(weir, params.text("group_id", required=not (user or rule)), user), rule


async def _adjust(weir: Weir, params: Params, change: Callable[..., Awaitable[list[Reading]]]) -> Json:
    target, rule = _target(weir, params)
    readings = await change(target, rule=rule, dry_run=True)  # a refused change must not use its key up
    if not params.switch("dry_run"):
        key = params.text("key")
        if not key or await weir.once.first(f"adjust/{key}", DAY_MS):
            readings = await change(target, rule=rule, by="dashboard")
        else:
            readings = await weir.read([reading.budget for reading in readings])
    now = weir.clock.now()
    state, deciding = verdict(weir, [*readings, *await _others(weir, target, readings, now)])
    return {
        "budgets": [shapes.budget_row(reading, now) for reading in readings],
        "state": state,
        "held_by": deciding and shapes.budget_row(deciding, now),
    }


async def _others(weir: Weir, target: Caller, changed: Sequence[Reading], now: int) -> list[Reading]:
    """The other budgets that every call under the changed ones must also pass."""
    own = {reading.budget.meter for reading in changed}
    # A paced budget that changes is paced afresh, so its present steps and shares say nothing.
    afresh = {reading.budget.rule for reading in changed if reading.budget.pace == "whole"}
    is_for_all = not (target.in_group or target.user) and all(r.budget.scope in SHARED for r in changed)
    return await weir.read(
        [
            budget
            for budget in await weir.admission.pacing.budgets(target, now)
            if not (budget.meter in own or budget.meter.is_partial or budget.rule in afresh)
            and (budget.scope in SHARED or not is_for_all)
        ]
    )
