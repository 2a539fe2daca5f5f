"""Extra allowance for the current period. No grant, reset or taking back touches the ledger."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Literal

from ..budget.rules import PERSONAL, with_grants
from ..budget.verdict import Budget, Reading
from ..caller import Caller
from ..common.text import BotweirError, Text
from ..common.units import Unit
from .core import Core
from .pacing import Pacing

_NOTHING = Text("No such limit applies there.", "该对象没有对应的额度。")
_NOT_POSITIVE = Text("A grant must be above zero.", "追加的额度必须大于 0。")
_SWITCHED_OFF = Text(
    "That limit is 0, which allows nothing. Raise the limit first.", "该上限为 0，即完全禁用。请先调高上限。"
)
_NO_GRANT = Text("Nothing has been granted there in this period.", "本周期内没有可撤回的追加额度。")


class Grants:
    """The target is a group, a member of one, a private chat, `Caller(plugin=name)` for a plugin, or
    `Caller()` for unattributed calls.

    `rule` picks one budget, and is the only way to reach one of the whole bot. With `dry_run`, nothing
    changes, and the readings are those that the change would give.
    """

    def __init__(self, core: Core, pacing: Pacing) -> None:
        self._core = core
        self._pacing = pacing
        self._reading = asyncio.Lock()  # or a double click would act twice on one reading

    async def grant(
        self,
        target: Caller,
        amount: int,
        *,
        unit: Unit = "tokens",
        rule: str = "",
        by: str = "",
        dry_run: bool = False,
    ) -> list[Reading]:
        """Raise the target's own budgets in `unit`. Money is in billionths."""
        if amount <= 0:
            raise BotweirError(_NOT_POSITIVE)
        budgets = _raisable([b for b in await self._reached(target, rule) if b.meter.unit == unit])
        return await self._change("grant", target, budgets, dict.fromkeys(budgets, amount), by, dry_run)

    async def reset(
        self, target: Caller, *, rule: str = "", by: str = "", dry_run: bool = False
    ) -> list[Reading]:
        """Give the target's own budgets their whole allowance again."""
        async with self._reading:
            budgets = _raisable(await self._reached(target, rule))
            readings = await self._core.read(budgets)
            amounts = {budget: max(0, level.used - level.granted) for budget, level in readings}
            return await self._change("reset", target, budgets, amounts, by, dry_run)

    async def revoke(
        self, target: Caller, *, rule: str = "", by: str = "", dry_run: bool = False
    ) -> list[Reading]:
        """Take back all that this period's grants and resets added to the target's own budgets."""
        async with self._reading:
            budgets = await self._reached(target, rule)
            readings = await self._core.read([with_grants(budget) for budget in budgets])
            amounts = {budget: -level.granted for budget, level in readings if level.granted}
            if not amounts:
                raise BotweirError(_NO_GRANT)
            return await self._change("revoke", target, budgets, amounts, by, dry_run)

    def budgets(self, target: Caller, rule: str = "") -> list[Budget]:
        rules, now = self._core.rules, self._core.clock.now()
        if target.plugin:
            found = [b for b in rules.plugin_budgets(target.plugin, now) if rule in ("", b.rule)]
        elif rule:
            found = [b for b in (*rules.budgets(target, now), *rules.pools(now)) if b.rule == rule]
        else:
            scopes = PERSONAL if target.user else ("group", "unattributed")
            found = [budget for budget in rules.budgets(target, now) if budget.scope in scopes]
        return list({budget.meter: budget for budget in reversed(found)}.values())[::-1]

    async def _reached(self, target: Caller, rule: str) -> list[Budget]:
        """With the target's shares. A rule that it has a share of means that share, not everyone's budget."""
        own = self.budgets(target, rule)
        if not (target.user or target.plugin) and (rule or target.in_group):
            return own
        paced = await self._pacing.budgets(target, self._core.clock.now())
        shares = {b.meter: b for b in paced if b.pace == "share" and rule in ("", b.rule)}
        if target.plugin and own:
            return own
        return [*shares.values(), *([] if rule and shares else own)]

    async def _change(
        self,
        kind: Literal["grant", "reset", "revoke"],
        target: Caller,
        budgets: Sequence[Budget],
        amounts: Mapping[Budget, int],
        by: str,
        dry_run: bool,
    ) -> list[Reading]:
        core = self._core
        if dry_run:
            return [
                Reading(budget, level._replace(granted=level.granted + amounts.get(budget, 0)))
                for budget, level in await core.read(budgets)
            ]
        core.note_spend(core.clock.now())
        for budget, amount in amounts.items():
            await core.store.grant(budget.meter, amount)
            who = ("", "") if budget.scope in ("global", "plugin") else (target.account, target.user)
            until = 0 if kind == "revoke" else budget.meter.end
            core.activity.add_alone(
                kind,
                budget.rule,
                *who,
                until=until,
                amount=abs(amount),
                unit=budget.meter.unit,
                by=by,
                plugins=budget.meter.plugins,
                scope=budget.scope,
                period=budget.period,
                pace=budget.pace,
            )
        return await core.read(budgets)


def _raisable(budgets: Sequence[Budget]) -> list[Budget]:
    if raisable := [budget for budget in budgets if budget.limit]:
        return raisable
    raise BotweirError(_SWITCHED_OFF if budgets else _NOTHING)
