"""Which budgets cover a caller: the daily limits and `budgets` rows, as one kind of thing."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from fractions import Fraction
from itertools import count

from ..caller import PRIVATE, UNATTRIBUTED, Caller, is_group, plain_plugin
from ..common.text import Text
from ..common.units import PURPOSES, Period, Purpose
from ..settings.budgets import GroupRow
from ..settings.model import Settings
from .meters import Meter
from .periods import MINUTE_MS, Calendar, Window
from .prices.tariffs import Prices
from .rows import PERSONAL as PERSONAL
from .rows import SHARED, Row, bare
from .tiers import NO_TIER, Tier, Tiers
from .verdict import Budget, Mode, Paced, Scope

GROUP_RULE = "daily_token_limit"
MEMBER_RULE = "user_daily_token_limit"
PRIVATE_RULE = "private_daily_token_limit"
UNATTRIBUTED_RULE = "unattributed_daily_token_limit"
MEDIA_RULE = "pictures_and_sound"

# Such calls may report no tokens, so a daily limit allows one of them for this many of its own.
_TOKENS_A_CALL: dict[str, int] = {Purpose.IMAGE: 10_000, Purpose.SPEECH: 1000, Purpose.TRANSCRIPTION: 1000}
_NARROWEST_FIRST: tuple[Scope, ...] = (*PERSONAL, "group", "plugin", "unattributed", "global")
_CONTEXT_SHARE = 200  # 0.5%
_MOST_REMEMBERED = 4096
_WEEK_MS = 7 * 24 * 60 * MINUTE_MS


class Rules:
    """Settings, indexed for decisions. Replaced whole when they change."""

    def __init__(self, settings: Settings, calendar: Calendar | None = None) -> None:
        self.settings = settings
        self.calendar = calendar or Calendar(settings.timezone, settings.refresh_time)
        self.prices = Prices(settings, self.calendar)
        self._groups = {row.group_id: row for row in settings.groups}
        self._list_numbers = count()
        self._lists_with: dict[str, tuple[int, ...]] = {}
        self._limited = self._id_list(settings.limited_groups)
        self._admins = self._id_list(settings.admins)
        self._exempt = self._id_list(settings.exempt_users)
        self._tiers = Tiers(settings.tiers)
        for tier in settings.tiers:
            self._id_list(tier.users)
            self._id_list(tier.groups)
        self._found: dict[tuple[object, ...], Sequence[Budget]] = {}
        self._found_within = Window(0, 0)
        self._periods: set[Period] = {"day", *(row.period for row in settings.all_budgets)}
        self._rows = [Row.of(index, row) for index, row in enumerate(settings.all_budgets)]
        self._has_times = not all(row.times.is_always for row in self._rows)
        self._has_personal = settings.user_daily_token_limit >= 0 or any(
            row.scope in PERSONAL for row in settings.budgets
        )
        self._names = frozenset(row.name for row in settings.budgets)
        # Filed under whom they name, so that a row for each of many groups costs a call nothing.
        self._rows_for: dict[tuple[str, str], list[Row]] = {}
        for row in self._rows:
            users, groups = self._id_list(row.row.users), self._id_list(row.row.groups)
            keys = [("", user) for user in users] or [(group, "") for group in groups]
            for key in keys or [("", "")]:
                self._rows_for.setdefault(key, []).append(row)

    def _id_list(self, ids: Collection[str]) -> frozenset[str]:
        """Every setting that lists groups or users is read through here, so that `treatment` knows of it."""
        number = next(self._list_numbers)
        for name in ids:
            self._lists_with[name] = (*self._lists_with.get(name, ()), number)
        return frozenset(ids)

    def treatment(self, name: str) -> Hashable:
        """Equal for two accounts, or two users, whose budgets differ only in whose spend they count."""
        if not (name and is_group(name)):
            return name
        platform, colon, bare = name.partition(":")
        row, lists = self.group(name), self._lists_with
        return colon and platform, lists.get(name), lists.get(bare), row and row.daily_token_limit

    def is_admin(self, caller: Caller) -> bool:
        return caller.is_admin or caller.user in self._admins

    def _roles(self, caller: Caller) -> list[str]:
        in_group = [caller.role] if caller.in_group and caller.role != "bot_admin" else []
        return in_group + ["bot_admin"] * self.is_admin(caller)

    def tier(self, caller: Caller, scope: Scope) -> Tier:
        """What multiplies this caller's budgets of that scope. Nothing multiplies one that chats share."""
        if not self.settings.tiers:
            return NO_TIER
        if scope in PERSONAL:
            return self._tiers.of_person(caller.user, self._roles(caller))
        return self._tiers.of_group(caller.account) if scope == "group" else NO_TIER

    def factor(self, caller: Caller) -> Fraction | int:
        """The caller's weight among others: the higher of their own tier and their group's."""
        if not self.settings.tiers:
            return 1
        tiers = self.tier(caller, "user"), self.tier(caller, "group")
        return max((tier for tier in tiers if tier is not NO_TIER), default=NO_TIER).factor

    def group(self, account: str) -> GroupRow | None:
        return self._groups.get(account) or self._groups.get(bare(account))

    def group_budget(self, account: str, now: int) -> Budget | None:
        """A group's daily limit, or the unattributed account's. None: it has none."""
        tier = self._tiers.of_group(account)
        if account == UNATTRIBUTED:
            limit = self.settings.unattributed_daily_token_limit
            budget = self._daily(UNATTRIBUTED_RULE, "unattributed", account, "", limit, now)
        else:
            budget = self._daily(
                GROUP_RULE, "group", account, "", tier.times(self._group_limit(account)), now
            )
        policy = self.settings.over_limit_policy
        if budget is None or budget.limit == 0 or policy.action != "fallback_provider":
            return budget
        extra = tier.times(policy.fallback_token_limit) or budget.limit
        return budget._replace(hard=None if extra < 0 else budget.limit + extra)

    def member_budget(self, caller: Caller, now: int) -> Budget | None:
        """One person's daily limit in a group, or in their private chat."""
        account, user, tier = caller.account, caller.user, self.tier(caller, "member")
        if not user:
            return None
        if account == PRIVATE:
            limit = tier.times(self.settings.private_daily_token_limit)
            return self._daily(PRIVATE_RULE, "private", account, user, limit, now)
        if not self._is_limited(account):
            return None
        limit = tier.times(self.settings.user_daily_token_limit)
        return self._daily(MEMBER_RULE, "member", account, user, limit, now)

    def budgets(
        self, caller: Caller, now: int, model: str | None = None, purpose: str | None = None
    ) -> Sequence[Budget]:
        """All that cover this caller, narrowest first; given a model and purpose, those that count them."""
        if not self._found_within.start <= now < self._found_within.end:
            windows = [self.calendar.window(period, now) for period in self._periods]
            if self._has_times:
                minute = now - now % MINUTE_MS
                windows.append(Window(minute, minute + MINUTE_MS))
            self._found_within = Window.overlap(windows)
            self._found.clear()
        # As a rule a group's members have the same budgets, so a crowd takes no more room than its groups.
        is_own = self._has_personal or caller.account == PRIVATE or caller.user in self._lists_with
        key = (
            caller.account,
            is_own and caller.user,
            caller.platform,
            caller.is_admin,
            caller.role,
            caller.plugin,
            model,
            purpose,
        )
        found = self._found.get(key)
        if found is None:
            if len(self._found) >= _MOST_REMEMBERED:
                self._found.clear()
            found = self._found[key] = self._find(caller, now, model, purpose)
        return found

    def _find(self, caller: Caller, now: int, model: str | None, purpose: str | None) -> list[Budget]:
        daily: list[Budget | None] = []
        if self.has_daily_limits(caller):
            if caller.account != PRIVATE or not self.is_admin(caller):
                daily.append(self.member_budget(caller, now))
            daily.append(self.group_budget(caller.account, now))
        found = [budget for budget in daily if budget]
        if self._rows:
            keys = [("", caller.user), (caller.account, ""), (bare(caller.account), ""), ("", "")]
            rows = {id(row): row for key in keys for row in self._rows_for.get(key, ())}
            covering = sorted(row for row in rows.values() if row.covers(caller, model, purpose))
            found += self._from_rows(covering, caller, now)
        if purpose in _TOKENS_A_CALL and not any(map(_limits_media, found)):
            found += [_in_calls(budget, purpose) for budget in daily if budget and budget.limit]
        found.sort(key=lambda budget: _NARROWEST_FIRST.index(budget.scope))
        if self.is_exempt(caller):
            return [b if b.mode == "off_hours" else b._replace(mode="exempt") for b in found]
        return found

    def back_at(self, caller: Caller, stop: Budget) -> int:
        """When the caller is served again: at the stop's end, or after any quiet hours then. 0: unknown."""
        at = stop.until
        while at and self._has_times:
            budgets = self._find(caller, at, None, None)
            quiet = [
                b.until for b in budgets if b.hard == 0 and b.mode == "enforced" and not b.meter.is_partial
            ]
            if not quiet:
                break
            at = max(quiet) if all(quiet) and at < stop.until + _WEEK_MS else 0
        return at

    def label(self, budget: Budget) -> Text:
        """The operator's name for a budget and what it counts, such as " (bill, gpt-5.4)". May be empty."""
        meter = budget.meter
        names = [*[budget.rule] * (budget.rule in self._names), *meter.plugins, *meter.models]
        en = ", ".join([*names, *(PURPOSES[purpose].en for purpose in meter.purposes)])
        zh = ", ".join([*names, *(PURPOSES[purpose].zh for purpose in meter.purposes)])
        return Text(en and f" ({en})", zh and f" ({zh})")

    def pools(self, now: int) -> list[Budget]:
        """The budgets of global scope, which belong to no one caller."""
        return self._from_rows([row for row in self._rows if row.row.scope == "global"], Caller(), now)

    def plugin_budgets(self, plugin: str, now: int) -> list[Budget]:
        """Those that this plugin has of its own, and the pools that name it."""
        rows = sorted(row for row in self._rows if row.row.scope in SHARED and row.names(plugin))
        return [
            budget for budget in self._from_rows(rows, Caller(plugin=plugin), now) if budget.meter.plugins
        ]

    def is_exempt(self, caller: Caller) -> bool:
        return caller.user in self._exempt or any(
            role in self.settings.exempt_roles for role in self._roles(caller)
        )

    def context_cap(self, caller: Caller) -> int | None:
        """In tokens. None: no cap."""
        row = self.group(caller.account)
        cap = row and (row.context_cap or (row.context_limit_05 and self.share_cap(caller)))
        cap = cap or self.settings.context_cap
        return cap if cap and cap > 0 and self.settings.enabled else None

    def share_cap(self, caller: Caller) -> int | None:
        """The cap that `context_limit_05` gives this group. A tier buys more replies, not longer ones."""
        limit = self._group_limit(caller.account) if self.has_daily_limits(caller) else -1
        return max(1, limit // _CONTEXT_SHARE) if limit > 0 else None

    def has_daily_limits(self, caller: Caller) -> bool:
        return not caller.platform or caller.platform in self.settings.qq_platform_names

    def _is_limited(self, account: str) -> bool:
        if not is_group(account):
            return False
        row = self.group(account)
        has_own_limit = row is not None and row.daily_token_limit is not None
        return has_own_limit or not self._limited or _is_named(account, self._limited)

    def _group_limit(self, account: str) -> int:
        row = self.group(account)
        if row and row.daily_token_limit is not None:
            return row.daily_token_limit
        return self.settings.daily_token_limit if self._is_limited(account) else -1

    def _mode(self, observe: bool) -> Mode:
        return "exempt" if not self.settings.enabled else "observed" if observe else "enforced"

    def _daily(self, rule: str, scope: Scope, account: str, user: str, limit: int, now: int) -> Budget | None:
        if limit < 0:
            return None
        meter = Meter((account,), (user,) if user else (), (), "tokens", *self.calendar.window("day", now))
        mode = self._mode(getattr(self.settings.observe, rule))
        return Budget(rule, scope, "day", _apart(meter, 0, limit), limit, limit, mode)

    def _from_rows(self, rows: Sequence[Row], caller: Caller, now: int) -> list[Budget]:
        budgets, seen = [], Counter[Meter]()
        for _, rule, row, models, plugins, plain_limit, times in rows:
            limit = self.tier(caller, row.scope).times(plain_limit)
            accounts = (caller.account,) if row.scope in ("group", "member", "private") else row.groups
            users = (caller.user,) if row.scope in PERSONAL else row.users
            meter = Meter(accounts, users, models, row.unit, *self.calendar.window(row.period, now))._replace(
                plugins=(plain_plugin(caller.plugin),) if row.scope == "plugin" else plugins,
                purposes=tuple(sorted(set(row.purposes))),
            )
            # The first twin of such a meter is left to the daily limit, also while there is none.
            is_like_daily = (row.period, row.unit, meter.is_partial, len(accounts)) == (
                "day",
                "tokens",
                False,
                1,
            )
            own = _apart(meter, seen[meter] + is_like_daily, limit)
            seen[meter] += 1
            hard, mode, changes_at = None if row.fallback else limit, self._mode(row.observe), 0
            if not times.is_always:
                mode = mode if times.covers(self.calendar.local(now)) else "off_hours"
                changes_at = self.calendar.next_change(times, now)
            pace: Paced = "whole" if row.pace and limit else ""
            budgets.append(Budget(rule, row.scope, row.period, own, limit, hard, mode, changes_at, pace))
        return budgets


def _limits_media(budget: Budget) -> bool:
    return bool(budget.meter.purposes) and budget.meter.unit != "tokens" and budget.mode == "enforced"


def _in_calls(daily: Budget, purpose: str) -> Budget:
    limit = -(-daily.limit // _TOKENS_A_CALL[purpose])
    meter = daily.meter._replace(unit="calls", purposes=(purpose,))
    return daily._replace(rule=MEDIA_RULE, meter=meter, limit=limit, hard=limit)


def _apart(meter: Meter, twin: int, limit: int) -> Meter:
    """Each budget has a meter, and so grants, of its own. A limit of 0 gets one that is never granted on."""
    return meter._replace(twin=twin if limit else ~twin)


def with_grants(budget: Budget) -> Budget:
    """On the meter that has its grants, even while a limit of 0 sets them aside."""
    return budget if budget.limit else budget._replace(meter=budget.meter._replace(twin=~budget.meter.twin))


def _is_named(account: str, names: Collection[str]) -> bool:
    return account in names or bare(account) in names
