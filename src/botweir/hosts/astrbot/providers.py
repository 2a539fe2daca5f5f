"""The wrapper around every chat provider: each single model call is admitted, trimmed and booked."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import aclosing
from typing import Any
from weakref import WeakSet

from astrbot.api.provider import LLMResponse

from ...budget.meters import Purpose
from ...budget.refusal import Refused
from ...common.text import Text
from ...guard.calls.metered_call import MeteredCall
from ...guard.chat.complaints import MOST_ERRORS
from ...llm.failures import failure_of_words
from ...llm.request import Request
from ...weir import Weir
from . import payloads, purposes, turns
from .charges import Charges, EventPayer, NotAllowed
from .host import AstrBotHost
from .media import Media
from .patches import Hook, Patches
from .traces import MANAGER

_NOT_METERED = Text("its calls are neither metered nor limited", "它的调用既不会被计量，也不受限制")
_UNREAD = Text("calls are booked as estimates", "调用只能按估算记账")
_NO_NEW_PROVIDERS = Text("model calls may be neither metered nor limited", "模型调用可能不会被计量和限制")


class Providers:
    def __init__(
        self, weir: Weir, host: AstrBotHost, charges: Charges, patches: Patches, ready: asyncio.Event
    ):
        self._weir = weir
        self._host = host
        self._charges = charges
        self._media = Media(weir, host.context, charges, patches, ready)
        self._patches = patches
        self._ready = ready
        self._wrapped: set[type] = set()
        # Every step of one agent run carries the same `abort_signal`.
        self._runs_using_tools: WeakSet[asyncio.Event] = WeakSet()
        self._errors_in_a_row: Counter[str] = Counter()  # by plugin

    def install(self) -> None:
        self._patches.wrap(MANAGER, "load_provider", self._load, _NO_NEW_PROVIDERS)
        purposes.label_errands(self._patches)
        self.sweep()

    def sweep(self) -> None:
        """Classes are wrapped, not instances, because plugins copy providers and AstrBot replaces them."""
        for kind in set(map(type, self._host.context.get_all_providers())) - self._wrapped:
            self._wrapped.add(kind)
            self._patches.wrap(kind, "text_chat", self._answer, _NOT_METERED)
            self._patches.wrap(kind, "text_chat_stream", self._stream, _NOT_METERED)
        self._media.sweep()

    async def _load(self, original: Hook, *args: Any, **kwargs: Any) -> Any:
        try:
            return await original(*args, **kwargs)
        finally:
            self.sweep()

    async def _answer(self, original: Hook, provider: Any, *args: Any, **kwargs: Any) -> Any:
        if (inner := turns.inside.get()) is not None:
            response = await original(provider, *args, **kwargs)
            inner.append(response)
            return response
        if self._has_closed():
            return await provider.text_chat(*args, **kwargs)
        turn = turns.current()
        call, payer = await self._meter(turn, provider, args, kwargs)

        async def answer() -> Any:
            inner: list[Any] = []
            await payer.need_admission()
            async with call:
                asking = self._ask(call, "text_chat", original, provider, args, kwargs)
                response = await _run(call, asking, inner)
                self._read(turn, call, response, inner, kwargs)
                return response

        try:
            return await call.outlast(answer())
        except Exception as error:
            if refused := _refusal(error, turn, call, payer, kwargs):
                return await self._refuse(payer, refused, kwargs)
            raise

    async def _stream(self, original: Hook, provider: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if (inner := turns.inside.get()) is not None:
            async with aclosing(original(provider, *args, **kwargs)) as responses:
                async for response in responses:
                    if not response.is_chunk:
                        inner.append(response)
                    yield response
            return
        if self._has_closed():
            async with aclosing(provider.text_chat_stream(*args, **kwargs)) as responses:
                async for response in responses:
                    yield response
            return
        inner = []
        turn = turns.current()
        call, payer = await self._meter(turn, provider, args, kwargs)
        try:
            await payer.need_admission()
            async with call:
                responses = self._ask(call, "text_chat_stream", original, provider, args, kwargs)
                text, last, has_ended = "", None, False
                async with aclosing(responses):
                    while (response := await _run(call, anext(responses, None), inner)) is not None:
                        if response.is_chunk:
                            call.saw(payloads.words(response))
                            if last is None:
                                await call.secure()
                            text, last = text + (response.completion_text or ""), response
                        else:
                            self._read(turn, call, response, inner, kwargs, last is not None)
                            await call.settle()
                            has_ended = True
                        yield response
                if not has_ended:
                    # AstrBot gives no final answer for a stream that was cut short or filtered, and its
                    # agent would ask again, over a hundred times.
                    response = LLMResponse("assistant", completion_text=text, usage=last and last.usage)
                    self._read(turn, call, response, inner, kwargs, last is not None)
                    await call.settle()
                    yield response
        except Exception as error:
            if not (refused := _refusal(error, turn, call, payer, kwargs)):
                raise
            yield await self._refuse(payer, refused, kwargs)

    def _has_closed(self) -> bool:
        """A call that was made earlier and begins only now belongs to the next Plugin, if there is one."""
        return not (self._patches.is_live or self._weir.is_open)

    def _purpose(self, turn: turns.Turn, kwargs: Mapping[str, Any]) -> str:
        if run := kwargs.get("abort_signal"):
            is_tool_step = turn.purpose == Purpose.CHAT and run in self._runs_using_tools
            return Purpose.TOOL if is_tool_step else turn.purpose
        return purposes.current.get()

    def _ask(
        self,
        call: MeteredCall,
        method: str,
        original: Hook,
        provider: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        if call.trimmed:
            kwargs = {**kwargs, "contexts": call.messages}
        if not call.fallback:
            return original(provider, *args, **kwargs)
        cheaper = self._host.fallback_provider()
        return getattr(cheaper, method)(*args, **payloads.fitted(kwargs, cheaper, provider))

    async def _meter(
        self, turn: turns.Turn, provider: Any, args: object, kwargs: Mapping[str, Any]
    ) -> tuple[MeteredCall, EventPayer]:
        await self._ready.wait()
        turn.is_metered = True
        is_step, purpose = kwargs.get("abort_signal") is not None, self._purpose(turn, kwargs)
        request = Request(
            kwargs.get("model") or provider.get_model(),
            kwargs.get("contexts") or (),
            (args, payloads.besides_contexts(kwargs)),
            payloads.output_cap(provider),
            purpose=purpose,
            window=turn.window if is_step else 0,
            seller=payloads.seller(provider),
            additions=turn.additions if is_step else (),
        )
        payer = self._charges.of_agent(turn) if is_step else self._charges.of_call(request)
        cheaper = self._host.fallback_provider() if purpose == Purpose.CAPTION else None
        can_move = cheaper is None or payloads.supports(cheaper, "image")
        call = self._weir.meter_request(payer.caller, request, can_move)
        if is_step:
            turn.left_out = call.trimmed
        return call, payer

    def _read(
        self,
        turn: turns.Turn,
        call: MeteredCall,
        response: Any,
        inner: list[Any],
        kwargs: Mapping[str, Any],
        has_streamed: bool = False,
    ) -> None:
        with self._patches.attempt("LLMResponse", _UNREAD):
            if usage := payloads.larger(payloads.usage(response), payloads.total(inner)):
                call.report(usage)
            elif response.role == "err":
                call.fail(failure_of_words(response.completion_text or ""))
            else:
                response.usage = None  # AstrBot would take zeros to mean "measure all stored history"
                call.saw((response.tools_call_args, "" if has_streamed else payloads.words(response)))
            if (run := kwargs.get("abort_signal")) is None:
                self._errors_in_a_row.pop(call.demand.caller.plugin, None)
            elif response.tools_call_name:
                self._runs_using_tools.add(run)
            else:
                turn.has_answered = True

    async def _refuse(self, payer: EventPayer, error: Refused | NotAllowed, kwargs: Mapping[str, Any]) -> Any:
        if isinstance(error, Refused):
            await payer.refused(error)
        run = kwargs.get("abort_signal")
        if run is None:
            if self._is_error_due(payer, error):
                raise error
            return LLMResponse("err", completion_text="")
        # An error would send the agent down AstrBot's list of other providers. An empty answer ends it
        # and stores nothing; the signal also keeps what its tools have done so far.
        if run in self._runs_using_tools:
            run.set()
        return LLMResponse("assistant", completion_text="")

    def _is_error_due(self, payer: EventPayer, error: Refused | NotAllowed) -> bool:
        """False: one more error might make the plugin give up on the provider in every chat."""
        plugin = payer.caller.plugin
        is_for_all = isinstance(error, Refused) and not (
            error.reading and error.reading.budget.scope not in ("global", "plugin")
        )
        # Any answer might pass for a caption, or for the summary that replaces what a chat has said.
        if not plugin or is_for_all or payer.is_upkeep:
            return True
        self._errors_in_a_row[plugin] = (self._errors_in_a_row[plugin] + 1) % (MOST_ERRORS + 1)
        return self._errors_in_a_row[plugin] > 0


def _refusal(
    error: Exception, turn: turns.Turn, call: MeteredCall, payer: EventPayer, kwargs: Mapping[str, Any]
) -> Refused | NotAllowed | None:
    """Our own refusal; or the vendor's, where AstrBot would post it in the chat."""
    if isinstance(error, Refused | NotAllowed):
        return error
    if kwargs.get("abort_signal") is None:
        message = payer.charge.message
        return call.vendor_refusal if message and message.is_for_bot else None
    # An agent first tries AstrBot's list of other providers.
    others = getattr(turn.runner, "fallback_providers", None)
    is_last = turn.runner and (not others or turn.runner.provider is others[-1])
    return call.vendor_refusal if is_last else None


async def _run(call: MeteredCall, asking: Awaitable[Any], inner: list[Any]) -> Any:
    token = turns.inside.set(inner)
    try:
        return await asking
    except Exception as error:
        call.report(payloads.reply_behind(error))
        call.report(payloads.larger(call.outcome.usage, payloads.total(inner)))
        if type(error).__name__ == "EmptyModelOutputError" and not call.outcome.failure:
            call.saw("")  # the model answered, so even with no report this is not free
        raise
    finally:
        turns.inside.reset(token)
