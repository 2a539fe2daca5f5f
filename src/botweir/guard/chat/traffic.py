"""The limits on events and on HTTP requests."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from ...caller import Caller
from ...rate import http
from ...rate.floods import Floods
from ...rate.limiter import Limiter
from ..core import Core
from .cooldowns import take_all
from .sending import Sending


class Traffic:
    def __init__(self, core: Core, sending: Sending) -> None:
        self._core = core
        self._sending = sending
        self._floods, self._requests = self._wanted()
        self.configure()

    def configure(self) -> None:
        floods, requests = self._wanted()
        # Saving unrelated settings must not refill anyone's bucket.
        if floods.shape != self._floods.shape:
            self._floods = floods
        if requests.bucket != self._requests.bucket:
            self._requests = requests
        self.proxies = http.TrustedProxies(self._core.settings.http_limit.trusted_proxies)

    def _wanted(self) -> tuple[Floods, Limiter]:
        events, requests = self._core.settings.event_limit, self._core.settings.http_limit
        return (
            Floods(events.capacity, events.rate),
            Limiter(requests.capacity, requests.refill, http.REFILL_PERIOD),
        )

    def event_delay(self, caller: Caller, sent_at: int = 0) -> float | None:
        """The flood limit: seconds to hold an event back, or None to drop it."""
        core, rule = self._core, self._core.settings.event_limit
        if not (rule.enabled and core.settings.enabled) or core.rules.is_admin(caller):
            return 0.0
        is_shared = rule.scope == "global" or (rule.scope == "channel" and caller.in_group)
        wait, is_flooder = self._floods.take(
            caller.key(rule.scope),
            caller.user if is_shared else "",
            sent_at,
            time.monotonic_ns(),
            rule.timeout_ms * 10**6 if rule.await_task else 0,
        )
        if wait is not None:
            return 0.0 if rule.observe else wait / 1e9
        # A flood that is nobody's in particular is one line, however many people take part.
        user = caller.user if is_flooder or not (is_shared and caller.in_group) else ""
        core.activity.add("event", "event_limit", caller.account, user, observed=rule.observe, named=caller)
        return 0.0 if rule.observe else None

    async def admit_event(self, caller: Caller) -> bool:
        if delay := self.event_delay(caller):
            await asyncio.sleep(delay)
        if delay is not None:
            self._sending.heard(caller, addressed=True)
        return delay is not None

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
