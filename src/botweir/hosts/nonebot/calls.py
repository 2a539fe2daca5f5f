"""`meter`: the core's metering, with the caller, the wake rules and the stop message filled in."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from nonebot.exception import FinishedException, MatcherException
from nonebot.matcher import current_bot, current_event, current_matcher

from ...budget.meters import Purpose
from ...budget.refusal import Refused
from ...caller import Caller
from ...guard.metering import MeteredCall
from ...llm.request import Request
from ...weir import Weir
from .jobs import running_matcher
from .messages import current_message
from .sending import say


class _Finished(Refused, FinishedException):
    """A refusal that, left uncaught, ends the handler as `matcher.finish()` does."""

    def __init__(self, refused: Refused) -> None:
        vars(self).update(vars(refused))
        self.args = refused.args

    def __str__(self) -> str:
        return str(self.text)


class Calls:
    def __init__(self, weir: Weir) -> None:
        self._weir = weir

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

        `tools` is whatever else is sent. `caller` is by default the sender of the event being handled.
        """
        weir, matcher = self._weir, running_matcher()
        is_reply = matcher is not None and caller is None
        caller = caller or (await self._sender() if is_reply else Caller())
        if isinstance(messages, Sequence) and not isinstance(messages, str):
            request = Request(model, messages, tools, max_output, purpose=purpose)
        else:
            request = Request(model, (), (messages, tools), max_output, purpose=purpose)
        call, is_admitted = weir.meter_request(caller, request, fallback), False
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
            if not (refused and is_reply):
                raise
            await self._explain(refused)
            raise _Finished(refused) from error

    async def _sender(self) -> Caller:
        """Ends the handler if only a wake word led to it, and the group's rules ignore those."""
        message = current_message()
        is_chat = message.kind == "message" and not message.commands
        if is_chat and not await self._weir.messages.admit_chat(message):
            raise FinishedException
        return message.caller

    async def _explain(self, refused: Refused) -> None:
        # The next matcher may be one that calls a model unmetered.
        current_matcher.get().stop_propagation()  # type: ignore[no-untyped-call]
        notice = await self._weir.messages.explain(refused, current_message())
        await say(current_bot.get(), current_event.get(), notice)
