"""The wrapper around providers that do not chat: embeddings, speech, transcription and rerank.

Where the client hooks see its request, that is what is booked. Any other provider is booked by the call.
"""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...budget.meters import Purpose
from ...budget.refusal import Refused
from ...common.text import Text
from ...llm.request import Request
from ...llm.usage import Usage
from ...weir import Weir
from . import payloads, turns
from .charges import Charges
from .patches import Hook, Patches

_METHODS = {
    "embedding_provider_insts": {"get_embedding": Purpose.EMBEDDING, "get_embeddings": Purpose.EMBEDDING},
    "tts_provider_insts": {"get_audio": Purpose.SPEECH},
    "stt_provider_insts": {"get_text": Purpose.TRANSCRIPTION},
    "rerank_provider_insts": {"rerank": Purpose.RERANK},
}
_MODELS = ("embedding_model", "rerank_model", "model", "type", "id")
_NOT_METERED = Text(
    "embeddings, speech or rerank may be neither metered nor limited",
    "向量、语音或重排序调用可能不会被计量和限制",
)


class Media:
    def __init__(self, weir: Weir, context: Any, charges: Charges, patches: Patches, ready: asyncio.Event):
        self._weir = weir
        self._context = context
        self._charges = charges
        self._patches = patches
        self._ready = ready
        self._wrapped: set[type] = set()

    def sweep(self) -> None:
        with self._patches.attempt("ProviderManager", _NOT_METERED):
            for kind, methods in self._new_kinds():
                self._wrapped.add(kind)
                for name, purpose in methods.items():
                    self._patches.wrap(kind, name, partial(self._call, purpose), _NOT_METERED)

    def _new_kinds(self) -> Iterator[tuple[type, dict[str, Purpose]]]:
        for listed, methods in _METHODS.items():
            for kind in set(map(type, getattr(self._context.provider_manager, listed))) - self._wrapped:
                yield kind, methods

    async def _call(self, purpose: Purpose, original: Hook, provider: Any, *args: Any, **kwargs: Any) -> Any:
        if turns.inside.get() is not None or not self._patches.is_live:
            return await original(provider, *args, **kwargs)
        request = _request(purpose, provider, [*args, *kwargs.values()])
        payer = self._charges.of_call(request)
        await self._ready.wait()
        await payer.need_admission()
        call = self._weir.meter_request(payer.caller, request, False)

        async def answer() -> Any:
            turns.inside.set([])  # one of a provider's methods may call another
            async with call:
                result = await original(provider, *args, **kwargs)
                call.saw("")
                call.report(request.units)
                return result

        try:
            return await call.outlast(answer())
        except Refused as refused:
            payer.is_told &= refused.is_news(purpose)
            await payer.refused(refused)
            raise


def _request(purpose: Purpose, provider: Any, arguments: list[Any]) -> Request:
    config = provider.provider_config
    model = provider.get_model() or next(filter(None, map(config.get, _MODELS)), type(provider).__name__)
    request = Request(str(model), max_output=0, purpose=purpose, seller=payloads.seller(provider))
    if purpose == Purpose.SPEECH:
        return request._replace(units=Usage(characters=len(str(arguments[0]))))
    if purpose == Purpose.TRANSCRIPTION:
        return request  # its argument is only a path
    return request._replace(rest=arguments, units=Usage(searches=int(purpose == Purpose.RERANK)))
