"""Extra allowance for the current period. Neither a grant nor a reset touches the ledger."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from ..budget.rules import PERSONAL
from ..budget.verdict import Budget, Reading
from ..caller import Caller
from ..common.text import BotweirError, Text
from ..common.units import Unit
from .core import Core

_NOTHING = Text("No such limit applies there.", "该对象没有对应的额度。")
_NOT_POSITIVE = Text("A grant must be above zero.", "追加的额度必须大于 0。")


class Grants:
    """The target is a group, a member of one, a private chat, or `Caller()` for unattributed calls.

    `rule` picks one budget, and is the only way to reach one of global scope.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._resetting = asyncio.Lock()  # or a double click would grant the same spend twice

    async def grant(
        self, target: Caller, amount: int, *, unit: Unit = "tokens", rule: str = "", by: str = ""
    ) -> list[Reading]:
        """Raise the target's own budgets in `unit`. Money is in billionths."""
        if amount <= 0:
            raise BotweirError(_NOT_POSITIVE)
        readings = await self._core.read([b for b in self.budgets(target, rule) if b.meter.unit == unit])
        return await self._add("grant", target, readings, [amount] * len(readings), by)

    async def reset(self, target: Caller, *, rule: str = "", by: str = "") -> list[Reading]:
        """Give the target's own budgets their whole allowance again."""
        async with self._resetting:
            readings = await self._core.read(self.budgets(target, rule))
            amounts = [max(0, reading.level.used - reading.level.granted) for reading in readings]
            return await self._add("reset", target, readings, amounts, by)

    def budgets(self, target: Caller, rule: str = "") -> list[Budget]:
        rules, now = self._core.rules, self._core.clock.now()
        if rule:
            found = [b for b in (*rules.budgets(target, now), *rules.pools(now)) if b.rule == rule]
        else:
            scopes = PERSONAL if target.user else ("group", "unattributed")
            found = [budget for budget in rules.budgets(target, now) if budget.scope in scopes]
        return list({budget.meter: budget for budget in reversed(found)}.values())[::-1]

    async def _add(
        self,
        kind: Literal["grant", "reset"],
        target: Caller,
        readings: Sequence[Reading],
        amounts: Sequence[int],
        by: str,
    ) -> list[Reading]:
        if not readings:
            raise BotweirError(_NOTHING)
        for (budget, _), amount in zip(readings, amounts, strict=True):
            await self._core.store.grant(budget.meter, amount)
            who = ("", "") if budget.scope == "global" else (target.account, target.user)
            self._core.activity.add_alone(
                kind, budget.rule, *who, until=budget.meter.end, amount=amount, unit=budget.meter.unit, by=by
            )
        return await self._core.read([reading.budget for reading in readings])
