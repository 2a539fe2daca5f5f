"""Command limits: by settings, by `@rate_limit` and by dependency."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from nonebot.adapters import Bot, Event
from nonebot.exception import FinishedException
from nonebot.matcher import Matcher, current_bot, current_event, current_handler, current_matcher
from nonebot.params import Depends

from ...caller import RateScope
from ...guard.chat.messages import Verdict
from ...rate.bucket import Bucket
from ...rate.commands import CommandLimit
from ...rate.decorator import F, checked_scope
from ...rate.decorator import rate_limit as plain_rate_limit
from ...rate.limiter import Limiter
from ...weir import Weir
from .commands import Trigger, every_matcher, trigger_of
from .jobs import running_matcher
from .messages import current_message, message_of
from .sending import say

# Keys of a matcher's state, which NoneBot hands on to the later turns of a dialogue.
_NAMES = "_botweir_names"
_PAID = "_botweir_paid"


def rate_limit(
    capacity: int, refill_tokens: int, refill_period: float | timedelta, scope: RateScope = "global"
) -> Callable[[F], F]:
    """Allow `capacity` uses at once, and `refill_tokens` more every `refill_period` seconds."""
    limited = plain_rate_limit(capacity, refill_tokens, refill_period, scope)

    def decorate(command: F) -> F:
        if any(handler.call is command for matcher in every_matcher() for handler in matcher.handlers):
            raise TypeError("put @rate_limit below @matcher.handle(); above it, it would limit nothing")
        return limited(command)

    return decorate


class Limits:
    def __init__(self, weir: Weir) -> None:
        self._weir = weir

    def review_rows(self) -> None:
        # A dialogue's matchers come and go, so their number says nothing about the commands.
        self._weir.messages.review_commands(
            0, lambda: (name for matcher in every_matcher() for name in trigger_of(matcher).spellings)
        )

    async def admit(self, bot: Bot, event: Event, matcher: Matcher, trigger: Trigger) -> bool:
        """Charge the `commands` rows."""
        matcher.state[_NAMES] = trigger.names
        verdict = await self._weir.messages.admit_command(message_of(bot, event, matcher), trigger.spellings)
        await say(bot, event, verdict.reply)
        return verdict.passes

    def cooldown(
        self, capacity: int, refill_tokens: int, refill_period: float | timedelta, scope: RateScope = "global"
    ) -> Any:
        """`@rate_limit` as a dependency: `@matcher.handle(parameterless=[cooldown(3, 1, 30, "user")])`."""
        bucket = Limiter(capacity, refill_tokens, refill_period, refill="interval").bucket
        scope = checked_scope(scope)

        async def check() -> None:
            await self._charge_handler(current_matcher.get(), bucket, scope)

        return Depends(check, use_cache=False)

    async def may_run(
        self, name: str, bucket: Bucket, scope: RateScope, arguments: Sequence[object]
    ) -> bool | None:
        """The check behind `@rate_limit`."""
        matcher, handler = running_matcher(), current_handler.get(None)
        if matcher is None:
            return None
        if handler and name == _name_of(handler.call):
            await self._charge_handler(matcher, bucket, scope)
        else:  # a function that handlers call has one bucket, whichever command calls it
            limit = CommandLimit(name.rpartition(":")[2], bucket, scope, place=name)
            await _obey(matcher, await self._weir.messages.admit_use(current_message(), limit))
        return True

    async def _charge_handler(self, matcher: Matcher, bucket: Bucket, scope: RateScope) -> None:
        names = matcher.state.get(_NAMES) or trigger_of(type(matcher)).names
        # Handlers are often all called `_`, so a matcher with no name goes by its line.
        place = f"{matcher.module_name}:{'|'.join(names) or getattr(matcher._source, 'lineno', '')}"
        paid, mark = matcher.state.setdefault(_PAID, []), (bucket, scope)
        if mark not in paid:  # `reject` runs a handler again
            limit = CommandLimit(_shown(matcher, names), bucket, scope, place=place)
            await _obey(matcher, await self._weir.messages.admit_command(current_message(), (), [limit]))
            paid.append(mark)


async def _obey(matcher: Matcher, verdict: Verdict) -> None:
    if not verdict.passes:
        await say(current_bot.get(), current_event.get(), verdict.reply)
        matcher.stop_propagation()  # type: ignore[no-untyped-call]
        raise FinishedException


def _name_of(call: object) -> str:
    return f"{call.__module__}:{getattr(call, '__qualname__', '')}"


def _shown(matcher: Matcher, names: Sequence[str]) -> str:
    """NoneBot forgets which name is the command and which are aliases, so prefer the one typed."""
    typed = " ".join(matcher.state.get("_prefix", {}).get("command") or ())
    return typed if typed in names else next(iter(names), matcher.plugin_name or "bot")
