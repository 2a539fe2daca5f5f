"""Who has spent what in the current period, and where each budget stands."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Literal

from ..budget.meters import Call, Level, Meter, Period
from ..budget.rules import PERSONAL
from ..budget.verdict import Budget, Reading, State, strictest
from ..caller import Caller, is_group
from ..store.base import Totals
from ..weir import Weir
from . import shapes
from .params import Params
from .shapes import NO_SPEND, Json

MOST_CALLS = 1000

# Rows built between two turns of the event loop.
_STRIDE = 100


def caller_of(weir: Weir, account: str, user: str = "") -> Caller:
    """The caller behind stored ids. The gateway knows no platforms, so a colon means nothing there."""
    platform, colon, _ = (account if is_group(account) else user).partition(":")
    caller = Caller(account, user)
    if colon and weir.host.name != "gateway":
        caller.platform = platform  # set afterwards, since the ids already carry it
    return caller


async def usage(weir: Weir, params: Params) -> Json:
    only, now = params.text("group_id"), weir.clock.now()
    today = weir.rules.calendar.window("day", now)
    ledger = _Ledger(weir, now, "account", only)
    totals, names = await asyncio.gather(ledger.totals(*today), weir.store.reports.group_names())
    accounts = [only] if only else await _accounts(weir, ledger)

    async def row(account: str) -> Json:
        readings = await ledger.read(weir.rules.budgets(caller_of(weir, account), now))
        state, rule = _state(weir, readings)
        return {
            **shapes.group_label(weir, account, names),
            **shapes.spend(totals.get(account, NO_SPEND)),
            "state": state,
            "state_rule": rule,
            "budgets": [shapes.standing(r, now) for r in readings if r.budget.scope != "global"],
        }

    rows = await _ranked(row, accounts)
    return {
        "now": now,
        "window_start": today.start,
        "window_end": today.end,
        "total": shapes.full_spend(shapes.added(totals.values())),
        "groups": [row for row in rows if is_group(row["group_id"])],
        "others": [row for row in rows if not is_group(row["group_id"])],
        "pools": [shapes.standing(reading, now) for reading in await ledger.read(weir.rules.pools(now))],
    }


async def members(weir: Weir, params: Params) -> Json:
    account, now = params.text("group_id", required=True), weir.clock.now()
    today = weir.rules.calendar.window("day", now)
    ledger = _Ledger(weir, now, "user", account)
    totals, names = await asyncio.gather(ledger.totals(*today), weir.store.reports.nicknames(account))
    # Someone who spent a weekly budget yesterday is still stopped today.
    users = await ledger.spenders(row.period for row in weir.settings.budgets if row.scope in PERSONAL)

    async def row(user: str) -> Json:
        budgets = weir.rules.budgets(caller_of(weir, account, user), now)
        readings = await ledger.read(budget for budget in budgets if budget.scope in PERSONAL)
        state, rule = _state(weir, readings)
        return {
            "user_id": user,
            "nickname": names.get(user, ""),
            **shapes.spend(totals.get(user, NO_SPEND)),
            "state": state,
            "state_rule": rule,
            "budgets": [shapes.standing(reading, now) for reading in readings],
        }

    return {"group_id": account, "members": await _ranked(row, users)}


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
        "used_tokens": call.tokens,
        "input_tokens": call.input,
        "cached_tokens": call.cached,
        "output_tokens": call.output,
        "cost": None if call.cost is None else shapes.money(call.cost),
        "estimated": call.estimated,
    }


class _Ledger:
    """Levels for one report, of all accounts or of one account's people.

    The store counts meters one by one, in the line that live calls wait in. One report a period gives
    the levels of nearly all of them at once.
    """

    def __init__(self, weir: Weir, now: int, by: Literal["account", "user"], account: str) -> None:
        self._weir = weir
        self._now = now
        self._by = by
        self._account = account
        self._totals: dict[tuple[int, int], dict[str, Totals]] = {}
        self._levels: dict[Meter, Level] = {}
        self._grants: dict[Meter, int] | None = None

    async def totals(self, start: int, end: int) -> dict[str, Totals]:
        if (start, end) not in self._totals:
            reports = self._weir.store.reports
            self._totals[start, end] = await reports.totals(self._by, start, end, self._account)
        return self._totals[start, end]

    async def spenders(self, periods: Iterable[Period]) -> list[str]:
        """Everyone who spent today or in one of these periods."""
        windows = {self._weir.rules.calendar.window(period, self._now) for period in ("day", *periods)}
        return sorted({name for window in windows for name in await self.totals(*window)})

    async def read(self, budgets: Iterable[Budget]) -> list[Reading]:
        return [Reading(budget, await self._level(budget.meter)) for budget in budgets]

    async def _level(self, meter: Meter) -> Level:
        name = self._name(meter)
        if name is None:
            if meter not in self._levels:
                (self._levels[meter],) = await self._weir.store.levels([meter])
            return self._levels[meter]
        if self._grants is None:
            self._grants = await self._weir.store.grants(self._now)
        totals = (await self.totals(meter.start, meter.end)).get(name, NO_SPEND)
        used = (
            totals.tokens if meter.unit == "tokens" else totals.cost if meter.unit == "cost" else totals.calls
        )
        return Level(used, 0, self._grants.get(meter, 0))

    def _name(self, meter: Meter) -> str | None:
        """The line of the report that equals this meter, if one does."""
        if meter.models or len(meter.accounts) != 1 or self._account not in ("", meter.accounts[0]):
            return None
        if self._by == "account":
            return None if meter.users else meter.accounts[0]
        return meter.users[0] if len(meter.users) == 1 else None


async def _accounts(weir: Weir, ledger: _Ledger) -> list[str]:
    settings = weir.settings
    rows = [row for row in settings.budgets if row.scope == "group"]
    spenders = await ledger.spenders(row.period for row in rows)
    configured = {
        *settings.limited_groups,
        *(row.group_id for row in settings.groups),
        *(group for row in rows for group in row.groups),
    }
    # Settings may name `telegram:123` as plain 123.
    configured -= {account.partition(":")[2] for account in spenders}
    return sorted(configured.union(spenders))


async def _ranked(row: Callable[[str], Awaitable[Json]], names: Sequence[str]) -> list[Json]:
    rows = []
    for count, name in enumerate(names, 1):
        rows.append(await row(name))
        if count % _STRIDE == 0:
            await asyncio.sleep(0)
    return sorted(rows, key=lambda row: -row["used_tokens"])


def _state(weir: Weir, readings: Sequence[Reading]) -> tuple[State, str]:
    """What any call would meet now, and by which rule. A budget on some models stops only those."""
    deciding = strictest(r for r in readings if not r.budget.meter.models and r.state != "normal")
    if deciding is None:
        return "normal", ""
    is_stopped = deciding.state == "stopped" or weir.admission.fallback_model() is None
    return "stopped" if is_stopped else "fallback", deciding.budget.rule
