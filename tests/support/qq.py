"""A mock QQ client: a OneBot v11 implementation that dials a reverse WebSocket, as NapCat does.

async with MockQQ() as qq:
    await qq.dial("ws://127.0.0.1:6199/ws")
    await qq.say(1001, 7, "hello")  # group, user; group None is a private chat
    await until(lambda: qq.replies)
"""

import asyncio
import inspect
import itertools
import json
import time
from contextlib import suppress
from dataclasses import dataclass

import aiohttp

BOT_ID = 10000


async def until(condition, timeout=60):
    """Wait for `condition()`, plain or async, to be true, and return its value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout} s: {inspect.getsource(condition).strip()}")
        await asyncio.sleep(0.02)


@dataclass
class Reply:
    at: float  # time.monotonic() on arrival
    group: int | None
    user: int | None  # in a private chat
    text: str
    params: dict


class MockQQ:
    """`replies` holds what the bot sent. Set `on_reply` to an async function to react to each."""

    def __init__(self, self_id=BOT_ID):
        self.self_id = self_id
        self.replies = []
        self.on_reply = None
        self.groups = []  # the answer to get_group_list
        self._ids = itertools.count(1)
        self._reader = None

    async def __aenter__(self):
        self._http = aiohttp.ClientSession()
        return self

    async def __aexit__(self, *exc):
        self._stop_reading()
        await self._http.close()

    async def dial(self, url, token=None):
        """Connect, or connect again."""
        self._stop_reading()
        headers = {"X-Self-ID": str(self.self_id), "X-Client-Role": "Universal"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        self.ws = await self._http.ws_connect(url, headers=headers, max_msg_size=0)
        self.posted = 0
        self._reader = asyncio.create_task(self._answer_calls(self.ws))

    async def say(self, group, user, text, *, at=True, role="member", before=(), extra=()):
        """Post a message. For a wake word or a command in a group, pass `at=False`."""
        at = at and group is not None
        mention = [{"type": "at", "data": {"qq": str(self.self_id)}}] if at else []
        place = {"message_type": "private", "sub_type": "friend"}
        if group is not None:
            place = {"message_type": "group", "sub_type": "normal"}
            place |= {"group_id": group, "group_name": f"group{group}"}
        await self.post(
            post_type="message",
            message_id=next(self._ids),
            user_id=user,
            font=0,
            sender={"user_id": user, "nickname": f"user{user}", "card": "", "role": role},
            message=[*before, *mention, {"type": "text", "data": {"text": text}}, *extra],
            raw_message=(f"[CQ:at,qq={self.self_id}] " if at else "") + text,
            **place,
        )

    async def post(self, **event):
        """Post any event, such as a notice or a heartbeat."""
        self.posted += 1
        await self.ws.send_json({"time": int(time.time()), "self_id": self.self_id, **event})

    def heard(self, group, user=None):
        """The texts sent to a group or, with `group` None, to a user."""
        return [r.text for r in self.replies if r.group == group and (group is not None or r.user == user)]

    def _stop_reading(self):
        if self._reader:
            self._reader.cancel()

    async def _answer_calls(self, ws):
        with suppress(ConnectionError):  # tests kill the bot
            async for frame in ws:
                if frame.type is aiohttp.WSMsgType.ERROR:
                    return
                call = json.loads(frame.data)
                data = await self._act(call["action"], call.get("params") or {})
                await ws.send_json({"status": "ok", "retcode": 0, "data": data, "echo": call.get("echo")})

    async def _act(self, action, params):
        group, user = params.get("group_id"), params.get("user_id", self.self_id)
        if action.startswith("send_"):
            parts = params.get("message", [])
            text = parts if isinstance(parts, str) else "".join(p["data"].get("text", "") for p in parts)
            target = (int(group), None) if group else (None, int(user))
            self.replies.append(Reply(time.monotonic(), *target, text, params))
            if self.on_reply:
                await self.on_reply(self.replies[-1])
            return {"message_id": next(self._ids)}
        if action == "get_msg":  # every quoted message is one of the bot's own
            sender = {"user_id": self.self_id, "nickname": "bot"}
            message = [{"type": "text", "data": {"text": "earlier"}}]
            ids = {"time": 1, "message_id": params["message_id"], "real_id": 1, "self_id": self.self_id}
            return {"message_type": "private", "sender": sender, "message": message, **ids}
        if action == "get_version_info":
            return {"app_name": "NapCat.Onebot", "app_version": "4.8.0", "protocol_version": "v11"}
        if action == "get_group_list":
            return self.groups
        if action.endswith("_list"):
            return []
        if action == "get_group_info":
            return {"group_id": group, "group_name": f"group{group}", "member_count": 50}
        return {"user_id": user, "nickname": f"user{user}", "card": "", "role": "member"}
