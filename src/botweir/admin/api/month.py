"""The month's money: what is spent, the pace, the forecast, and who is being slowed."""

from itertools import accumulate

from ...budget.pacing import step_budget
from ...budget.verdict import Budget, Reading
from ...guard.forecast import forecast, lasting_pools, month_in_money
from ...guard.slowed import slowed
from ...store.base import Totals
from ...weir import Weir
from . import shapes
from .names import group_names
from .params import Params
from .shapes import Json


async def month(weir: Weir, params: Params) -> Json:
    now, whole = weir.clock.now(), await month_in_money(weir)
    meter = whole.budget.meter
    return {
        "now": now,
        "start": meter.start,
        "end": meter.end,
        "cost": shapes.money(whole.level.used),
        "forecast": shapes.money((await forecast(weir, whole)).total),
        "days": await _days(weir, meter.start, meter.end, now),
        "budgets": [await _budget(weir, pool, now) for pool in await lasting_pools(weir)],
        "slowed": await _slowed(weir, now),
    }


def is_whole_month(budget: Budget) -> bool:
    """Whether it limits all the money that the bot spends in a month."""
    meter = budget.meter
    is_narrow = meter.is_partial or meter.accounts or meter.users
    return (budget.period, meter.unit) == ("month", "cost") and budget.limit > 0 and not is_narrow


async def _days(weir: Weir, start: int, end: int, now: int) -> list[Json]:
    """Each day so far, with the month's running total at its end."""
    calendar, edges = weir.rules.calendar.copy(), [start]
    while edges[-1] <= now:
        edges.append(min(end, calendar.window("day", edges[-1]).end))
    costs = [Totals.of(bar.values()).cost for bar in await weir.store.reports.series("purpose", edges)]
    return [
        {"start": edges[day], "end": edges[day + 1], "cost": shapes.money(cost), "total": shapes.money(total)}
        for day, (cost, total) in enumerate(zip(costs, accumulate(costs), strict=True))
    ]


async def _budget(weir: Weir, pool: Reading, now: int) -> Json:
    meter = pool.budget.meter
    amount = shapes.money if meter.unit == "cost" else int
    row = shapes.budget_row(pool, now) | {
        "forecast": amount((await forecast(weir, pool)).total),
        "on_pace": amount(pool.limit * (now - meter.start) // (meter.end - meter.start)),
        "is_whole_month": is_whole_month(pool.budget),
        "step": None,
    }
    if pace := await weir.admission.pacing.pace(pool.budget, now):
        row["step"] = {
            "period": step_budget(pool.budget, pace).period,
            "end": pace.plan.step.end,
            "spent": amount(pace.spent),
            "allowance": amount(round(pace.allowance)),
            "ceiling": amount(pace.ceiling),
            "share": amount(pace.share),
        }
    return row


async def _slowed(weir: Weir, now: int) -> list[Json]:
    found = await slowed(weir, weir.admission.pacing)
    if not found:
        return []
    names = await group_names(weir)
    nicknames = await weir.store.reports.names([(caller.account, caller.user) for caller, _ in found])
    return [
        shapes.group_label(weir, "" if caller.plugin else caller.account, names)
        | {
            "user_id": caller.user,
            "nickname": nicknames.get((caller.account, caller.user), ""),
            "plugin": caller.plugin,
            "share": shapes.budget_row(share, now),
        }
        for caller, share in found
    ]
