"""The pace of outgoing messages."""

import asyncio
import time
from collections import defaultdict
from datetime import timedelta

from ..caller import Caller
from ..rate.limiter import Limiter
from ..rate.loops import Loops
from .core import Core


class Sending:
    def __init__(self, core: Core, loops: Loops) -> None:
        self._core = core
        self._loops = loops
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sends = self._wanted()

    def configure(self) -> None:
        if self._sends.bucket != (wanted := self._wanted()).bucket:
            self._sends = wanted

    def _wanted(self) -> Limiter:
        rule = self._core.settings.send_limit
        tokens, seconds = round(rule.rate, 6).as_integer_ratio()
        return Limiter(rule.capacity, tokens, timedelta(seconds=seconds))

    def delay(self, bot_id: str, to: Caller) -> float | None:
        """Seconds until this account may send a message, or None to drop it. Ask for every message."""
        core, rule = self._core, self._core.settings.send_limit
        delay: float | None = 0.0
        if core.settings.enabled and rule.enabled:
            delay = self._sends.reserve(bot_id, rule.max_wait_seconds)
            if delay is None:
                core.activity.add("send", "send_limit", to.account, to.user, observed=rule.observe)
            if rule.observe:
                delay = 0.0
        if delay is not None:
            self._loops.sent(to.chat, time.monotonic_ns() // 10**6 + int(delay * 1000))
        return delay

    async def admit(self, bot_id: str, to: Caller) -> bool:
        delay = self.delay(bot_id, to)
        if delay is None:
            return False
        due = time.monotonic() + delay
        # After a stall, a message that needs no wait must not overtake those still asleep.
        async with self._turns[bot_id]:
            if delay:
                await asyncio.sleep(due - time.monotonic())
        return True
