"""What follows when a budget stops a call or moves it: the line in Activity, and the word to the admins."""

from collections.abc import Callable, Sequence

from ...budget.meters import Call
from ...budget.refusal import Reason, Refused
from ...budget.verdict import Reading
from ...caller import Caller
from ..core import Core


class Refusals:
    def __init__(self, core: Core) -> None:
        self._core = core
        # Told of each stopped call: a lowered limit or an import stops a group with no call settling.
        self.listeners: list[Callable[[Caller, Sequence[Reading]], None]] = []

    def observe(self, call: Call, readings: Sequence[Reading]) -> None:
        """Judge a settled call by what settled before it: at admission, all of a burst looks innocent."""
        for budget, level in readings:
            if budget.mode == "observed":
                before = Reading(budget, level._replace(used=level.used - call.amount(budget.meter.unit)))
                if before.state != "normal":
                    self.note_passage(call, before, None)

    def note_passage(self, caller: Call | Caller, reading: Reading, fallback_model: str | None) -> None:
        budget, is_stopped = reading.budget, reading.state == "stopped"
        self._core.activity.add(
            "spent" if is_stopped else "fallback",
            budget.rule,
            caller.account,
            caller.user if is_stopped or budget.pace == "share" else "",  # else one line for the group
            until=budget.until,
            observed=budget.mode == "observed",
            detail={**self._figures(caller.account, reading), "model": fallback_model},
            named=caller,
        )

    def record(self, reason: Reason, caller: Caller, reading: Reading, **detail: object) -> Refused:
        refused = Refused(reason, caller, reading, self._core.rules)
        self._core.activity.add(
            reason,
            reading.budget.rule,
            caller.account,
            caller.user,
            until=refused.until,
            detail=self._figures(caller.account, reading) | detail,
            named=caller,
        )
        if reason == "spent":
            for listener in self.listeners:
                listener(caller, [reading])
        return refused

    def _figures(self, account: str, reading: Reading) -> dict[str, object]:
        budget = reading.budget
        return {
            "scope": budget.scope,
            "period": budget.period,
            "unit": budget.meter.unit,
            "plugins": budget.meter.plugins,
            "pace": budget.pace,
            "timed": bool(budget.changes_at),
            "history": self._core.histories.to_blame(account, budget),
            "used": reading.level.used,
            "limit": reading.hard if reading.state == "stopped" else reading.limit,
        }
