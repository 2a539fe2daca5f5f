"""Which lines of activity stopped holding before their time: by a grant, a new setting or taking back."""

import json
from collections.abc import Sequence

from ...budget.meters import NOT_TALK, Level
from ...budget.rows import PERSONAL, is_unnamed
from ...budget.rules import MEDIA_RULE
from ...budget.verdict import Budget, Reading
from ...guard.activity import OBSERVED
from ...store.base import ActivityLine
from ...weir import Weir
from .budget_status import caller_of
from .shapes import Json, in_turns

_GRANTS = ("grant", "reset")
_LASTING = ("spent", "fallback", "no_fallback", "wake", *_GRANTS)


async def lifted(weir: Weir, notes: Sequence[ActivityLine]) -> list[bool]:
    """Each line's own figure is judged by today's limits, so nothing need be counted."""
    now = weir.clock.now()
    grants = await weir.store.grants(now)

    async def is_lifted(note: ActivityLine) -> bool:
        kind = note.kind.removeprefix(OBSERVED)
        if kind not in _LASTING or 0 < note.until <= now:
            return False
        detail = json.loads(note.detail)
        if "scope" not in detail or (detail["scope"] in PERSONAL and not note.user):
            return False  # it does not say whose budget it was
        budgets = await _budgets(weir, note, detail, now)
        if kind in _GRANTS:
            return not any(grants.get(budget.meter) for budget in budgets)
        mode = "enforced" if kind == note.kind else "observed"
        states = {
            Reading(budget, Level(detail["used"], 0, grants.get(budget.meter, 0))).state
            for budget in budgets
            if budget.mode == mode
        }
        # A stop for want of a fallback ends once there is one, unless the call itself could use none.
        if kind == "spent" or (detail.get("missing") and weir.admission.fallback_model() is not None):
            return "stopped" not in states
        return states <= {"normal"}

    return [await is_lifted(note) async for note in in_turns(notes)]


async def _budgets(weir: Weir, note: ActivityLine, detail: Json, now: int) -> list[Budget]:
    """What the line's rule stands for now. A row with no name may have moved."""
    caller, rule = caller_of(weir, note.account, note.user), detail.get("budget", note.rule)
    if detail["scope"] == "plugin":
        caller = caller.through(detail["plugins"][0])
    covering = [*await weir.admission.pacing.budgets(caller, now), *weir.rules.pools(now)]
    if rule == MEDIA_RULE:  # these cover only calls with their purpose
        covering = [one for purpose in NOT_TALK for one in weir.rules.budgets(caller, now, purpose=purpose)]
    is_part = detail.get("pace") in ("step", "share")
    alike = [
        budget
        for budget in covering
        if budget.scope == detail["scope"]
        and (budget.pace in ("step", "share")) == is_part
        and budget.period == detail.get("period", budget.period)
        and budget.meter.unit == detail.get("unit", budget.meter.unit)
    ]
    return [b for b in alike if b.rule == rule] or [
        b for b in alike if is_unnamed(b.rule) and is_unnamed(rule)
    ]
