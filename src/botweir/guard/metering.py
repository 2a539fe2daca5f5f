"""One model call, from its hold to its line in the ledger."""

import asyncio
import itertools
import os
import time
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Self

from ..budget.meters import Call
from ..budget.verdict import Budget, Reading
from ..caller import UNATTRIBUTED
from ..llm.size import estimate, size_of
from ..llm.usage import Usage, parse_usage
from .admission import Admission, Admitted, Demand
from .core import Core
from .refusals import Refusals

# A call that shows no sign of life for this long was forgotten by its host; its holds may lapse.
_FORGOTTEN_SECONDS = 30 * 60
_MODEL_LENGTH = 200

Listener = Callable[[Call, Sequence[Reading]], None]


class Metering:
    """Keeps the calls in flight."""

    def __init__(self, core: Core, admission: Admission, refusals: Refusals) -> None:
        self.core = core
        self.admission = admission
        self.refusals = refusals
        self.open_calls: dict[str, MeteredCall] = {}
        self.entering = 0  # calls that wait for their turn, or for the store
        self.listeners: list[Listener] = []  # told of each settled call and its budgets
        self._seen_open: set[str] = set()
        self._announcing: set[asyncio.Task[None]] = set()
        self._ids = map(f"{os.urandom(8).hex()}-{{:x}}".format, itertools.count())

    def new_id(self) -> str:
        return next(self._ids)

    def announce(self, call: Call, readings: Sequence[Reading]) -> None:
        for listener in self.listeners:
            listener(call, readings)
        if call.account == UNATTRIBUTED and self.core.host.unattributed_hint:
            self.core.problems.report("unattributed", self.core.host.unattributed_hint)

    def announce_later(self, call: Call, budgets: Sequence[Budget]) -> None:
        async def announce() -> None:
            self.announce(call, await self.core.read(budgets))

        task = asyncio.create_task(announce())
        self._announcing.add(task)
        task.add_done_callback(self._announcing.discard)

    def checkpoint(self) -> None:
        """For calls that were already open the last time, so that quick ones cost no extra write."""
        for call_id in self._seen_open & self.open_calls.keys():
            self.open_calls[call_id].checkpoint()
        self._seen_open = set(self.open_calls)

    async def renew(self) -> None:
        cutoff = time.monotonic() - _FORGOTTEN_SECONDS
        for call in [call for call in self.open_calls.values() if call.active_at < cutoff]:
            del self.open_calls[call.id]
            self.admission.queues.ended(call.id, was_billed=False)
        await self.core.store.renew(list(self.open_calls))

    async def drain(self, seconds: float) -> None:
        """Let calls end; then refuse those that still wait, and book an estimate for those that run."""
        deadline = time.monotonic() + seconds
        await _until(lambda: not (self.open_calls or self.entering) or time.monotonic() >= deadline)
        self.admission.closed = True
        self.admission.queues.wake_all()
        await _until(lambda: not self.entering)  # one that the store is deciding on may yet get in
        for call in list(self.open_calls.values()):
            await call.settle()
        await asyncio.gather(*self._announcing)


async def _until(condition: Callable[[], bool]) -> None:
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


class MeteredCall:
    """`async with` waits for the budgets or raises Refused; leaving settles.

    Inside, call `model`, and pass on what comes back to `report`, or to `saw` while streaming. A call
    that fails before either costs nothing. One that ends or is cancelled with no report is estimated.
    """

    def __init__(self, metering: Metering, demand: Demand, purpose: str, trimmed: int) -> None:
        self._metering = metering
        self._demand = demand
        self._purpose = purpose
        self._trimmed = trimmed
        self._admitted: Admitted | None = None
        self._usage: Usage | None = None
        self._is_final = False
        self._checkpointed: Call | None = None
        self._output_size: int | None = None
        self.id = demand.id
        self.model = demand.model  # the one to call; the ledger records whatever it is at the end
        self.fallback = False
        self.active_at = 0.0

    async def __aenter__(self) -> Self:
        metering = self._metering
        metering.entering += 1
        try:
            self._admitted = await metering.admission.admit(self._demand)
        except asyncio.CancelledError:
            await metering.core.store.release(self.id)
            raise
        finally:
            metering.entering -= 1
        self.model, self.fallback = self._admitted.model, self._admitted.fallback
        self.active_at = time.monotonic()
        metering.open_calls[self.id] = self
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, Exception) and self._usage is None and self._output_size is None:
            await self.release()
        else:
            await self.settle()

    def report(self, usage: object, *, final: bool = True) -> None:
        """Take a provider's `usage`, in any spelling. It replaces the last, unless it is empty."""
        if parsed := parse_usage(usage):
            self._usage, self._is_final = parsed, final

    def saw(self, output: object) -> None:
        """Count output as it arrives, in case no usage does."""
        self.active_at = time.monotonic()
        is_first = self._output_size is None
        self._output_size = (self._output_size or 0) + size_of(output)
        if is_first and not self._is_final:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Leave the cost so far with the store, to be booked if the process dies."""
        if self._admitted and (line := self._line(self._admitted)) != self._checkpointed:
            self._checkpointed = line
            self._metering.core.store.checkpoint(line)

    async def release(self) -> None:
        """End the call at no cost, as when the provider answered with an error."""
        if self._end():
            await self._metering.core.store.release(self.id)

    async def settle(self) -> None:
        """End the call and book it. Await this before the end of the reply goes out."""
        admitted = self._end()
        if admitted is None:
            return
        metering, core = self._metering, self._metering.core
        call = self._line(admitted)
        if call.cost is None and any(budget.meter.unit == "cost" for budget in admitted.budgets):
            metering.refusals.report_unpriced(call.model)
        try:
            levels = await core.store.settle(call, [budget.meter for budget in admitted.budgets])
        except asyncio.CancelledError:  # the call is booked all the same
            metering.announce_later(call, admitted.budgets)
            raise
        metering.announce(call, list(map(Reading, admitted.budgets, levels)))

    def _end(self) -> Admitted | None:
        admitted, self._admitted = self._admitted, None
        self._metering.open_calls.pop(self.id, None)
        if admitted:
            self._metering.admission.ended(self._demand, admitted, self._usage if self._is_final else None)
        return admitted

    def _line(self, admitted: Admitted) -> Call:
        caller, rules = self._demand.caller, self._metering.core.rules
        usage = self._usage or Usage(max(1, self._demand.size.tokens))
        if not self._is_final:
            usage = usage._replace(output=max(usage.output, estimate(self._output_size or 0)))
        return Call(
            self.id,
            admitted.at,
            rules.calendar.window("day", admitted.at).start,
            caller.account,
            caller.user,
            self.model[:_MODEL_LENGTH],
            self._purpose,
            usage.input,
            usage.cached,
            usage.output,
            rules.prices.cost(self.model, usage),
            not self._is_final,
            self._trimmed,
            caller.excerpt,
            caller.nickname,
            caller.group_name,
        )
