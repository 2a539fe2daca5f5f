"""The calls in flight: starts them, renews their holds, tells the listeners, and ends them at closing."""

import asyncio
import itertools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from ...budget.meters import NOT_TALK, Call
from ...budget.verdict import Budget, Reading
from ...caller import UNATTRIBUTED, Caller
from ...common.coroutines import Tasks, until
from ...common.recent import Recent
from ...llm.parts import Prompt
from ...llm.request import Request
from ...llm.trim import Trimmed
from ..core import Core
from .admission import Admission, Demand
from .ledger_id import LedgerId
from .metered_call import MeteredCall
from .prompts import Prompts
from .refusals import Refusals
from .vendors import Vendors

# A call that shows no sign of life for this long was forgotten by its host; its holds may lapse.
_FORGOTTEN_SECONDS = 30 * 60
_STORED_ANSWERS = 5000

Listener = Callable[[Call, Sequence[Reading]], None]


class Metering:
    def __init__(self, core: Core, admission: Admission, refusals: Refusals) -> None:
        self.core = core
        self.admission = admission
        self.refusals = refusals
        self.open_calls: dict[str, MeteredCall] = {}
        self.entering = 0  # calls that wait for their turn, or for the store
        self.listeners: list[Listener] = []  # told of each settled call and its budgets
        self.abandoned: set[asyncio.Task[Any]] = set()  # of calls whose callers have given up
        self.owed: list[MeteredCall] = []  # over, and to be settled as soon as the loop runs again
        self.vendors = Vendors(core)
        self.prompts = Prompts(core)
        self.ledger_id = LedgerId(core.store)
        # A later request may go on from an answer that the vendor keeps, and pays for all of it as input.
        self.stored_tokens: Recent[str, int] = Recent(_STORED_ANSWERS)
        self._announcing = Tasks()
        self._ids = map(f"{os.urandom(8).hex()}-{{:x}}".format, itertools.count())

    def call(
        self, caller: Caller, request: Request, trimmed: Trimmed[Any] | None, fallback: str | bool
    ) -> MeteredCall:
        messages = trimmed.messages if trimmed else request.history
        known = self.stored_tokens.get(request.continues)
        prompt = Prompt(messages, request.rest)
        size = prompt.size._replace(
            known=known or 0,
            unseen=request.fetches_input or bool(request.continues and not known),
            max_output=request.max_output if (request.max_output or 0) >= 0 else None,
            choices=request.choices,
        )
        if fallback is True and request.purpose in NOT_TALK:
            fallback = False  # the fallback provider is a chat model
        demand = Demand(
            next(self._ids),
            caller,
            request.model,
            size,
            fallback,
            request.seller,
            request.units,
            request.purpose,
        )
        return MeteredCall(self, demand, request, prompt, messages, trimmed.saved if trimmed else 0)

    def announce(self, call: Call, readings: Sequence[Reading]) -> None:
        for listener in self.listeners:
            listener(call, readings)
        if call.account == UNATTRIBUTED and self.core.host.unattributed_hint:
            self.core.problems.report("unattributed", self.core.host.unattributed_hint)

    def announce_later(self, call: Call, budgets: Sequence[Budget]) -> None:
        async def announce() -> None:
            self.announce(call, await self.core.read(budgets))

        self._announcing.start(announce())

    def abandon(self, task: asyncio.Task[Any], seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, task.cancel)

        def forget(_: object) -> None:
            timer.cancel()
            self.abandoned.discard(task)
            if not task.cancelled():
                task.exception()  # nobody is left to hear of it

        self.abandoned.add(task)
        task.add_done_callback(forget)

    def checkpoint(self) -> None:
        for call in list(self.open_calls.values()):  # a thread may add one
            call.checkpoint()
        for call in [call for call in self.owed if not call.is_open]:
            self.owed.remove(call)

    async def renew(self) -> None:
        cutoff = time.monotonic() - _FORGOTTEN_SECONDS
        for call in [call for call in list(self.open_calls.values()) if call.active_at < cutoff]:
            del self.open_calls[call.id]
            self.admission.queues.ended(call.id, was_billed=False)
        self.vendors.forget_old()
        await self.core.store.renew(list(self.open_calls))

    async def drain(self, seconds: float) -> None:
        """Let calls end; then refuse those that still wait, and book an estimate for those that run."""
        await until(lambda: not (self.open_calls or self.entering), seconds)
        self.admission.closed = True
        self.admission.queues.wake_all()
        await until(lambda: not self.entering)  # one that the store is deciding on may yet get in
        for call in list(self.open_calls.values()):
            await call.settle()
        for task in self.abandoned:
            task.cancel()
        await asyncio.gather(*self._announcing)
