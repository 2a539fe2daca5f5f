"""What would have made the last seven days cheaper, by the ledger's own figures."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

from ...budget.meters import NANO, PromptSum
from ...budget.periods import DAY_MS
from ...caller import is_group, plain_plugin
from ...guard.calls.prompts import CAP, CAP_WRITTEN, OWN_CAP, UNASKED
from ...guard.histories import ADVISED_CAP
from ...store.base import Totals
from ...weir import Weir
from . import shapes
from .breakdown import Worth, break_row, cache_breaks, parts_of, worth
from .budget_status import caller_of
from .names import group_names
from .params import Params
from .shapes import Json

DAYS = 7
_MOST = 3
_LEAST_SHARE = 0.03  # of what was spent
_CENT = NANO // 100
_LEAST_CALLS = 10
_FRESH_MS = 2 * DAY_MS  # what has not happened for this long has been mended
_GROUPS_SEARCHED = 6
_MOSTLY = 0.7


class Advice(NamedTuple):
    kind: str  # cap, cache or unasked
    saving: Worth
    account: str  # "": the whole bot
    evidence: Json
    change: Json | None = None  # the request that mends it


class _Week(NamedTuple):
    account: str
    edges: list[int]  # of its days
    sums: list[PromptSum]
    fresh_from: int


async def advice(weir: Weir, params: Params) -> Json:
    reports, account = weir.store.reports, params.text("group_id")
    calendar, now = weir.rules.calendar, weir.clock.now()
    edges = [calendar.start_of(calendar.day_of(now) + timedelta(days)) for days in range(1 - DAYS, 2)]
    sums, models = await asyncio.gather(
        reports.prompts(edges[0], edges[-1], account), reports.totals("model", edges[0], edges[-1], account)
    )
    week, spent = _Week(account, edges, sums, now - _FRESH_MS), Totals.of(models.values()).cost
    groups = [] if account else await _dearest_groups(weir, week)
    unasked = await _unasked(weir, week)
    for group in () if unasked else groups:
        unasked += await _unasked(weir, group)
    found = [*_breaks(weir, week, models), *_cap(weir, week, groups), *unasked]
    least = max(_CENT, spent * _LEAST_SHARE)
    best = heapq.nlargest(_MOST, (each for each in found if least <= each.saving.cost), lambda f: f.saving)
    names = await group_names(weir) if any(each.account for each in best) else {}
    return {
        "days": DAYS,
        "spent": shapes.money(spent),
        "findings": [
            {
                **each.evidence,
                "kind": each.kind,
                "group": shapes.group_label(weir, each.account, names) if each.account else None,
                "saving": shapes.money(min(spent, each.saving.cost)),
                "guessed": each.saving.is_guess,
                "change": each.change,
            }
            for each in best
            if spent
        ],
    }


def _breaks(weir: Weir, week: _Week, models: dict[str, Totals]) -> Iterator[Advice]:
    for found in cache_breaks(weir, week.sums, models):
        if found.plugin != OWN_CAP and found.calls >= _LEAST_CALLS and found.last >= week.fresh_from:
            yield Advice("cache", found.worth, week.account, break_row(found))


async def _dearest_groups(weir: Weir, week: _Week) -> list[_Week]:
    reports, (start, *_, end) = weir.store.reports, week.edges
    is_worth_a_look = any(each.kind in (CAP, CAP_WRITTEN, UNASKED) for each in week.sums)
    spenders = await reports.totals("account", start, end) if is_worth_a_look else {}
    groups = heapq.nlargest(_GROUPS_SEARCHED, filter(is_group, spenders), lambda name: spenders[name].cost)
    return [week._replace(account=group, sums=await reports.prompts(start, end, group)) for group in groups]


def _cap(weir: Weir, week: _Week, groups: list[_Week]) -> list[Advice]:
    """For the one group that most of the saving is in, or else for every chat."""
    if weir.settings.context_cap or not weir.settings.enabled or not _shortened(week.sums):
        return []
    if week.account:
        return [] if _has_own_cap(weir, week.account) else _cap_for(weir, week, _shortened(week.sums))
    everywhere, alone = _shortened(week.sums), []
    for group in groups:
        own = _shortened(group.sums)
        if _has_own_cap(weir, group.account):  # since some day of this week
            everywhere += (s._replace(input=-s.input, cached=-s.cached, calls=-s.calls) for s in own)
        else:
            alone += _cap_for(weir, group, own)
    general = _cap_for(weir, week, everywhere)
    best = max(alone, key=lambda finding: finding.saving, default=None)
    return (
        [best] if best and not (general and best.saving.cost < _MOSTLY * general[0].saving.cost) else general
    )


def _has_own_cap(weir: Weir, account: str) -> bool:
    """-1 counts: the operator has chosen."""
    row = weir.rules.group(account)
    return bool(row and row.context_cap) or bool(weir.rules.context_cap(caller_of(weir, account)))


def _shortened(sums: Iterable[PromptSum]) -> list[PromptSum]:
    return [each for each in sums if each.kind in (CAP, CAP_WRITTEN)]


def _cap_for(weir: Weir, week: _Week, shortened: list[PromptSum]) -> list[Advice]:
    calls, parts = sum(each.calls for each in shortened), parts_of(week.sums)
    if calls < _LEAST_CALLS or max(each.last for each in shortened) < week.fresh_from:
        return []
    evidence = {
        "calls": calls,
        "tokens": sum(each.input + each.cached for each in shortened),
        "share": parts["history"] / max(1, sum(parts.values())),
        "cap": ADVISED_CAP,
    }
    body: Json = {"set": {"context_cap": ADVISED_CAP}}
    change: Json | None = {"route": "settings", "body": body}
    if week.account:  # private chats have no cap of their own
        own = {"route": "group", "body": body | {"group_id": week.account}}
        change = own if is_group(week.account) else None
    rest = [each._replace(calls=abs(each.calls)) for each in shortened]
    return [Advice("cap", worth(weir, rest), week.account, evidence, change)]


async def _unasked(weir: Weir, week: _Week) -> list[Advice]:
    """A plugin that mostly listens, or works to a schedule, and costs more than all the replies."""
    tokens, calls, lately = Counter[str](), Counter[str](), set[str]()
    for each in week.sums:
        if each.kind == UNASKED:
            tokens[each.plugin] += each.input
            calls[each.plugin] += each.calls
            if each.last >= week.fresh_from:
                lately.add(each.plugin)
    if not lately:
        return []
    days = await weir.store.reports.series("plugin", week.edges, week.account)
    spent = {name: Totals.of(day.get(name, Totals()) for day in days) for name in set[str]().union(*days)}
    share = {name: min(1, tokens[name] / max(1, totals.tokens)) for name, totals in spent.items()}
    replies = round(sum(totals.cost * (1 - share[name]) for name, totals in spent.items()))
    if sum(totals.calls for totals in spent.values()) - calls.total() < _LEAST_CALLS:
        return []
    usual_day = replies / sum(map(bool, days))
    limit = max(1, round(usual_day / 2 / _CENT)) * _CENT
    limited = {plain_plugin(name) for row in weir.settings.budgets for name in row.plugins}
    findings = []
    for name in lately & spent.keys():
        cost = round(spent[name].cost * share[name])
        if cost > replies and share[name] >= _MOSTLY and plain_plugin(name) not in limited:
            over = sum(max(0, day[name].cost - limit) for day in days if name in day)
            evidence = {"plugin": name, "calls": calls[name]} | {
                key: shapes.money(nanos)
                for key, nanos in (("cost", cost), ("replies", replies), ("limit", limit))
            }
            change = _daily_limit(weir, name, limit, week.account)
            findings.append(
                Advice("unasked", Worth(over, spent[name].guessed > 0), week.account, evidence, change)
            )
    return findings


def _daily_limit(weir: Weir, plugin: str, limit: int, account: str) -> Json | None:
    if account and not is_group(account):
        return None
    whose = {"scope": "group", "groups": [account]} if account else {"scope": "plugin"}
    row = whose | {"plugins": [plugin], "unit": "cost", "limit": shapes.money(limit)}
    rows = [row.model_dump(mode="json") for row in weir.settings.budgets]
    return {"route": "settings", "body": {"set": {"budgets": [*rows, row]}, "expect": {"budgets": rows}}}
