"""The wrapper around every chat provider: each single model call is admitted, trimmed and booked."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from astrbot.api.provider import LLMResponse

from ...budget.meters import Purpose
from ...budget.refusal import Refused
from ...common.text import Text
from ...guard.metering import MeteredCall
from ...llm.failures import failure_of_words
from ...llm.request import Request
from ...weir import Weir
from . import payloads, purposes, turns
from .chat import Chat
from .host import AstrBotHost
from .messages import message_of
from .patches import Hook, Patches
from .process import lasting

MANAGER = "astrbot.core.provider.manager:ProviderManager"

# A refusal of one is no news: the reply that it prepares comes next.
_PREPARATIONS = (Purpose.COMPRESSION, Purpose.CAPTION)

_NOT_METERED = Text("its calls are neither metered nor limited", "它的调用既不会被计量，也不受限制")
_UNREAD = Text("calls are booked as estimates", "调用只能按估算记账")
_NO_NEW_PROVIDERS = Text("model calls may be neither metered nor limited", "模型调用可能不会被计量和限制")

# While a metered call runs, the answers of the providers that it calls in turn. They join its line.
_inside: ContextVar[list[Any] | None] = lasting("inside", ContextVar("botweir_inside", default=None))


class Providers:
    def __init__(self, weir: Weir, host: AstrBotHost, chat: Chat, patches: Patches, ready: asyncio.Event):
        self._weir = weir
        self._host = host
        self._chat = chat
        self._patches = patches
        self._ready = ready
        self._wrapped: set[type] = set()
        # Every step of one agent run carries the same `abort_signal`.
        self._runs_using_tools: WeakSet[asyncio.Event] = WeakSet()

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

    async def _load(self, original: Hook, *args: Any, **kwargs: Any) -> Any:
        try:
            return await original(*args, **kwargs)
        finally:
            self.sweep()

    async def _answer(self, original: Hook, provider: Any, *args: Any, **kwargs: Any) -> Any:
        if (inner := _inside.get()) is not None:
            response = await original(provider, *args, **kwargs)
            inner.append(response)
            return response
        if self._has_closed():
            return await provider.text_chat(*args, **kwargs)
        turn = turns.current()
        call = await self._meter(turn, provider, args, kwargs)

        async def answer() -> Any:
            inner: list[Any] = []
            async with call:
                asking = self._ask(call, "text_chat", original, provider, args, kwargs)
                response = await _run(call, asking, inner)
                self._read(call, response, inner, kwargs)
                return response

        try:
            return await call.outlast(answer())
        except Exception as error:
            if refused := _refusal(error, turn, call, kwargs):
                return await self._refuse(turn, call, refused, kwargs)
            raise

    async def _stream(self, original: Hook, provider: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if (inner := _inside.get()) is not None:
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
        call = await self._meter(turn, provider, args, kwargs)
        try:
            async with call:
                responses = self._ask(call, "text_chat_stream", original, provider, args, kwargs)
                has_streamed = False
                async with aclosing(responses):
                    while (response := await _run(call, anext(responses, None), inner)) is not None:
                        if response.is_chunk:
                            call.saw(payloads.words(response))
                            if not has_streamed:
                                await call.secure()
                            has_streamed = True
                        else:
                            self._read(call, response, inner, kwargs, has_streamed)
                            await call.settle()
                        yield response
        except Exception as error:
            if not (refused := _refusal(error, turn, call, kwargs)):
                raise
            yield await self._refuse(turn, call, refused, kwargs)

    def _has_closed(self) -> bool:
        """A call that was made earlier and begins only now belongs to the next guard, if there is one."""
        return not self._patches.is_live and self._weir.admission.closed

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
    ) -> MeteredCall:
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
        )
        cheaper = self._host.fallback_provider() if purpose == Purpose.CAPTION else None
        can_move = cheaper is None or payloads.supports(cheaper, "image")
        call = self._weir.meter_request(turn.caller, request, can_move)
        if is_step:
            turn.left_out = call.trimmed
        return call

    def _read(
        self,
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
            if response.tools_call_name and (run := kwargs.get("abort_signal")):
                self._runs_using_tools.add(run)

    async def _refuse(
        self, turn: turns.Turn, call: MeteredCall, refused: Refused, kwargs: Mapping[str, Any]
    ) -> Any:
        if call.request.purpose not in _PREPARATIONS:
            await self._chat.refuse_call(turn, refused)
        run = kwargs.get("abort_signal")
        if run is None:
            raise refused  # any text would pass for the caption, or for the summary that replaces history
        # An error would send the agent down AstrBot's list of other providers. An empty answer ends it
        # and stores nothing; the signal also keeps what its tools have done so far.
        if run in self._runs_using_tools:
            run.set()
        return LLMResponse("assistant", completion_text="")


def _refusal(
    error: Exception, turn: turns.Turn, call: MeteredCall, kwargs: Mapping[str, Any]
) -> Refused | None:
    """Our own refusal; or the vendor's, where AstrBot would post it in the chat."""
    if isinstance(error, Refused):
        return error
    if kwargs.get("abort_signal") is None:
        message = message_of(turn.event)
        return call.vendor_refusal if message and message.is_for_bot else None
    # An agent first tries AstrBot's list of other providers.
    others = getattr(turn.runner, "fallback_providers", None)
    is_last = turn.runner and (not others or turn.runner.provider is others[-1])
    return call.vendor_refusal if is_last else None


async def _run(call: MeteredCall, asking: Awaitable[Any], inner: list[Any]) -> Any:
    token = _inside.set(inner)
    try:
        return await asking
    except Exception as error:
        call.report(payloads.reply_behind(error))
        call.report(payloads.larger(call.outcome.usage, payloads.total(inner)))
        if type(error).__name__ == "EmptyModelOutputError" and not call.outcome.failure:
            call.saw("")  # the model answered, so even with no report this is not free
        raise
    finally:
        _inside.reset(token)
