"""One connection to the QQ side, joined to one connection to the bot.

The side that we dialled judges the side that dialled us, and some refuse only after the upgrade. So
a link starts on probation: what needs the guard waits, and botweir says nothing and counts nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import WSCloseCode, WSMsgType

from ....caller import Caller
from ....common.problems import log
from ....common.text import Text
from ....guard.chat.sending import DROPPED
from ...onebot import TOO_MANY, identity
from .account import BotAccount
from .backlog import Outgoing
from .frames import Action, Malformed, Report, failure, read_action, read_report, success
from .routes import LARGEST_FRAME, Destination
from .screen import Check, Hear, Screen
from .send_queue import Job, SendQueue, Socket

# What is left to do for a frame. Handlers return it, since a coroutine each would cost more than they do.
_Work = Awaitable[object] | None

_EVENTS_HELD = 16 << 20
_PROBATION = "@probation"
_ANSWERS = "@answers"
_FLUSH_SECONDS = 30
_CLOSE_SECONDS = 2
_BAD_REQUEST = 1400
_UNAUTHORISED = (1401, 1403)
_TEXT, _BINARY = WSMsgType.TEXT, WSMsgType.BINARY

_MALFORMED = Text(
    "Dropped a OneBot frame from {side} that is not a JSON object: {error}",
    "已丢弃来自{side}的 OneBot 帧，它不是 JSON 对象：{error}",
)
_QQ, _BOT = Text("the QQ side", "协议端"), Text("the bot", "机器人")
_BROKEN = Text("A OneBot connection failed: {error}", "OneBot 连接出错：{error}")


class Link:
    def __init__(self, screen: Screen, route: Destination, qq: Socket, bot: Socket) -> None:
        self.route = route
        self.account = BotAccount(screen.weir, route.account)  # a stand-in until the link is accepted
        self.is_accepted = False
        self._screen = screen
        # Several bots may dial one QQ account, and each is owed its own copy of a message.
        self._receiver = f"{route.account}/{id(self)}" if route.account[0] == "@" else route.account
        self._to_qq, self._to_bot = SendQueue(qq, 2 * LARGEST_FRAME), SendQueue(bot, _EVENTS_HELD)
        self._verdict = asyncio.Event()  # set without `is_accepted`: refused
        self._stopping = asyncio.Event()
        self._self_id: object = route.account  # until an event says
        self._bot_has_called = False
        self._has_complained = False

    async def run(self) -> tuple[int, str]:
        """Relay until one side leaves, then close the other with the same code and reason."""
        from_qq = asyncio.create_task(self._pump(self._to_qq, self._to_bot, self._on_report))
        from_bot = asyncio.create_task(self._pump(self._to_bot, self._to_qq, self._on_action))
        stop = asyncio.create_task(self._stopping.wait())
        probation = asyncio.create_task(self._outlast_probation())
        judge = from_qq if self.route.is_forward else from_bot
        judge.add_done_callback(lambda _: self._verdict.set())
        ending: tuple[int, str] = (WSCloseCode.GOING_AWAY, "botweir is stopping")
        try:
            done, _ = await asyncio.wait((from_qq, from_bot, stop), return_when=asyncio.FIRST_COMPLETED)
            if stop not in done:
                ending = (from_qq if from_qq in done else from_bot).result()
                flush = asyncio.create_task(self._flush(has_qq_left=from_qq in done))
                await asyncio.wait((flush, stop), timeout=_FLUSH_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                flush.cancel()
        finally:
            self._verdict.set()
            self.account.lose(self._to_qq)
            for waiting in (from_qq, from_bot, stop, probation, self._to_qq, self._to_bot):
                waiting.cancel()
            await asyncio.wait((from_qq, from_bot))
            await asyncio.gather(_close(self._to_qq.socket, *ending), _close(self._to_bot.socket, *ending))
        return ending

    async def _flush(self, *, has_qq_left: bool) -> None:
        """What the leaver sent still arrives, as it would have with no relay between."""
        if has_qq_left:
            self.account.lose(self._to_qq)
            await self._to_bot.flush()
            return
        await self._to_qq.flush()  # messages on probation join the backlog
        if self._to_qq in self.account.send_queues:
            await self.account.backlog.flush()
            await self._to_qq.flush()

    @property
    def has_backlog(self) -> bool:
        return self.is_accepted and bool(self.account.backlog or self._to_qq.lanes or self._to_bot.lanes)

    def stop(self) -> None:
        self._stopping.set()

    async def _pump(
        self, source: SendQueue, sink: SendQueue, handle: Callable[[bytes, WSMsgType], _Work]
    ) -> tuple[int, str]:
        receive = source.socket.receive
        while True:
            message = await receive()
            if sink.lanes:
                await sink.make_way()
            kind = message.type
            try:
                if kind is _TEXT or kind is _BINARY:
                    if work := handle(message.data, kind):
                        await work
                elif kind is WSMsgType.PING or kind is WSMsgType.PONG:
                    # Passed on, so that each side finds out for itself when the other has vanished.
                    await sink.socket.send_frame(bytes(message.data), kind)
                else:
                    return _ending(source.socket, message)
            except ConnectionError:
                pass  # the other pump ends the link, once it has passed on that side's last words

    # Probation

    async def _outlast_probation(self) -> None:
        # In steps, so that after a stall a refusal that has already arrived is read first.
        for _ in range(4):
            await asyncio.sleep(self._screen.weir.settings.gateway.probation_ms / 4000)
        self._accept()

    def _accept(self) -> None:
        if self._verdict.is_set():
            return
        self._verdict.set()
        self.is_accepted = True
        self.account = self._screen.accounts.setdefault(self.route.account, self.account)
        self.account.self_id = identity(self._self_id) or self.account.self_id
        if self.route.role != "event":
            self.account.join(self._to_qq)

    def _must_wait(self, report: Report) -> bool:
        if report.post_type is None and self._bot_has_called:
            return False  # a bot may need an answer, such as the account's number, to reach its verdict
        return _PROBATION in self._to_bot.lanes or report.post_type not in (None, "meta_event")

    def _hold(self, send_queue: SendQueue, size: int, handle: Callable[[], _Work]) -> None:
        async def after_verdict() -> None:
            await self._verdict.wait()
            if self.is_accepted and (work := handle()):
                await work
            await send_queue.await_quick_job()

        send_queue.queue(_PROBATION, size, after_verdict)

    # From the QQ side

    def _on_report(self, data: bytes, kind: WSMsgType) -> _Work:
        try:
            report = read_report(data)
        except Malformed as error:
            # Not passed on: NoneBot, for one, would hang up on every chat of this account.
            self._complain(_QQ, error)
            return None
        if report.self_id != self._self_id and report.post_type is not None:
            self._self_id = report.self_id
            self.account.self_id = identity(report.self_id) or self.account.self_id
        if not self.is_accepted and self.route.is_forward:
            if report.retcode in _UNAUTHORISED:
                self._verdict.set()
            elif report.post_type is not None or report.retcode == 0:
                self._accept()
        if (_PROBATION in self._to_bot.lanes or not self.is_accepted) and self._must_wait(report):
            self._hold(self._to_bot, len(data), partial(self._pass_report, report, data, kind))
            return None
        return self._pass_report(report, data, kind)

    def _pass_report(self, report: Report, data: bytes, kind: WSMsgType) -> _Work:
        send_queue, post_type = self._to_bot, report.post_type
        if post_type is None:
            return None if self.account.take(report) else send_queue.socket.send_frame(data, kind)
        if post_type == "meta_event":
            return send_queue.socket.send_frame(data, kind)
        if post_type == "message_sent" or (
            post_type == "message" and str(report.user_id) == self.account.self_id
        ):
            self.account.note_sent(report.message_id)
            return send_queue.socket.send_frame(data, kind)
        passage = self._screen.admit(report, self.account, self._receiver)
        if passage is None:
            return None
        caller, delay, check, asks_qq, hear = passage
        must_wait = delay or check or (send_queue.lanes and caller.chat in send_queue.lanes)
        if not must_wait and (not (heard := hear()) or self._screen.askers.pass_on(heard)):
            return send_queue.socket.send_frame(data, kind)
        # A quick check keeps its place among all frames, not only among those of its chat.
        is_quick = bool(must_wait) and not (delay or asks_qq) and send_queue.lanes.keys() <= {_PROBATION}
        due = asyncio.get_running_loop().time() + delay
        send_queue.queue(
            caller.chat, len(data), partial(self._deliver, data, kind, due, check, hear), is_quick=is_quick
        )
        return None

    async def _deliver(
        self, data: bytes, kind: WSMsgType, due: float, check: Check | None, hear: Hear
    ) -> None:
        if (delay := due - asyncio.get_running_loop().time()) > 0:
            await asyncio.sleep(delay)
        if check is None or await check():
            if heard := hear():
                await self._screen.askers.take_turn(heard)
            await self._to_bot.socket.send_frame(data, kind)

    # From the bot

    def _on_action(self, data: bytes, kind: WSMsgType) -> _Work:
        self._bot_has_called = True
        try:
            action = read_action(data)
        except Malformed as error:
            answer = failure(_BAD_REQUEST, str(self._complain(_BOT, error)))
            return self._once_accepted(len(answer), partial(self._to_bot.socket.send_frame, answer, _TEXT))
        recipient = action.recipient()
        if recipient is None:
            return self._to_qq.socket.send_frame(data, kind)
        if not self.route.is_forward:
            self._accept()  # no bot talks through a peer that it refuses
        return self._once_accepted(len(data), partial(self._send, action, recipient, data, kind))

    def _once_accepted(self, size: int, job: Job) -> _Work:
        if self.is_accepted and _PROBATION not in self._to_qq.lanes:
            return job()
        self._hold(self._to_qq, size, job)
        return None

    async def _send(self, action: Action, to: Caller, data: bytes, kind: WSMsgType) -> None:
        message = Outgoing(data, kind, self._to_qq, partial(self._answer_early, action))
        if self._screen.replaces(action, self.account, to):
            await self._to_bot.socket.send_frame(success(action), _TEXT)
        elif not await self.account.backlog.send(message, to):
            await self._to_bot.socket.send_frame(failure(TOO_MANY, str(DROPPED), action), _TEXT)

    def _answer_early(self, action: Action) -> None:
        answer = success(action)
        self._to_bot.queue(_ANSWERS, len(answer), partial(self._to_bot.socket.send_frame, answer, _TEXT))

    def _complain(self, side: Text, error: Malformed) -> Text:
        text = _MALFORMED.format(side=side, error=error)
        if not self._has_complained:
            self._has_complained = True
            log.warning("%s", text)
        return text


def _ending(socket: Socket, message: Any) -> tuple[int, str]:
    if message.type is WSMsgType.ERROR:
        log.warning("%s", _BROKEN.format(error=message.data))
    code = message.data if message.type is WSMsgType.CLOSE else socket.close_code
    reason = (message.extra or "") if message.type is WSMsgType.CLOSE else ""
    # The codes for "no code" and "cut off" may not be sent.
    return WSCloseCode.GOING_AWAY if code in (None, 0, 1005, 1006) else code, reason


async def _close(socket: Socket, code: int, reason: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            await socket.close(code=code, message=reason.encode())
