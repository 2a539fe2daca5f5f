"""Who has spent what in the current period, and where each budget stands."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse
from typing import Literal, get_args

from ...budget.meters import Call
from ...budget.rules import PERSONAL
from ...budget.verdict import Reading, State
from ...caller import UNATTRIBUTED, is_group, plain_plugin
from ...store.base import Totals
from ...weir import Weir
from . import shapes
from .budget_status import BudgetStatus
from .names import group_names
from .params import Params
from .shapes import NO_SPEND, Json

MOST_CALLS = 1000

_SORTS = ("tokens", "cost", "fullness", "id")


async def usage(weir: Weir, params: Params) -> Json:
    only, now = params.text("group_id"), weir.clock.now()
    sort, limit = params.choice("sort", _SORTS, "tokens"), params.count("limit", 10**9, 10**9)
    today, status = weir.rules.calendar.window("day", now), BudgetStatus(weir, now, "account", only)
    known, names, pools = await asyncio.gather(_accounts(weir, status), group_names(weir), _pools(weir, now))
    accounts, totals = [only] if only else known, await status.totals(*today)
    await status.load(accounts)
    states = {account: status.state(account) for account in accounts}

    def rank(account: str) -> float:
        if sort == "id":
            return len(account)  # accounts are sorted, so numbers of one length stay in order
        if sort == "fullness":
            return -status.fullness(account)
        spend = totals.get(account, NO_SPEND)
        return -spend.cost if sort == "cost" else -spend.tokens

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

    groups = found = list(filter(is_group, accounts))
    if wanted := shapes.folded(params.text("search")):
        labels = ("\n".join(shapes.group_label(weir, group, names).values()) for group in groups)
        found = [group for group, label in zip(groups, labels, strict=True) if wanted in shapes.folded(label)]
    total, unknown = shapes.added(totals.values()), totals.get(UNATTRIBUTED, NO_SPEND).calls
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
        "groups": await rows(sorted(found, key=rank)[:limit]),
        "others": await rows(filterfalse(is_group, accounts)),
        "pools": [shapes.budget_row(reading, now) for reading in pools],
    }


async def members(weir: Weir, params: Params) -> Json:
    account, now = params.text("group_id", required=True), weir.clock.now()
    status = BudgetStatus(weir, now, "user", account)
    # Someone who spent a weekly budget yesterday is still stopped today.
    periods = (row.period for row in weir.settings.budgets if row.scope in PERSONAL)
    users, names = await asyncio.gather(status.spenders(periods), weir.store.reports.nicknames(account))
    totals = await status.totals(*weir.rules.calendar.window("day", now))
    await status.load(users)
    rows = [
        _row(
            {"user_id": user, "nickname": names.get(user, "")},
            totals.get(user, NO_SPEND),
            status.state(user),
            status.own(user),
        )
        async for user in shapes.in_turns(users)
    ]
    return {"group_id": account, "members": sorted(rows, key=lambda row: -row["used_tokens"])}


async def calls(weir: Weir, params: Params) -> Json:
    limit = params.count("limit", 100, MOST_CALLS)
    found = await find_calls(weir, params, limit + 1, params.count("offset", 0, 10**9))
    return {"calls": [call_row(call) for call in found[:limit]], "more": len(found) > limit}


async def find_calls(weir: Weir, params: Params, limit: int, offset: int = 0) -> list[Call]:
    orders: tuple[Literal["time", "tokens"], ...] = ("time", "tokens")
    today = weir.rules.calendar.window("day", weir.clock.now())
    return await weir.store.reports.calls(
        params.text("group_id", required=True),
        params.text("user_id") if params.has("user_id") else None,
        today.start if params.choice("range", ("today", "all"), "today") == "today" else 0,
        order=params.choice("order", orders, "time"),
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
