"""Who has spent what in the current period, and where each budget stands."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, get_args
from unicodedata import normalize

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


def caller_of(weir: Weir, account: str, user: str = "") -> Caller:
    """The caller behind stored ids. The gateway knows no platforms, so a colon means nothing there."""
    platform, colon, _ = (account if is_group(account) else user).partition(":")
    caller = Caller(account, user)
    if colon and weir.host.name != "gateway":
        caller.platform = platform  # set afterwards, since the ids already carry it
    return caller


class _Spender(NamedTuple):
    """An account, or a person in one."""

    id: str
    totals: Totals
    readings: list[Reading]  # its own, without the shared budgets
    state: State
    state_rule: str

    def fullness(self) -> float:
        return max((r.level.used / r.limit if r.limit else 1 for r in self.readings), default=-1)

    def shape(self, now: int) -> Json:
        return {
            **shapes.spend(self.totals),
            "state": self.state,
            "state_rule": self.state_rule,
            "budgets": [shapes.standing(reading, now) for reading in self.readings],
        }


_ORDERS: dict[str, Callable[[_Spender], Any]] = {
    "tokens": lambda spender: -spender.totals.tokens,
    "cost": lambda spender: -spender.totals.cost,
    "fullness": lambda spender: -spender.fullness(),
    "id": lambda spender: (len(spender.id), spender.id),
}


async def usage(weir: Weir, params: Params) -> Json:
    only, now = params.text("group_id"), weir.clock.now()
    order, limit = _ORDERS[params.choice("sort", _ORDERS, "tokens")], params.count("limit", 10**9, 10**9)
    today = weir.rules.calendar.window("day", now)
    ledger = _Ledger(weir, now, "account", only)
    accounts, names = await asyncio.gather(_accounts(weir, ledger), weir.store.reports.group_names())
    totals, spenders = await ledger.totals(*today), []
    async for account in shapes.in_turns([only] if only else accounts):
        readings = await ledger.read(weir.rules.budgets(caller_of(weir, account), now))
        own = [reading for reading in readings if reading.budget.scope != "global"]
        spenders.append(_Spender(account, totals.get(account, NO_SPEND), own, *_state(weir, readings)))
    groups = found = [spender for spender in spenders if is_group(spender.id)]
    if wanted := _folded(params.text("search")):
        labels = ("\n".join(shapes.group_label(weir, group.id, names).values()) for group in groups)
        found = [group for group, label in zip(groups, labels, strict=True) if wanted in _folded(label)]

    async def rows(chosen: Iterable[_Spender]) -> list[Json]:
        return [shapes.group_label(weir, s.id, names) | s.shape(now) async for s in shapes.in_turns(chosen)]

    return {
        "now": now,
        "window_start": today.start,
        "window_end": today.end,
        "total": shapes.full_spend(shapes.added(totals.values())),
        "states": dict.fromkeys(get_args(State), 0) | Counter(group.state for group in groups),
        "found": len(found),
        "groups": await rows(sorted(found, key=order)[:limit]),
        "others": await rows(spender for spender in spenders if not is_group(spender.id)),
        "pools": [shapes.standing(reading, now) for reading in await ledger.read(weir.rules.pools(now))],
    }


async def members(weir: Weir, params: Params) -> Json:
    account, now = params.text("group_id", required=True), weir.clock.now()
    today = weir.rules.calendar.window("day", now)
    ledger = _Ledger(weir, now, "user", account)
    totals, names = await asyncio.gather(ledger.totals(*today), weir.store.reports.nicknames(account))
    # Someone who spent a weekly budget yesterday is still stopped today.
    users = await ledger.spenders(row.period for row in weir.settings.budgets if row.scope in PERSONAL)
    rows = []
    async for user in shapes.in_turns(users):
        budgets = weir.rules.budgets(caller_of(weir, account, user), now)
        readings = await ledger.read(budget for budget in budgets if budget.scope in PERSONAL)
        spender = _Spender(user, totals.get(user, NO_SPEND), readings, *_state(weir, readings))
        rows.append({"user_id": user, "nickname": names.get(user, ""), **spender.shape(now)})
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
        reports = await asyncio.gather(*(self.totals(*window) for window in windows))
        return sorted(set().union(*reports))

    async def read(self, budgets: Iterable[Budget]) -> list[Reading]:
        if self._grants is None:
            self._grants = await self._weir.store.grants(self._now)
        readings = []
        for budget in budgets:
            meter = budget.meter
            if (name := self._name(meter)) is None:
                if meter not in self._levels:
                    (self._levels[meter],) = await self._weir.store.levels([meter])
                level = self._levels[meter]
            else:
                report = self._totals.get((meter.start, meter.end)) or await self.totals(
                    meter.start, meter.end
                )
                level = Level(getattr(report.get(name, NO_SPEND), meter.unit), 0, self._grants.get(meter, 0))
            readings.append(Reading(budget, level))
        return readings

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


def _folded(text: str) -> str:
    return normalize("NFKC", text).casefold()


def _state(weir: Weir, readings: Sequence[Reading]) -> tuple[State, str]:
    """What any call would meet now, and by which rule. A budget on some models stops only those."""
    spent = [r for r in readings if r.state != "normal" and not r.budget.meter.models]
    deciding = strictest(spent) if spent else None
    if deciding is None:
        return "normal", ""
    is_stopped = deciding.state == "stopped" or weir.admission.fallback_model() is None
    return "stopped" if is_stopped else "fallback", deciding.budget.rule
