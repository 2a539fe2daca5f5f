"""From what a request asks to its hold: the context cap, the most that it can cost, and where it may go."""

from collections import OrderedDict

from ....budget.refusal import BUSY
from ....caller import Caller
from ....guard.metering import MeteredCall
from ....llm.size import measure
from ....weir import Weir
from .asks import Ask
from .errors import busy
from .upstreams import Upstream, Upstreams

_REMEMBERED_RESPONSES = 10_000


class Holds:
    def __init__(self, weir: Weir, upstreams: Upstreams) -> None:
        self._weir = weir
        self._upstreams = upstreams
        self._sizes: OrderedDict[str, int] = OrderedDict()

    async def take(self, caller: Caller, ask: Ask) -> tuple[MeteredCall, Upstream | None]:
        """Wait for the budgets, or raise Refused. The caller must end the call, which may outlive it.

        The upstream is the fallback provider's, if the call has moved there.
        """
        weir, body, key = self._weir, ask.body, ask.history_key
        trimmed = weir.trim(caller, ask.history, {**body, key: None}) if key else None
        if key and trimmed and trimmed.saved:
            body[key] = trimmed.messages
        stored = ask.stored_history
        known = self._sizes.get(stored, 0)
        unseen = ask.fetches_input or bool(stored and not known)
        call = await weir.meter(
            caller,
            ask.model,
            purpose=ask.purpose,
            size=measure(body, known=known, unseen=unseen, max_output=ask.max_output, choices=ask.choices),
            trimmed=trimmed.saved if trimmed else 0,
            fallback=self._can_move(ask),
        ).__aenter__()
        if not call.fallback:
            return call, None
        provider = self._fallback()
        if provider is None or provider.model != call.model:  # the settings changed just now
            await call.release()
            raise busy(BUSY)
        return call, provider

    def remember(self, response_id: str, tokens: int) -> None:
        """A later request may go on from this response, and then pays for all of it as input."""
        self._sizes[response_id] = tokens
        if len(self._sizes) > _REMEMBERED_RESPONSES:
            self._sizes.popitem(last=False)

    def _can_move(self, ask: Ask) -> bool:
        if ask.history_key is None:
            return False
        # Another vendor has no stored turns, and the bot could not ask it for a background result.
        provider = (ask.stored_history or ask.body.get("background")) and self._fallback()
        return not provider or provider.is_home

    def _fallback(self) -> Upstream | None:
        return self._upstreams.provider(self._weir.settings.over_limit_policy.fallback_provider_id)
