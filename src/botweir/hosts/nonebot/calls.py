"""Model calls, seen in an HTTP client or wrapped in `meter`: who pays, the wake rules, the stop message."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from nonebot.exception import FinishedException, MatcherException

from ...budget.meters import Purpose
from ...budget.refusal import Refused
from ...caller import Caller
from ...guard.calls.metered_call import MeteredCall
from ...guard.chat.payers import Charge
from ...llm.request import Request
from ...weir import Weir
from ..clients import Payer
from .jobs import has_ended, starting_matcher
from .origins import Origins
from .refusals import RefusalFilter


class _Finished(Refused, FinishedException):
    """A refusal that, left uncaught, ends the handler as `matcher.finish()` does."""

    def __init__(self, refused: Refused) -> None:
        vars(self).update(vars(refused))
        self.args = refused.args

    def __str__(self) -> str:
        return str(self.text)


class _Payer(Payer):
    def __init__(self, weir: Weir, refusals: RefusalFilter, charge: Charge) -> None:
        super().__init__(charge.caller)
        self._weir = weir
        self._refusals = refusals
        self._charge = charge

    async def admit(self) -> bool:
        if not (is_allowed := await self._weir.payers.admits(self._charge)):
            self._weir.complaints.note(self._charge, None)
        return is_allowed

    async def refused(self, refused: Refused) -> None:
        self._refusals.note(self._charge, refused)
        await self._refusals.tell(self._charge, refused)


class Calls:
    def __init__(self, weir: Weir, origins: Origins, refusals: RefusalFilter) -> None:
        self._weir = weir
        self._origins = origins
        self._refusals = refusals

    def whom(self, request: Request) -> Payer:
        """For a call that a plugin makes with its own client."""
        return _Payer(self._weir, self._refusals, self._weir.payers.charge(self._origins.here(), request))

    @asynccontextmanager
    async def meter(
        self,
        model: str,
        messages: str | Sequence[Any] | None = None,
        *,
        tools: object = None,
        max_output: int | None = None,
        purpose: str = Purpose.CHAT,
        fallback: str | bool = True,
        caller: Caller | None = None,
    ) -> AsyncIterator[MeteredCall]:
        """Guard one model call: `async with meter(model, messages) as call`. Raises Refused.

        `tools` is whatever else is sent. `caller` is by default found as for any other call.
        """
        weir, origin = self._weir, self._origins.here()
        if isinstance(messages, Sequence) and not isinstance(messages, str):
            request = Request(model, messages, {"tools": tools}, max_output, purpose=purpose)
        else:
            request = Request(model, (), (messages, {"tools": tools}), max_output, purpose=purpose)
        if caller:
            charge = Charge(caller.through(caller.plugin or origin.plugin))
        else:
            charge = weir.payers.charge(origin, request)
        if not await weir.payers.admits(charge):
            raise FinishedException
        call, is_admitted = weir.meter_request(charge.caller, request, fallback), False
        call.messages = call.messages or messages
        try:
            async with call:
                is_admitted = True
                try:
                    yield call
                except MatcherException as end:
                    if not isinstance(end, Refused):
                        await call.settle()  # `matcher.finish(answer)` is no failure
                    raise
        except Exception as error:
            refused = error if isinstance(error, Refused) and not is_admitted else call.vendor_refusal
            if not (refused and charge.message):
                raise
            if (matcher := starting_matcher()) and not has_ended(matcher):
                matcher.stop_propagation()  # type: ignore[no-untyped-call]
            await self._refusals.tell(charge, refused)
            raise _Finished(refused) from error
