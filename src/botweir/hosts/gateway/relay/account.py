"""One QQ account, and the calls that botweir itself makes through it."""

import asyncio
import itertools
import os
from collections.abc import Mapping
from functools import partial
from typing import Literal

import msgspec
from aiohttp import WSMsgType

from ....caller import Caller
from ....common.recent import Recent
from ....weir import Weir
from ...onebot import identity
from .frames import Report, Sender, Subject, read_data, wire_id
from .send_queue import Job, SendQueue

_ECHO = f"botweir-{os.urandom(8).hex()}-"
_ECHO_JSON = f'"{_ECHO}'.encode()
_SENDS = "sends"
_ANSWER_SECONDS = 10
_LOOKUP_SECONDS = 2
_OWN_MESSAGES = 20_000
# A send's answer holds little more than the new message's id.
_SHORT_ANSWER = 512

# "later": it did not leave, or its connection was lost. "failed": QQ gave no answer in time.
Outcome = Report | Literal["later", "failed"]


class Account:
    """It outlasts its connections. `key` is its QQ number or, where that comes later, its address."""

    def __init__(self, weir: Weir, key: str) -> None:
        self.key = key
        self.self_id = ""
        self.send_queues: list[SendQueue] = []  # the accepted connections that take calls, oldest first
        self._weir = weir
        self._own: Recent[str, bool] = Recent(_OWN_MESSAGES)
        self._awaited: dict[bytes, tuple[SendQueue, asyncio.Future[Outcome]]] = {}
        self._serials = itertools.count()

    async def pace(self, send_queue: SendQueue, to: Caller, size: int, send: Job) -> bool:
        """Run `send` now, or queue it behind earlier messages. False: it would wait too long."""
        delay = self._weir.sending.delay(self.key, to)
        if delay is None:
            return False
        if delay or _SENDS in send_queue.lanes:
            send_queue.queue(_SENDS, size, partial(_at, asyncio.get_running_loop().time() + delay, send))
        else:
            await send()
        return True

    async def say(self, to: Caller, text: str) -> Literal["sent", "later", "failed"]:
        """Send plain text, paced like the bot's own messages."""
        message = [{"type": "text", "data": {"text": text}}]
        if to.in_group:
            action, params = "send_group_msg", {"group_id": wire_id(to.account), "message": message}
        else:
            action, params = "send_private_msg", {"user_id": wire_id(to.user), "message": message}
        seconds = self._weir.settings.send_limit.max_wait_seconds + _ANSWER_SECONDS
        answer = await self._call(action, params, seconds, to)
        if isinstance(answer, Report):
            return "sent" if answer.retcode in (0, 1) else "failed"
        return answer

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
            data = await self._look_up("get_msg", message_id=wire_id(message_id))
            author = data.sender if isinstance(data, Subject) else None
            known = isinstance(author, Sender) and identity(author.user_id) == self.self_id
            if data is not None:  # a failed look-up says nothing
                self._own.put(message_id, known)
        return known

    def take(self, answer: Report) -> bool:
        """Look at an answer. True: the call was ours, so the bot must not see it."""
        if len(answer.data) < _SHORT_ANSWER and b'"message_id"' in bytes(answer.data):
            data = read_data(answer.data)
            if isinstance(data, Subject) and data.sender is None:
                self.note_sent(data.message_id)
        echo = bytes(answer.echo)
        if not echo.startswith(_ECHO_JSON):
            return False
        if (awaited := self._awaited.get(echo)) and not awaited[1].done():
            awaited[1].set_result(answer)
        return True

    def lose(self, send_queue: SendQueue) -> None:
        """Make no more calls on this connection, and expect no more answers from it."""
        if send_queue in self.send_queues:
            self.send_queues.remove(send_queue)
        for used, future in self._awaited.values():
            if used is send_queue and not future.done():
                future.set_result("later")

    async def _look_up(self, action: str, **params: object) -> object:
        answer = await self._call(action, params, _LOOKUP_SECONDS)
        return read_data(answer.data) if isinstance(answer, Report) else None

    async def _call(
        self, action: str, params: Mapping[str, object], seconds: float, to: Caller | None = None
    ) -> Outcome:
        if not self.send_queues:
            return "later"
        send_queue, echo = self.send_queues[-1], f"{_ECHO}{next(self._serials)}"
        frame = msgspec.json.encode({"action": action, "params": params, "echo": echo})
        send = partial(send_queue.socket.send_frame, frame, WSMsgType.TEXT)
        key, answer = msgspec.json.encode(echo), asyncio.Future[Outcome]()
        self._awaited[key] = send_queue, answer
        try:
            async with asyncio.timeout(seconds):
                if to is None:
                    await send()
                elif not await self.pace(send_queue, to, len(frame), send):
                    return "later"
                return await answer
        except TimeoutError:
            return "failed"
        except ConnectionError:
            return "later"
        finally:
            del self._awaited[key]


async def _at(due: float, job: Job) -> None:
    await asyncio.sleep(due - asyncio.get_running_loop().time())
    await job()
