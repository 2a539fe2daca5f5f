"""Joins the chat to the model calls: tells the matcher what passes, and makes look-alikes take turns."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from ....caller import Caller
from ....guard.chat.message import Message
from ....llm.request import Request
from ....weir import Weir
from ..inference.heard import Heard
from ..inference.matcher import Finding, Matcher
from ..inference.memory import KEPT_MS
from ..inference.notices import Notices
from ..inference.replies import Replies
from ..inference.words import Prompt

_MOST_WAITING = 32
_SWEEP_SECONDS = 30


class Askers:
    def __init__(self, weir: Weir) -> None:
        self._weir = weir
        self._matcher = Matcher()
        self._replies = Replies()
        self.notices = Notices()
        self._waiting: list[asyncio.Event] = []
        self._sweep: asyncio.TimerHandle | None = None
        self._named_at: int | None = None
        self._unnamed_at: int | None = None

    @property
    def are_inferred(self) -> bool:
        """False while there is no proxy, or the bot names every caller. Nothing then waits its turn."""
        settings = self._weir.settings
        if not (settings.gateway.llm or settings.providers):
            return False
        named, unnamed = self._named_at, self._unnamed_at
        return named is None or (unnamed is not None and named - unnamed < KEPT_MS)

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()

    # The chat

    def read(
        self, message: Message, texts: Sequence[str], account: str, has_more: bool, brings: str | None
    ) -> Heard | None:
        """None: no call will need it."""
        if message.is_for_bot or self.are_inferred:
            return self._matcher.read(message, texts, account, has_more, brings)
        return None

    def pass_on(self, heard: Heard) -> bool:
        """Note that the bot gets this message now. False: it must `take_turn` first."""
        if heard.is_ask and self._wait(heard):
            return False
        self._passed_on(heard)
        return True

    async def take_turn(self, heard: Heard) -> None:
        await self.await_turn(heard)
        self._passed_on(heard)

    def replied(self, to: Caller, text: str, quoted: str) -> bool:
        """Note a message of the bot's. True: it only reports a refused call, or announces one."""
        if (chat := self._matcher.memory.chats.get(to.chat)) is None:
            return False
        now, progress = _now(), self._matcher.progress
        if self._replies.complains_of(chat, text, quoted, now):
            progress.outstanding.complained(chat, now)
            return True
        if self.notices.is_in_vain(chat, text, now):
            return True
        progress.replied(chat, quoted, now)
        self._wake()
        return False

    def knows(self, chat: Caller) -> bool:
        return chat.chat in self._matcher.memory.chats

    def latest(self, caller: Caller) -> Heard | None:
        return self._matcher.latest(caller, _now())

    # The calls

    def find(self, named: Caller, request: Request) -> tuple[Finding, Prompt | None]:
        """The message behind a call, given as much as the call has named."""
        now = _now()
        if named.user or named.in_group:
            self._named_at = now
        else:
            self._unnamed_at = now
        if named.user or not self._matcher.memory:
            return Finding(self.latest(named)), None
        prompt = Prompt(request)
        return self._matcher.find(prompt, now, named.account if named.in_group else ""), prompt

    def under_stops(self, finding: Finding, stopped: list[Heard]) -> tuple[Finding, list[Heard]]:
        return self._matcher.under_stops(finding, stopped)

    def called(self, heard: Heard, merged: Sequence[Heard], prompt: Prompt | None) -> None:
        self.notices.called(heard)
        self._matcher.called(heard, merged, prompt, _now())
        self._wake()

    def returned(self, heard: Heard) -> None:
        self._matcher.progress.returned(heard, _now())

    def refuse(self, heard: Heard) -> None:
        """Expect the bot to complain."""
        heard.refused_at, heard.chat.refused = _now(), heard

    # Taking turns

    def _wait(self, heard: Heard, waited: int = 0) -> int:
        can_wait = self.are_inferred and len(self._waiting) < _MOST_WAITING
        return self._matcher.wait(heard, _now(), waited) if can_wait else 0

    async def await_turn(self, heard: Heard) -> None:
        since = _now()
        while wait := self._wait(heard, _now() - since):
            self._waiting.append(woken := asyncio.Event())
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait / 1000):
                        await woken.wait()
            finally:
                self._waiting.remove(woken)

    def _wake(self) -> None:
        for woken in self._waiting:
            woken.set()

    def _passed_on(self, heard: Heard) -> None:
        self._matcher.passed_on(heard, _now())
        if self._sweep is None:
            self._expire()

    def _expire(self) -> None:
        """Text is forgotten on time, also when the chats fall silent."""
        self._matcher.expire(_now())
        loop = asyncio.get_running_loop()
        self._sweep = loop.call_later(_SWEEP_SECONDS, self._expire) if self._matcher.memory else None


def _now() -> int:
    return time.monotonic_ns() // 10**6
