"""The wrapper around every chat provider: each single model call is admitted, trimmed and booked."""

import asyncio
import sys
import traceback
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
from ...llm.size import size_of
from ...llm.trim import trim
from ...weir import Weir
from . import payloads, turns
from .chat import Chat
from .history import fit_window
from .host import AstrBotHost
from .patches import Hook, Patches
from .process import lasting

MANAGER = "astrbot.core.provider.manager:ProviderManager"

# AstrBot's own calls outside an agent, by the function that makes them.
_PURPOSES = {
    "LLMSummaryCompressor.__call__": Purpose.COMPRESSION,
    "_request_img_caption": Purpose.CAPTION,
    "_process_quote_message": Purpose.CAPTION,
    "GroupChatContext.get_image_caption": Purpose.CAPTION,
    "_handle_webchat": Purpose.CHAT,
}
# Never trimmed, and a refusal of one is no news: the reply that it prepares comes next.
_PREPARATIONS = (Purpose.COMPRESSION, Purpose.CAPTION)

_NOT_METERED = Text("its calls are neither metered nor limited", "它的调用既不会被计量，也不受限制")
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
        inner = []
        turn = turns.current()
        purpose = self._purpose(turn, kwargs)
        try:
            async with await self._meter(turn, purpose, provider, args, kwargs) as call:
                asking = self._ask(call, "text_chat", original, provider, args, kwargs)
                response = await _run(call, asking, inner)
                await self._book(call, response, inner, kwargs)
                return response
        except Refused as refused:
            return await self._refuse(turn, purpose, refused, kwargs)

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
        purpose = self._purpose(turn, kwargs)
        try:
            async with await self._meter(turn, purpose, provider, args, kwargs) as call:
                responses = self._ask(call, "text_chat_stream", original, provider, args, kwargs)
                has_streamed = False
                async with aclosing(responses):
                    while (response := await _run(call, anext(responses, None), inner)) is not None:
                        if response.is_chunk:
                            has_streamed = True
                            call.saw(payloads.words(response))
                        else:
                            await self._book(call, response, inner, kwargs, has_streamed)
                        yield response
        except Refused as refused:
            yield await self._refuse(turn, purpose, refused, kwargs)

    def _has_closed(self) -> bool:
        """A call that was made earlier and begins only now belongs to the next guard, if there is one."""
        return not self._patches.is_live and self._weir.admission.closed

    def _purpose(self, turn: turns.Turn, kwargs: Mapping[str, Any]) -> Purpose:
        if run := kwargs.get("abort_signal"):
            is_tool_step = turn.purpose == Purpose.CHAT and run in self._runs_using_tools
            return Purpose.TOOL if is_tool_step else turn.purpose
        functions = (frame.f_code.co_qualname for frame, _ in traceback.walk_stack(sys._getframe()))
        return next((_PURPOSES[name] for name in functions if name in _PURPOSES), Purpose.PLUGIN)

    def _ask(
        self,
        call: MeteredCall,
        method: str,
        original: Hook,
        provider: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        if not call.fallback:
            return original(provider, *args, **kwargs)
        cheaper = self._host.fallback_provider()
        return getattr(cheaper, method)(*args, **payloads.fitted(kwargs, cheaper, provider))

    async def _meter(
        self, turn: turns.Turn, purpose: Purpose, provider: Any, args: object, kwargs: dict[str, Any]
    ) -> MeteredCall:
        """Also puts a trimmed copy of the conversation into `kwargs`."""
        await self._ready.wait()
        turn.is_metered = True
        contexts, rest, saved = kwargs.get("contexts"), (args, payloads.besides_contexts(kwargs)), 0
        prompt: object = (contexts, rest)
        size = 0
        window = turn.window if kwargs.get("abort_signal") else 0
        cap = window or self._weir.rules.context_cap(turn.caller)
        if contexts and cap and purpose not in _PREPARATIONS:
            kwargs["contexts"], saved, size = (fit_window if window else trim)(contexts, cap, size_of(rest))
            prompt = None
        if kwargs.get("abort_signal"):
            turn.left_out = saved
        cheaper = self._host.fallback_provider() if purpose == Purpose.CAPTION else None
        return self._weir.meter(
            turn.caller,
            kwargs.get("model") or provider.get_model(),
            prompt,
            max_output=payloads.output_cap(provider),
            purpose=purpose,
            size=size,
            trimmed=saved,
            fallback=cheaper is None or payloads.supports(cheaper, "image"),
        )

    async def _book(
        self,
        call: MeteredCall,
        response: Any,
        inner: list[Any],
        kwargs: Mapping[str, Any],
        has_streamed: bool = False,
    ) -> None:
        if usage := payloads.larger(payloads.usage(response), payloads.total(inner)):
            call.report(usage)
        elif response.role == "err" and not has_streamed:
            await call.release()
        else:
            response.usage = None  # AstrBot would take zeros to mean "measure all stored history"
            call.saw((response.tools_call_args, "" if has_streamed else payloads.words(response)))
        await call.settle()
        if response.tools_call_name and (run := kwargs.get("abort_signal")):
            self._runs_using_tools.add(run)

    async def _refuse(
        self, turn: turns.Turn, purpose: Purpose, refused: Refused, kwargs: Mapping[str, Any]
    ) -> Any:
        if purpose not in _PREPARATIONS:
            await self._chat.refuse_call(turn, refused)
        run = kwargs.get("abort_signal")
        if run is None:
            raise refused  # any text would pass for the caption, or for the summary that replaces history
        # An error would send the agent down AstrBot's list of other providers. An empty answer ends it
        # and stores nothing; the signal also keeps what its tools have done so far.
        if run in self._runs_using_tools:
            run.set()
        return LLMResponse("assistant", completion_text="")


async def _run(call: MeteredCall, asking: Awaitable[Any], inner: list[Any]) -> Any:
    token = _inside.set(inner)
    try:
        return await asking
    except Exception as error:
        call.report(payloads.larger(payloads.usage_behind(error), payloads.total(inner)))
        if type(error).__name__ == "EmptyModelOutputError":
            call.saw("")  # the vendor answered, so even with no report this is not free
        raise
    finally:
        _inside.reset(token)
