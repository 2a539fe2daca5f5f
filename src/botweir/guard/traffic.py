"""The limits on events and HTTP requests, and the wake rules."""

import asyncio
import time
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from functools import partial

from ..caller import Caller
from ..rate import http
from ..rate.limiter import Limiter
from ..rate.loops import Loops
from .cooldowns import take_all
from .core import Core
from .sending import Sending


class Traffic:
    def __init__(self, core: Core, loops: Loops, sending: Sending) -> None:
        self._core = core
        self._loops = loops
        self._sending = sending
        self._limiters: dict[str, Limiter] = {}
        self.configure()

    def configure(self) -> None:
        settings = self._core.settings
        self._events = self._limiter("event", settings.event_limit.capacity, settings.event_limit.rate, 1)
        rule = settings.http_limit
        self._requests = self._limiter("http", rule.capacity, Decimal(rule.refill), http.REFILL_PERIOD)
        self.proxies = http.TrustedProxies(rule.trusted_proxies)

    def event_delay(
        self, caller: Caller, *, length: int | None = None, addressed: bool = False
    ) -> float | None:
        """Seconds to hold an event back, or None to drop it. Never ask about heartbeats or API answers.

        For a message, give the `length` of its text and whether it `addressed` the bot.
        """
        core, settings = self._core, self._core.settings
        if not settings.enabled or core.rules.is_admin(caller):
            return 0.0
        breaker = settings.loop_breaker
        if length is not None and breaker.enabled:
            pause = self._loops.pause(breaker, caller.chat, caller.user, length, addressed, _monotonic_ms())
            if pause:
                until = core.clock.now() + pause
                core.activity.add(
                    "loop", "loop_breaker", caller.account, caller.user, until=until, observed=breaker.observe
                )
                if not breaker.observe:
                    return None
        rule = settings.event_limit
        key = caller.key(rule.scope)
        # `allow` settles the usual case for a third of the cost of `reserve`.
        if not rule.enabled or self._events.allow(key):
            return 0.0
        delay = self._events.reserve(key, rule.timeout_ms / 1000 if rule.await_task else 0)
        if delay is None:
            # A chat's flood is one line, however many people take part.
            user = "" if caller.in_group and rule.scope != "user" else caller.user
            core.activity.add("event", "event_limit", caller.account, user, observed=rule.observe)
        return 0.0 if rule.observe else delay

    async def admit_event(
        self, caller: Caller, *, length: int | None = None, addressed: bool = False
    ) -> bool:
        return await _wait(self.event_delay(caller, length=length, addressed=addressed))

    async def admit_wake_word(self, caller: Caller) -> bool:
        """Whether a message may reach the LLM by a wake word alone: no mention, no quote, no command."""
        core = self._core
        if not core.settings.enabled or not caller.in_group:
            return True
        row = core.rules.group(caller.account)
        if row and row.only_at_bot_llm:
            core.activity.add("wake", "only_at_bot_llm", caller.account, caller.user)
            return False
        if not core.settings.over_limit_policy.block_wake_words_after_limit:
            return True
        ladder = [
            budget for budget in core.rules.budgets(caller, core.clock.now()) if budget.scope == "group"
        ]
        for reading in await core.read(ladder):
            budget = reading.budget
            if budget.mode == "enforced" and not budget.meter.models and reading.state != "normal":
                rule = "block_wake_words_after_limit"
                core.activity.add("wake", rule, caller.account, caller.user, until=budget.meter.end)
                return False
        return True

    async def admit_send(self, bot_id: str, to: Caller) -> bool:
        return await self._sending.admit(bot_id, to)

    async def admit_http(self, peer: str, forwarded_for: Sequence[str] = ()) -> tuple[bool, http.Headers]:
        """Whether to serve a request, and the headers for the answer."""
        core, rule = self._core, self._core.settings.http_limit
        if not (core.settings.enabled and rule.enabled):
            return True, ()
        client, bucket = self.proxies.client_key(peer, forwarded_for), self._requests.bucket
        wait: int | None
        if core.store.shared:
            key = f"http/{rule.capacity},{rule.refill}/{client}"
            [(remaining, wait)] = await core.store.update([key], partial(take_all, [(bucket, True)]))
        else:
            remaining, wait = self._requests.decide(client)
        if wait:
            until = core.clock.now() + wait // 10**6
            core.activity.add("http", "http_limit", user=client, until=until, observed=rule.observe)
        return (True, ()) if rule.observe else (not wait, http.limit_headers(bucket, remaining, wait))

    def _limiter(self, name: str, capacity: int, rate: Decimal, seconds: int) -> Limiter:
        """Saving unrelated settings must not refill anyone's bucket."""
        tokens, periods = round(rate, 6).as_integer_ratio()
        wanted = Limiter(capacity, tokens, timedelta(seconds=periods * seconds))
        if name not in self._limiters or self._limiters[name].bucket != wanted.bucket:
            self._limiters[name] = wanted
        return self._limiters[name]


def _monotonic_ms() -> int:
    return time.monotonic_ns() // 10**6


async def _wait(delay: float | None) -> bool:
    if delay:
        await asyncio.sleep(delay)
    return delay is not None
