"""The pace of outgoing messages: each account keeps to its rate, and replies go before broadcasts."""

import asyncio
import time
from datetime import timedelta

from ...caller import UNATTRIBUTED, Caller
from ...common.recent import Recent
from ...common.text import Text
from ...rate.limiter import SECOND, Limiter
from ...rate.line import Line
from ...rate.loops import Loops
from ..core import Core

Ticket = asyncio.Future[None]

# For each account. Replies have as much room again, so that no broadcast shuts them out.
MOST_WAITING = 10_000
DROPPED = Text(
    "botweir dropped this message: too many are waiting for send_limit.",
    "botweir 已丢弃这条消息：等待 send_limit 的消息过多。",
)

# A message is taken for a reply if its chat addressed the bot lately or, less surely, has just spoken.
_ADDRESSED, _SPOKEN, _UNASKED = _RANKS = range(3)
_REPLY_SECONDS = {_ADDRESSED: 120, _SPOKEN: 10}
_CHATS = 5000
# A waiting line notices new settings, or an account that is back, within this time.
_LOOK_SECONDS = 0.5


class Sending:
    def __init__(self, core: Core, loops: Loops) -> None:
        self._core = core
        self._loops = loops
        self._heard = {rank: Recent[str, float](_CHATS) for rank in _REPLY_SECONDS}
        self._lines: dict[str, Line[Ticket]] = {}
        self._servers: dict[str, asyncio.Task[None]] = {}
        self.offline: set[str] = set()  # accounts whose waiting messages stay where they are
        self._accounts, self._chats = self._limiter(), self._limiter()

    def configure(self) -> None:
        """Saving unrelated settings must not refill anyone's bucket."""
        if self._accounts.bucket != self._limiter().bucket:
            self._accounts, self._chats = self._limiter(), self._limiter()

    def heard(self, caller: Caller, *, addressed: bool) -> None:
        """An event was let in, so what goes to its chat next may be a reply."""
        self._heard[_ADDRESSED if addressed else _SPOKEN].put(caller.chat, time.monotonic())

    async def admit(self, bot_id: str, to: Caller) -> bool:
        """Wait until this account may send a message. False: drop it."""
        turn = self.book(bot_id, to)
        if turn is not None:
            await turn
        return turn is not None

    def book(self, bot_id: str, to: Caller) -> Ticket | None:
        """A message's turn, which is done when it may leave. Cancel it to withdraw. None: drop it."""
        rule, rank = self._core.settings.send_limit, self._rank(to.chat)
        if self._is_on and not self._has_room(bot_id, to, rank):
            self._core.activity.add(
                "send", "send_limit", to.account, to.user, observed=rule.observe, named=to
            )
            if not rule.observe:
                return None
        turn = Ticket()
        if bot_id not in self._lines:
            if not self._take(bot_id):
                self._let_go(to.chat, turn)
                return turn
            self._lines[bot_id] = Line(len(_RANKS))
            self._servers[bot_id] = asyncio.create_task(self._serve(bot_id))
        self._lines[bot_id].add(to.chat, rank, turn)
        return turn

    @property
    def _is_on(self) -> bool:
        return self._core.settings.enabled and self._core.settings.send_limit.enabled

    def _rank(self, chat: str) -> int:
        for rank, seconds in _REPLY_SECONDS.items():
            if (at := self._heard[rank].get(chat)) is not None and time.monotonic() - at < seconds:
                return rank
        return _UNASKED

    def _has_room(self, bot_id: str, to: Caller, rank: int) -> bool:
        if len(self._lines.get(bot_id, ())) >= MOST_WAITING * (1 if rank == _UNASKED else 2):
            return False
        # The wait that this chat's own messages cause. Time spent behind other chats drops nothing.
        longest = self._core.settings.send_limit.max_wait_seconds
        return to.chat == UNATTRIBUTED or self._chats.reserve((bot_id, to.chat), longest) is not None

    def _take(self, bot_id: str) -> float:
        """Take a token and return 0, or return the seconds until it is worth trying again."""
        if bot_id in self.offline:
            return _LOOK_SECONDS
        if not self._is_on or self._core.settings.send_limit.observe:
            return 0
        return min((self._accounts.decide(bot_id)[1] or 0) / SECOND, _LOOK_SECONDS)

    async def _serve(self, bot_id: str) -> None:
        line = self._lines[bot_id]
        while line:
            wait = self._take(bot_id)
            while line and not wait:
                chat, turn = line.pop()
                if not turn.cancelled():
                    self._let_go(chat, turn)
                    break
            # Also when it is 0: the message must leave before a newcomer finds the line gone.
            await asyncio.sleep(wait)
        del self._lines[bot_id], self._servers[bot_id]

    def _let_go(self, chat: str, turn: Ticket) -> None:
        self._loops.sent(chat, time.monotonic_ns() // 10**6)
        turn.set_result(None)

    def _limiter(self) -> Limiter:
        rule = self._core.settings.send_limit
        tokens, seconds = round(rule.rate, 6).as_integer_ratio()
        return Limiter(rule.capacity, tokens, timedelta(seconds=seconds))
