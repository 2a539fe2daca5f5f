"""One QQ account, and the calls that botweir itself makes through it."""

import asyncio
from collections.abc import Mapping

import msgspec
from aiohttp import WSMsgType

from ....caller import Caller
from ....common.problems import log
from ....common.recent import Recent
from ....common.text import Text
from ....weir import Weir
from ...onebot import identity, plain
from .backlog import Backlog
from .frames import Report, Sender, Subject, is_own_echo, own_echo, read_data, wire_id
from .send_queue import SendQueue

_ANSWER_SECONDS = 10
_LOOKUP_SECONDS = 2
_OWN_MESSAGES = 20_000
# A send's answer holds little more than the new message's id.
_SHORT_ANSWER = 512
_TAKEN = (0, 1)  # the retcodes for "done" and "will be done"

_REFUSED = Text(
    "QQ refused a late message (retcode {retcode}).", "QQ 拒绝了一条延迟发出的消息（retcode {retcode}）。"
)


class BotAccount:
    """It outlasts its connections. `key` is its QQ number or, where that comes later, its address."""

    def __init__(self, weir: Weir, key: str) -> None:
        self.key = key
        self.self_id = ""
        self.send_queues: list[SendQueue] = []  # the accepted connections that take calls, oldest first
        self.backlog = Backlog(weir.sending, key, self.send_queues)
        self._sending = weir.sending
        self._own: Recent[str, bool] = Recent(_OWN_MESSAGES)
        self._awaited: dict[bytes, tuple[SendQueue, asyncio.Future[Report | None]]] = {}

    async def say(self, to: Caller, text: str) -> bool:
        """Send plain text, paced like the bot's own messages. Returns whether QQ took it."""
        message = plain(text)
        if to.in_group:
            action, params = "send_group_msg", {"group_id": wire_id(to.account), "message": message}
        else:
            action, params = "send_private_msg", {"user_id": wire_id(to.user), "message": message}
        if not (self.send_queues and await self._sending.admit(self.key, to)):
            return False
        answer = await self._call(action, params, _ANSWER_SECONDS)
        return answer is not None and answer.retcode in _TAKEN

    async def groups(self) -> list[Subject]:
        data = await self._look_up("get_group_list")
        return [group for group in data if isinstance(group, Subject)] if isinstance(data, list) else []

    def note_sent(self, message_id: object) -> None:
        self._own.put(identity(message_id), True)

    def sent(self, message_id: str) -> bool:
        """Whether the relay saw this account send that message."""
        return bool(self._own.get(message_id))

    async def wrote(self, message_id: str) -> bool:
        """Like `sent`, but asks QQ about a message from before the relay started."""
        known = self._own.get(message_id)
        if known is None:
            data = await self.message(message_id)
            author = data and data.sender
            known = isinstance(author, Sender) and identity(author.user_id) == self.self_id
            if data is not None:  # a failed look-up says nothing
                self._own.put(message_id, known)
        return known

    async def message(self, message_id: str) -> Subject | None:
        data = await self._look_up("get_msg", message_id=wire_id(message_id))
        return data if isinstance(data, Subject) else None

    def take(self, answer: Report) -> bool:
        """Look at an answer. True: the call was ours, so the bot must not see it."""
        if len(answer.data) < _SHORT_ANSWER and b'"message_id"' in bytes(answer.data):
            data = read_data(answer.data)
            if isinstance(data, Subject) and data.sender is None:
                self.note_sent(data.message_id)
        echo = bytes(answer.echo)
        if not is_own_echo(echo):
            return False
        if (awaited := self._awaited.get(echo)) and not awaited[1].done():
            awaited[1].set_result(answer)
        elif answer.retcode not in _TAKEN:
            log.warning("%s", _REFUSED.format(retcode=identity(answer.retcode)))
        return True

    def join(self, send_queue: SendQueue) -> None:
        self.send_queues.append(send_queue)
        self.backlog.connections_changed()

    def lose(self, send_queue: SendQueue) -> None:
        """Make no more calls on this connection, and expect no more answers from it."""
        if send_queue in self.send_queues:
            self.send_queues.remove(send_queue)
            self.backlog.connections_changed()
        for used, future in self._awaited.values():
            if used is send_queue and not future.done():
                future.set_result(None)

    async def _look_up(self, action: str, **params: object) -> object:
        answer = await self._call(action, params, _LOOKUP_SECONDS)
        return None if answer is None else read_data(answer.data)

    async def _call(self, action: str, params: Mapping[str, object], seconds: float) -> Report | None:
        """None: QQ is not connected, or gave no answer in time."""
        if not self.send_queues:
            return None
        send_queue, echo = self.send_queues[-1], own_echo()
        frame = msgspec.json.encode({"action": action, "params": params, "echo": echo})
        key, answer = msgspec.json.encode(echo), asyncio.Future[Report | None]()
        self._awaited[key] = send_queue, answer
        try:
            async with asyncio.timeout(seconds):
                await send_queue.socket.send_frame(frame, WSMsgType.TEXT)
                return await answer
        except (TimeoutError, ConnectionError):
            return None
        finally:
            del self._awaited[key]
