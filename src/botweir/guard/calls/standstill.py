"""Admits a call while the weir's event loop stands still, as it does under a synchronous client.

No call in flight can end meanwhile, so this one cannot wait for any. It is judged by the same rule, on
what this process knows to be spent, and takes no hold.
"""

from collections.abc import Callable, Sequence
from functools import partial

from ...budget.meters import Call, Claim, Level, Meter
from ...budget.refusal import Reason, Refused
from ...budget.verdict import Reading
from ...caller import Caller
from ...common.coroutines import finish
from ...store.holds import fits
from .admission import Admitted
from .metered_call import MeteredCall
from .metering import Metering
from .refusals import Refusals

# Leaves work for the loop to do when it runs again. Any thread may call it.
Soon = Callable[[Callable[[], object]], None]


class Standstill:
    def __init__(self, metering: Metering, soon: Soon) -> None:
        self._metering = metering
        self._refusals = _LaterRefusals(metering, soon)

    def enter(self, call: MeteredCall) -> None:
        """Or raise Refused."""
        admitted = finish(self._metering.admission.judge(call.demand, self, self._refusals))
        assert isinstance(admitted, Admitted), "there are no holds to wait for"
        call.begin(admitted)

    async def levels(self, meters: Sequence[Meter]) -> list[Level]:
        owed = [line for call in list(self._metering.owed) if (line := call.cost_so_far())]
        return [
            Level(level.used + sum(c.amount(meter.unit) for c in owed if meter.counts(c)), 0, level.granted)
            for meter, level in zip(meters, self._metering.core.store.levels_now(meters), strict=True)
        ]

    async def hold(self, call_id: str, claims: Sequence[Claim]) -> tuple[bool, list[Level]]:
        levels = await self.levels([claim.meter for claim in claims])
        return fits(claims, levels), levels


class _LaterRefusals(Refusals):
    def __init__(self, metering: Metering, soon: Soon) -> None:
        super().__init__(metering.core)
        self._real = metering.refusals
        self._soon = soon

    def note_passage(self, caller: Call | Caller, reading: Reading, fallback_model: str | None) -> None:
        self._soon(partial(self._real.note_passage, caller, reading, fallback_model))

    def record(self, reason: Reason, caller: Caller, reading: Reading, **detail: object) -> Refused:
        self._soon(partial(self._real.record, reason, caller, reading, **detail))
        return Refused(reason, caller, reading, self._core.rules)
