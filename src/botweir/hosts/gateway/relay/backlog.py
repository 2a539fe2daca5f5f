"""The bot's messages that wait for their turn.

A bot gives up on a call that goes unanswered, and may then send it again. So the relay answers for a
message that is late, and from then on owes it: it leaves by whichever connection the account has.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from aiohttp import WSMsgType

from ....caller import Caller
from ....common.problems import log
from ....common.text import Text
from ....guard.chat.sending import Sending, Ticket
from .frames import own_echo, with_echo
from .send_queue import SendQueue

# Well within the time that bots give a call, which is 10 seconds or more.
_ANSWER_SECONDS = 5
_OFFLINE_SECONDS = 600
_MOST_BYTES = 128 << 20
_LANE = "sends"

_LOST = Text(
    "{count} waiting messages were not sent, since their QQ account is no longer connected.",
    "QQ 账号已断开，{count} 条排队中的消息未能发出。",
)


@dataclass(slots=True)
class Outgoing:
    frame: bytes
    kind: WSMsgType
    via: SendQueue
    # Tells the bot that the message was sent. None: it has been told.
    answer: Callable[[], None] | None


class Backlog:
    def __init__(self, sending: Sending, account: str, send_queues: list[SendQueue]) -> None:
        self._sending = sending
        self._account = account
        self._send_queues = send_queues
        self._waiting: dict[Ticket, Outgoing] = {}
        self._bytes = 0
        self._moved = asyncio.Event()
        self._giving_up: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    async def send(self, message: Outgoing, to: Caller) -> bool:
        """Send it now, or keep it for its turn. False: it is dropped."""
        turn = self._sending.book(self._account, to)
        if turn is None:
            return False
        if turn.done() and not (self._waiting or _LANE in message.via.lanes):
            await message.via.socket.send_frame(message.frame, message.kind)
            return True
        self._waiting[turn] = message
        self._bytes += len(message.frame)
        timer = asyncio.get_running_loop().call_later(_ANSWER_SECONDS, _answer, message)
        turn.add_done_callback(partial(self._leave, timer, len(message.frame)))
        await self._until(lambda: self._bytes <= _MOST_BYTES)  # the reader stops, which is back-pressure
        return True

    async def flush(self) -> None:
        await self._until(lambda: not self._waiting)

    def connections_changed(self) -> None:
        for message in self._waiting.values():
            if message.via not in self._send_queues:
                _answer(message)
        if self._giving_up:
            self._giving_up.cancel()
        if self._waiting and not self._send_queues:
            self._sending.offline.add(self._account)
            self._giving_up = asyncio.get_running_loop().call_later(_OFFLINE_SECONDS, self.give_up)
        else:
            self._sending.offline.discard(self._account)

    def give_up(self) -> None:
        if count := sum(turn.cancel() for turn in self._waiting):
            log.warning("%s", _LOST.format(count=count))
        self._sending.offline.discard(self._account)

    def _leave(self, timer: asyncio.TimerHandle, size: int, turn: Ticket) -> None:
        timer.cancel()
        message = self._waiting.pop(turn)
        self._bytes -= size
        self._moved.set()
        if not turn.cancelled():
            known = self._send_queues
            via = message.via if message.via in known or not known else known[-1]
            via.queue(_LANE, size, partial(via.socket.send_frame, message.frame, message.kind))

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._moved.clear()
            await self._moved.wait()


def _answer(message: Outgoing) -> None:
    if message.answer:
        message.answer()
        # QQ's own answer is then ours, and the bot sees only one.
        message.frame, message.answer = with_echo(message.frame, own_echo()), None
