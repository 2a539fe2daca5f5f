"""The real relay and core in this process, between sockets that the test drives frame by frame."""

import asyncio
import itertools
import json
import time
from contextlib import AsyncExitStack, suppress

import aiohttp
from aiohttp import WSMsgType, web

from botweir import Weir
from botweir.host import Host
from botweir.hosts.gateway.relay.relay import Relay
from botweir.llm.request import Request
from tests.support.astrbot import merge
from tests.support.qq import BOT_ID, until

GROUP, USER, ADMIN = 1001, 7, 9
HEARTBEAT = {"post_type": "meta_event", "meta_event_type": "heartbeat", "self_id": BOT_ID}
_ids = itertools.count(1)


def text(words):
    return {"type": "text", "data": {"text": words}}


def at(user=BOT_ID):
    return {"type": "at", "data": {"qq": str(user)}}


def quote(message_id):
    return {"type": "reply", "data": {"id": str(message_id)}}


def event(message, group=GROUP, user=USER, **fields):
    place = {"message_type": "group", "group_id": group} if group else {"message_type": "private"}
    head = {"post_type": "message", "self_id": BOT_ID, "time": int(time.time()), "message_id": next(_ids)}
    return head | place | {"user_id": user, "message": message} | fields


def send(words, echo=None, action="send_group_msg"):
    return {"action": action, "params": {"group_id": GROUP, "message": words}, "echo": echo}


class End:
    """One end of a WebSocket. `frames` has what arrived; a QQ end answers calls through `answer`."""

    def __init__(self, socket, answer=None, request=None):
        self.socket, self.answer, self.request = socket, answer, request
        self.frames, self.closed = [], None
        self.reading = asyncio.Event()
        self.reading.set()

    async def read(self):
        while await self.reading.wait():
            message = await self.socket.receive()
            if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                self.closed = (self.socket.close_code, message.extra)
                return
            self.frames.append(message.data)
            if self.answer and "action" in (call := json.loads(message.data)):
                reply = {"status": "ok", "retcode": 0, "echo": call.get("echo")} | self.answer(call)
                with suppress(ConnectionError):
                    await self.socket.send_json(reply)

    async def post(self, *frames):
        for frame in frames:
            await self.socket.send_str(frame if isinstance(frame, str) else json.dumps(frame))

    @property
    def got(self):
        return [json.loads(frame) for frame in self.frames]

    @property
    def messages(self):
        return [frame["message"] for frame in self.got if frame.get("post_type") == "message"]

    @property
    def said(self):
        """The texts that this QQ end was told to send."""
        sent = [f["params"]["message"] for f in self.got if f.get("action", "").startswith("send_")]
        return [message if isinstance(message, str) else message[0]["data"]["text"] for message in sent]


def like_qq(call):
    return {"data": {"message_id": next(_ids)} if call["action"].startswith("send") else None}


class _Host(Host):
    has_chat = True

    def ways_to(self, admin):
        return self.relay.ways_to(admin)


class Station:
    """`far` has the connections that the relay made. `gate` may refuse one, by returning a response."""

    def __init__(self, folder):
        self._folder, self._stack = folder, AsyncExitStack()
        self.far, self.gate, self.far_answers = [], None, None

    async def __aenter__(self):
        self.http = await self._stack.enter_async_context(aiohttp.ClientSession())
        self.far_url = await self._listen(self._accept)
        self.weir = await self._stack.enter_async_context(Weir({}, self._folder, host=_Host()))
        self.relay = self.weir.host.relay = Relay(self.weir)
        self.url = await self._listen(self.relay.handle) + "/ws"
        self._stack.push_async_callback(self.relay.close)
        self.configure()
        return self

    async def __aexit__(self, *exc):
        await self._stack.aclose()

    def configure(self, **settings):
        base = {
            "language": "en",
            "admins": [ADMIN],
            "gateway": {"bot": f"{self.far_url}/bot", "probation_ms": 0},
        }
        self.weir.configure(merge(base, settings))

    async def dial(self, path="", headers=None, answer=None, **options):
        """Returns our end and the far end."""
        known = len(self.far)
        socket = await self.http.ws_connect(self.url + path, headers=headers, max_msg_size=0, **options)
        near = End(socket, answer)
        self._stack.callback(asyncio.create_task(near.read()).cancel)
        return near, await until(lambda: self.far[known:] and self.far[known])

    async def connect(self, self_id=BOT_ID, role="Universal", path=""):
        """Dial as a QQ client and wait out the probation. Returns the QQ end and the bot's end."""
        ends = await self.dial(path, {"X-Self-ID": str(self_id), "X-Client-Role": role}, like_qq)
        await until(lambda: all(link.is_accepted for link in self.relay._links))
        return ends

    async def spend(self, tokens, group=GROUP, user=USER):
        async with self.weir.meter(self.relay.caller(str(group or ""), str(user)), "main") as call:
            call.report({"prompt_tokens": tokens, "completion_tokens": 0})

    async def tell_of(self, refused, group="", user=""):
        """As the proxy does."""
        async with self.relay.trace(str(group), str(user), Request("main")) as traced:
            await traced.refuse(refused)

    async def _listen(self, handler):
        runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"ws://127.0.0.1:{runner.addresses[0][1]}"

    async def _accept(self, request):
        if self.gate and (refusal := self.gate(request)) is not None:
            return refusal
        socket = web.WebSocketResponse(max_msg_size=0, protocols=["onebot"])
        await socket.prepare(request)
        self.far.append(end := End(socket, self.far_answers, request))
        await asyncio.shield(end.read())
        return socket


async def passed(qq, bot, *events):
    """Post events, and return those that reached the bot. An admin's message in each chat marks the end."""
    before = len(bot.frames)
    groups = {frame.get("group_id") for frame in events if isinstance(frame, dict)}
    marks = [event("the end", group, ADMIN) for group in groups or [GROUP]]
    await qq.post(*events, *marks)
    await until(lambda: all(mark in bot.got[before:] for mark in marks))
    return [frame for frame in bot.got[before:] if frame not in marks]
