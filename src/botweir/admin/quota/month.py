"""`/quota month`: the spend so far, where it is heading, and where it went."""

from collections.abc import Mapping

from ...budget.amounts import PERIODS, figure, unit_name
from ...budget.pacing import step_budget
from ...budget.verdict import Reading
from ...caller import Caller
from ...common.text import Text
from ...guard.forecast import forecast, lasting_pools, month_in_money
from ...guard.notices import wording
from ...guard.slowed import MOST, slowed
from ...store.base import Totals
from ...weir import Weir
from .arguments import Arguments

_TOP = 5

_SPENT = Text("This month: {spend}; calls: {calls:,}", "本月用量：{spend}，共 {calls:,} 次调用")
_NO_BUDGET = Text(
    "At this pace the month costs {total} {unit}. Set monthly_budget to limit it.",
    "按目前的速度，本月预计花费 {total} {unit}。想设上限，请填写“每月预算”（monthly_budget）。",
)
_BUDGET = Text("Budget: {level}", "预算：{level}")
_FORECAST = Text("At this pace: {total} {unit} by the end.", "按目前的速度，预计共 {total} {unit}。")
_PACE = Text(
    "Allowance for {period}: {allowance} {unit}, of which {spent} is spent. A share is {share}.",
    "{period}可用 {allowance} {unit}，已用 {spent}；每人份额 {share}。",
)
_SLOWED = Text("Slowed now: {count}", "正被限速：{count}")
_GROUPS = Text("Top groups", "群排行")
_PLUGINS = Text("Top plugins", "插件排行")


async def month(weir: Weir, caller: Caller, arguments: Arguments) -> Text:
    arguments.finish()
    reports, whole = weir.store.reports, await month_in_money(weir)
    window = whole.budget.meter.start, whole.budget.meter.end
    accounts, plugins = await reports.totals("account", *window), await reports.totals("plugin", *window)
    total = Totals.of(accounts.values())
    lines = [_SPENT.format(spend=wording.spend(weir, total), calls=total.calls)]
    pools = await lasting_pools(weir)
    for pool in pools:
        lines += await _outlook(weir, pool)
    if not pools:
        cost = figure((await forecast(weir, whole)).total, "cost")
        lines.append(_NO_BUDGET.format(total=cost, unit=weir.settings.currency))
    if count := len(await slowed(weir, weir.admission.pacing)):
        lines.append(_SLOWED.format(count=f"{count}{'+' * (count == MOST)}"))
    if accounts:
        names = await reports.group_names()
        named = ((wording.account_name(weir, name, names.get(name)), t) for name, t in _dearest(accounts))
        lines += [_GROUPS, *wording.ranking(weir, named)]
    if plugins := {name: totals for name, totals in plugins.items() if name}:
        lines += [_PLUGINS, *wording.ranking(weir, _dearest(plugins))]
    return wording.lines(lines)


async def _outlook(weir: Weir, pool: Reading) -> list[Text]:
    unit = pool.budget.meter.unit
    name = unit_name(unit, weir.settings.currency)
    lines = [
        _BUDGET.format(level=wording.level(weir, pool)),
        _FORECAST.format(total=figure((await forecast(weir, pool)).total, unit), unit=name),
    ]
    if pace := await weir.admission.pacing.pace(pool.budget, weir.clock.now()):
        amounts = {"allowance": round(pace.allowance), "spent": pace.spent, "share": pace.share}
        figures = {key: figure(amount, unit) for key, amount in amounts.items()}
        lines.append(
            _PACE.format(period=PERIODS[step_budget(pool.budget, pace).period], unit=name, **figures)
        )
    return lines


def _dearest(totals: Mapping[str, Totals]) -> list[tuple[str, Totals]]:
    return sorted(totals.items(), key=lambda item: (-item[1].cost, -item[1].tokens))[:_TOP]
