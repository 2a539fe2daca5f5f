"""Gets what is in the outbox to each admin: who is told, how often it is tried, and when it is given up."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from ...caller import Caller
from ...common.problems import log
from ...common.text import Text
from ...host import Tell
from ..chat.sending import Sending
from ..core import Core
from . import wording
from .outbox import Outbox

_LINES_A_MESSAGE = 20
# Few tries: a send that timed out may have arrived, and QQ dislikes messages to strangers.
_RETRY_MS = (15_000, 120_000)
_TRY_SECONDS = 60
# Accounts connect a while after the start, and drop out now and then.
_OFFLINE_MS = 300_000
_PROBLEM = "alerts/"

_REFUSED = Text(
    "An alert could not be sent to admin {admin}. Is that person a friend of the bot's account?",
    "无法向管理员 {admin} 发送提醒。请确认对方是机器人账号的好友。",
)
_NO_ACCOUNT = Text(
    "No connected account can send alerts to admin {admin}. Outside QQ, an admin must first message the bot.",
    "没有已连接的账号能向管理员 {admin} 发送提醒。在 QQ 以外的平台，管理员需要先私聊机器人一次。",
)


@dataclass(slots=True)
class _Attempt:
    since: int
    failures: int = 0
    retry_at: int = 0


class Delivery:
    def __init__(self, core: Core, outbox: Outbox, sending: Sending) -> None:
        self._core = core
        self._outbox = outbox
        self._sending = sending
        self._attempts: dict[str, _Attempt] = {}

    async def run(self) -> None:
        """One round. An admin who cannot be reached holds up nobody else."""
        core = self._core
        problems = [key for key in core.problems.current if key.startswith(_PROBLEM)]
        if not (self._outbox.texts or problems):
            return
        admins = list(dict.fromkeys((*core.host.admins(), *core.settings.admins)))
        for key in problems:
            if key.removeprefix(_PROBLEM) not in admins:
                core.problems.clear(key)
        await asyncio.gather(*map(self._serve, admins))
        self._outbox.prune(admins)

    async def _serve(self, admin: str) -> None:
        core, outbox, now = self._core, self._outbox, self._core.clock.wall()
        batch = outbox.unread(admin)[:_LINES_A_MESSAGE]
        if not batch:
            return
        attempt = self._attempts.setdefault(admin, _Attempt(now))
        if now < attempt.retry_at:
            return
        if not (ways := core.host.ways_to(admin)):
            if now - attempt.since >= _OFFLINE_MS:
                core.problems.report(_PROBLEM + admin, _NO_ACCOUNT.format(admin=admin))
                outbox.mark(admin, outbox.read_by_anyone())  # the rest waits until the bot is back
            return
        if await self._tell(admin, ways, wording.lines(batch)):
            core.problems.clear(_PROBLEM + admin)
        else:
            core.problems.report(_PROBLEM + admin, _REFUSED.format(admin=admin))
            if attempt.failures < len(_RETRY_MS):
                attempt.retry_at = core.clock.wall() + _RETRY_MS[attempt.failures]
                attempt.failures += 1
                return
        del self._attempts[admin]
        outbox.mark(admin, batch)

    async def _tell(self, admin: str, ways: Sequence[Tell], text: Text) -> bool:
        """By the first account that can."""
        self._sending.heard(Caller(None, admin), addressed=True)  # so that it overtakes a broadcast
        for tell in ways:
            try:
                async with asyncio.timeout(_TRY_SECONDS):
                    if await tell(f"[botweir] {text.pick(self._core.settings.language)}"):
                        return True
            except Exception as error:  # each platform has its own errors; the next may get through
                log.debug("botweir could not reach the admin %s: %r", admin, error)
        return False
