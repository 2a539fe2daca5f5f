"""One model call, from its hold to its line in the ledger."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ...budget.meters import NOT_TALK, Call
from ...budget.refusal import Refused
from ...budget.verdict import Reading
from ...llm.failures import Failure, failure_in_reply, failure_of_error
from ...llm.outcome import Outcome
from ...llm.parts import Prompt
from ...llm.request import Request
from ...llm.size import estimate
from ...llm.usage import Usage
from ...llm.values import fields_of
from .admission import Admitted, Demand
from .ledger_id import LedgerId

if TYPE_CHECKING:
    from .metering import Metering

T = TypeVar("T")

# How long an answer is awaited after its caller has given up.
PATIENCE_SECONDS = 10 * 60
# No vendor answers this soon, so every real call has a checkpoint, and one that fails at once costs no write.
_CHECKPOINT_SECONDS = 0.05
_MODEL_LENGTH = 200


class _Block:
    """A metered call, as the code inside it sees it. Tasks that it starts may keep this for ever."""

    def __init__(self, call: "MeteredCall") -> None:
        self.call: MeteredCall | None = call
        self.outer = _open_block()


_block: ContextVar[_Block | None] = ContextVar("botweir_block", default=None)


def _open_block() -> _Block | None:
    block = _block.get()
    while block and not block.call:
        block = block.outer
    return block


def enclosing_call(metering: "Metering") -> "MeteredCall | None":
    """The call in whose `async with` this code runs."""
    call = block.call if (block := _open_block()) else None
    return call if call and call._metering is metering else None


def _is_free(outcome: Outcome) -> bool:
    """The one rule for what a failed call costs: nothing, only if the vendor surely did not bill it."""
    has_worked = outcome.usage is not None or outcome.output_size is not None
    return outcome.failure not in (None, Failure.LOST) and not has_worked


class MeteredCall:
    """`async with` waits for the budgets or raises Refused; leaving settles.

    Inside, send `messages` to `model`, and pass on what comes back to `report`, or to `saw` while
    streaming. A call with no report is estimated, unless it failed in a way that no vendor bills.

    If HTTP clients are watched, the tries that are seen inside it take its place: see `new_try`.
    """

    def __init__(
        self,
        metering: "Metering",
        demand: Demand,
        request: Request,
        prompt: Prompt,
        messages: Any,
        trimmed: int,
    ) -> None:
        self._metering = metering
        self._demand = demand
        self._prompt = prompt
        self._admitted: Admitted | None = None
        self._block: _Block | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._outer: MeteredCall | None = None  # the call that this is a try of
        self._has_tries = False
        self._trimmed_outside = 0
        self._refused_try: Refused | None = None  # if its last try was refused
        self._checkpointed: Call | None = None
        self._typical_output: int | None = None
        self.id = demand.id
        self.request = request
        self.messages = messages  # the request's history, within the context cap
        self.trimmed = trimmed  # estimated tokens left out of it
        self.model = demand.model  # the one to call; the ledger records whatever it is at the end
        self.seller = demand.seller
        self.fallback = False
        self.outcome = Outcome()
        self.vendor_refusal: Refused | None = None  # once it has ended: the vendor will not serve this bot
        self.active_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._admitted is not None

    @property
    def ledger_id(self) -> LedgerId:
        return self._metering.ledger_id

    @property
    def demand(self) -> Demand:
        return self._demand

    async def __aenter__(self) -> Self:
        metering = self._metering
        metering.entering += 1
        try:
            while metering.owed and any(call.is_open for call in metering.owed):  # noqa: ASYNC110
                await asyncio.sleep(0)
            admitted = await self._take_place() or await metering.admission.admit(self._demand)
        except asyncio.CancelledError:
            await metering.core.store.release(self.id)
            raise
        finally:
            metering.entering -= 1
        self.begin(admitted)
        self._timer = asyncio.get_running_loop().call_later(_CHECKPOINT_SECONDS, self.checkpoint)
        self._block = _Block(self)
        _block.set(self._block)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error:
            self.fail(failure_of_error(error))
        await self.settle()
        if self._refused_try and isinstance(error, Exception) and not isinstance(error, Refused):
            raise self._refused_try from error  # a client knows a refusal only as an HTTP error

    def begin(self, admitted: Admitted) -> None:
        self._admitted, self.model = admitted, admitted.model
        self.fallback = admitted.fallback
        self.seller = self._metering.admission.seller(self._demand, self.model, self.fallback)
        self.active_at = time.monotonic()
        self._metering.open_calls[self.id] = self
        if outer := self._outer:
            outer._has_tries, outer._refused_try, outer.vendor_refusal = True, None, None

    def new_try(self, request: Request, fallback: str | bool, *, may_move: bool) -> "MeteredCall | None":
        """For an HTTP request that is made inside this call. None: it is other work, such as an embedding.

        The first try takes over this call's hold, and each later one is admitted anew. They have this
        call's caller, purpose and trimming. This call books itself only if it had no try.
        """
        own = self.request
        if request.purpose in NOT_TALK and own.purpose not in NOT_TALK:
            if request.model != self.model:
                return None
        else:
            request = request._replace(purpose=own.purpose, additions=own.additions)
        if self.fallback and request.model == self.model:
            fallback = self.model
        elif self._demand.fallback is not True:
            fallback = may_move and self._demand.fallback
        call = self._metering.call(self._demand.caller, request, None, fallback)
        call._outer, call._trimmed_outside = self, self.trimmed
        return call

    def was_refused(self, refused: Refused) -> None:
        """Tell the call that this is a try of."""
        if outer := self._outer:
            outer._has_tries, outer._refused_try, outer.vendor_refusal = True, refused, refused

    async def _take_place(self) -> Admitted | None:
        if not ((outer := self._outer) and (admitted := outer._admitted)):
            return None
        outer._has_tries = True
        if (admitted.model, outer.request.purpose) != (self.model, self.request.purpose):
            await outer._release()  # other budgets apply
            return None
        outer._leave()
        self.id, self._demand = outer.id, self._demand._replace(id=outer.id)
        return admitted

    async def outlast(self, work: Coroutine[Any, Any, T], patience: Callable[[], float] | None = None) -> T:
        """Await `work`, which enters and leaves this call.

        A vendor finishes and bills an answer that nobody awaits any more. So if the caller is
        cancelled, `work` goes on by itself for up to `patience()` seconds.
        """
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            seconds = (patience() if patience else PATIENCE_SECONDS) if self.is_open else 0
            self._metering.abandon(task, seconds)
            raise
        return task.result()

    def report(self, usage: object, *, final: bool = True) -> None:
        """Take a provider's reply, or its `usage` in any spelling. It replaces the last, unless empty."""
        if not self.outcome.report(usage, final=final) and (reply := fields_of(usage)):
            self.outcome.failure = failure_in_reply(reply)

    def saw(self, output: object) -> None:
        """Count output as it arrives, in case no usage does."""
        is_first = self.outcome.output_size is None
        self.outcome.saw(output)
        self.keep_alive()
        if is_first and not self.outcome.is_final:
            self.checkpoint()

    def fail(self, failure: Failure) -> None:
        """The first failure stands: the others follow from it."""
        self.outcome.failure = self.outcome.failure or failure

    def keep_alive(self) -> None:
        self.active_at = time.monotonic()

    async def secure(self) -> None:
        """Await this before the first output goes on to anyone, so that no crash makes it free."""
        self.checkpoint()
        await self._metering.core.store.flush()

    def checkpoint(self) -> None:
        """Leave the cost so far with the store, to be booked if the process dies."""
        if (
            self._admitted
            and not self._has_tries
            and (line := self._line(self._admitted)) != self._checkpointed
        ):
            self._checkpointed = line
            self._metering.core.store.checkpoint(line)

    def cost_so_far(self) -> Call | None:
        """The line that settling would book now."""
        admitted = self._admitted
        return self._line(admitted) if admitted and not _is_free(self.outcome) else None

    async def drop_holds(self) -> None:
        """Make way for another node that holds for this very request. The call stays open."""
        await self._metering.core.store.release(self.id)

    async def release(self) -> None:
        """End the call at no cost."""
        self._close_block()
        await self._release()

    async def _release(self) -> None:
        if self._end():
            await self._metering.core.store.release(self.id)

    async def settle(self) -> None:
        """End the call and book it. Await this before the end of the reply goes out."""
        self._close_block()
        if self._has_tries:
            await self._release()
        if not (admitted := self._admitted):
            return
        metering, core, outcome = self._metering, self._metering.core, self.outcome
        self.vendor_refusal = metering.vendors.heard(self._demand.caller, self.model, outcome.failure)
        if self._outer:
            self._outer.vendor_refusal = self.vendor_refusal
        if _is_free(outcome):
            await self.release()
            return
        self._end()
        if outcome.stored_id and outcome.usage:
            metering.stored_tokens.put(outcome.stored_id, outcome.usage.tokens)
        call = self._line(admitted)
        call = metering.prompts.describe(call, self._demand, self._prompt, self.request.additions)
        try:
            levels = await core.store.settle(call, [budget.meter for budget in admitted.budgets])
        except asyncio.CancelledError:  # the call is booked all the same
            metering.announce_later(call, admitted.budgets)
            raise
        metering.announce(call, list(map(Reading, admitted.budgets, levels)))

    def _close_block(self) -> None:
        if self._block:
            self._block.call = None

    def _leave(self) -> Admitted | None:
        admitted, self._admitted = self._admitted, None
        if admitted:
            self._metering.open_calls.pop(self.id, None)
        if self._timer:
            self._timer.cancel()
        return admitted

    def _end(self) -> Admitted | None:
        if admitted := self._leave():
            usage = self.outcome.usage if self.outcome.is_final and not self._has_tries else None
            self._metering.admission.ended(self._demand, admitted, usage)
        return admitted

    def _usage(self) -> Usage:
        """What was reported, filled in with estimates."""
        outcome, size = self.outcome, self._demand.size
        usage = outcome.usage or self.request.units._replace(input=max(1, size.tokens))
        if outcome.is_final:
            return usage
        if outcome.output_size is not None:
            return usage._replace(output=max(usage.output, estimate(outcome.output_size)))
        # The answer was never seen, so take it for a usual one of this model.
        if self._typical_output is None:
            self._typical_output = self._metering.admission.margins.of(self.model).typical_output
        output = min(
            self._typical_output, self._typical_output if size.max_output is None else size.max_output
        )
        return usage._replace(output=max(usage.output, output * size.choices))

    def _line(self, admitted: Admitted) -> Call:
        caller, rules = self._demand.caller, self._metering.core.rules
        usage = self._usage()
        call = Call(
            self.id,
            admitted.at,
            rules.calendar.window("day", admitted.at).start,
            caller.account,
            caller.user,
            self.model[:_MODEL_LENGTH],
            self.request.purpose,
            usage.input,
            usage.cached,
            usage.output,
            None,
            not self.outcome.is_final,
            self.trimmed + self._trimmed_outside,
            caller.excerpt,
            caller.nickname,
            caller.group_name,
            caller.plugin,
            caller.inferred,
        )
        return self._metering.core.tariff(call.model, self.seller).priced(call, usage)
