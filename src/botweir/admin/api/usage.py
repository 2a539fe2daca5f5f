"""Who has spent what in the current period, and where each budget stands."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse
from math import inf
from typing import get_args

from ...budget.meters import Call
from ...budget.rules import PERSONAL
from ...budget.verdict import Reading, State
from ...caller import UNATTRIBUTED, is_group, plain_plugin
from ...common.units import Unit
from ...store.base import Order, Totals
from ...weir import Weir
from . import shapes
from .budget_status import BudgetStatus
from .names import group_names
from .params import Params
from .shapes import NO_SPEND, Json

MOST_CALLS = 1000

_SORTS = ("tokens", "cost", "calls", "time_left", "fullness", "id")


async def usage(weir: Weir, params: Params) -> Json:
    only, now = params.text("group_id"), weir.clock.now()
    sort, limit = params.choice("sort", _SORTS, "tokens"), params.count("limit", 10**9, 10**9)
    today, status = weir.rules.calendar.window("day", now), BudgetStatus(weir, now, "account", only)
    wanted, state = (
        shapes.folded(params.text("search")),
        params.choice("state", ("all", *get_args(State)), "all"),
    )
    current, seen, names, pools = await asyncio.gather(
        _accounts(weir, status), weir.store.reports.accounts(), group_names(weir), _pools(weir, now)
    )
    known = seen.union(current, names)
    accounts, totals = [only] if only else current, await status.totals(*today)
    groups = found = list(filter(is_group, accounts))
    if wanted:  # also among the groups that are idle now
        among = groups if only else sorted(filter(is_group, known))
        found = [group for group in among if shapes.matches(wanted, shapes.group_label(weir, group, names))]
    loaded = dict.fromkeys([*accounts, *found])
    await status.load(loaded)
    states = {account: status.state(account) for account in loaded}
    found = [group for group in found if state in ("all", states[group][0])]
    is_narrowed = wanted or state != "all"

    def rank(account: str) -> tuple[float, ...]:
        if sort == "id":
            return (len(account),)  # accounts are sorted, so numbers of one length stay in order
        if sort == "fullness":
            return (-status.fullness(account),)
        if sort == "time_left":  # a stopped group has nothing left to run out of
            return (
                states[account][0] == "stopped",
                status.runs_out_at(account) or inf,
                -status.fullness(account),
            )
        return _most_first(totals.get(account, NO_SPEND), sort)

    async def rows(chosen: Iterable[str]) -> list[Json]:
        return [
            _row(
                shapes.group_label(weir, account, names),
                totals.get(account, NO_SPEND),
                states[account],
                status.own(account),
            )
            | {"history_tokens": status.history(account, states[account][1])}
            async for account in shapes.in_turns(chosen)
        ]

    total, unknown = Totals.of(totals.values()), totals.get(UNATTRIBUTED, NO_SPEND).calls
    return {
        "now": now,
        "window_start": today.start,
        "window_end": today.end,
        "total": shapes.full_spend(total),
        "callers": {
            "named": total.calls - total.inferred - unknown,
            "inferred": total.inferred,
            "unknown": unknown,
        },
        "states": dict.fromkeys(get_args(State), 0) | Counter(states[group][0] for group in groups),
        "found": len(found),
        "known": int(only in known or not is_group(only)) if only else sum(map(is_group, known)),
        "groups": await rows(sorted(found, key=rank)[:limit]),
        "others": [] if is_narrowed else await rows(filterfalse(is_group, accounts)),
        "pools": [shapes.budget_row(reading, now) for reading in pools],
    }


async def members(weir: Weir, params: Params) -> Json:
    account, now = params.text("group_id", required=True), weir.clock.now()
    status = BudgetStatus(weir, now, "user", account)
    # Someone who spent a weekly budget yesterday is still stopped today.
    periods = (row.period for row in weir.settings.budgets if row.scope in PERSONAL)
    users, names = await asyncio.gather(status.spenders(periods), weir.store.reports.nicknames(account))
    totals = await status.totals(*weir.rules.calendar.window("day", now))
    sort, wanted = params.choice("sort", get_args(Unit), "tokens"), shapes.folded(params.text("search"))

    def label(user: str) -> Json:
        return {"user_id": user, "nickname": names.get(user, "")}

    found = (
        [user for user in sorted({*users, *names}) if shapes.matches(wanted, label(user))]
        if wanted
        else users
    )
    await status.load({*users, *found})
    states = {user: status.state(user) for user in {*users, *found}}
    ranked = sorted(found, key=lambda user: _most_first(totals.get(user, NO_SPEND), sort))
    return {
        "group_id": account,
        "people": sum(map(bool, users)),
        "stopped": sum(states[user][0] == "stopped" for user in users),
        "members": [
            _row(label(user), totals.get(user, NO_SPEND), states[user], status.own(user))
            async for user in shapes.in_turns(ranked)
        ],
    }


async def calls(weir: Weir, params: Params) -> Json:
    limit = params.count("limit", 100, MOST_CALLS)
    found = await find_calls(weir, params, limit + 1, params.count("offset", 0, 10**9))
    return {"calls": [call_row(call) for call in found[:limit]], "more": len(found) > limit}


async def find_calls(weir: Weir, params: Params, limit: int, offset: int = 0) -> list[Call]:
    today = weir.rules.calendar.window("day", weir.clock.now())
    return await weir.store.reports.calls(
        params.text("group_id", required=True),
        params.text("user_id") if params.has("user_id") else None,
        today.start if params.choice("range", ("today", "all"), "today") == "today" else 0,
        order=params.choice("order", get_args(Order), "time"),
        descending=not params.switch("ascending"),
        limit=limit,
        offset=offset,
    )


def call_row(call: Call) -> Json:
    return {
        "at": call.at,
        "user_id": call.user,
        "nickname": call.nickname,
        "excerpt": call.excerpt,
        "model": call.model,
        "purpose": call.purpose,
        "plugin": call.plugin,
        "inferred": call.inferred,
        "used_tokens": call.tokens,
        "input_tokens": call.input,
        "cached_tokens": call.cached,
        "output_tokens": call.output,
        "cost": None if call.cost is None else shapes.money(call.cost),
        "seller": call.seller,
        "price_source": call.price.partition(":")[0],
        "price_name": call.price.partition(":")[2],
        "estimated": call.estimated,
    }


def _most_first(totals: Totals, unit: str) -> tuple[int, int]:
    return -getattr(totals, unit), -totals.tokens


def _row(label: Json, totals: Totals, state: tuple[State, str], budgets: list[Json]) -> Json:
    return {**label, **shapes.spend(totals), "state": state[0], "state_rule": state[1], "budgets": budgets}


async def _pools(weir: Weir, now: int) -> list[Reading]:
    """The budgets that belong to no chat: the whole bot's, then those of each plugin that has spent."""
    rules, rows = weir.rules, [row for row in weir.settings.budgets if row.scope == "plugin"]
    plugins = {plugin for row in rows for plugin in row.plugins}
    for period in {row.period for row in rows}:
        plugins.update(await weir.store.reports.totals("plugin", *rules.calendar.window(period, now)))
    names = sorted({plain_plugin(plugin) for plugin in plugins if plugin})
    own = [budget for name in names for budget in rules.plugin_budgets(name, now) if budget.scope == "plugin"]
    return await weir.read([*rules.pools(now), *own])


async def _accounts(weir: Weir, status: BudgetStatus) -> list[str]:
    settings = weir.settings
    rows = [row for row in settings.budgets if row.scope == "group"]
    spenders = await status.spenders(row.period for row in rows)
    configured = {
        *settings.limited_groups,
        *(row.group_id for row in settings.groups),
        *(group for row in rows for group in row.groups),
    }
    # Settings may name `telegram:123` as plain 123.
    configured -= {account.partition(":")[2] for account in spenders}
    return sorted(configured.union(spenders))
