"""The three programs around the gateway. They reach it only over its sockets, as real ones would."""

import asyncio
import itertools
import time
from collections import Counter
from contextlib import suppress
from random import Random
from typing import Any

import aiohttp
from aiohttp import web

from . import cast

LONG_JOB = "总结这份长文档 Summarise this long document"


class Vendor:
    """An LLM that answers with its model's name, and bills as if it had worked."""

    def __init__(self) -> None:
        self._random = Random(2)

    async def complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        is_long = body["messages"][-1]["content"] == LONG_JOB
        prompt = 99_000 if is_long else self._random.randrange(1500, 6000)
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": 1000 if is_long else self._random.randrange(80, 500),
            "prompt_tokens_details": {"cached_tokens": prompt // 2},
        }
        message = {"role": "assistant", "content": f"模拟回答 A simulated answer from {body['model']}"}
        return web.json_response({"model": body["model"], "choices": [{"message": message}], "usage": usage})


class Bot:
    """It has no limits of its own: it draws on /draw, and asks the LLM when mentioned, naming nobody."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self.llm_url = ""
        self.heard: Counter[str] = Counter()
        self._http = http

    async def connect(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for frame in socket:
            event = frame.json()
            if event.get("post_type") != "message":
                continue
            with suppress(aiohttp.ClientError, ConnectionError):  # the demo is ending
                if reply := await self._reply(event):
                    params = {"group_id": event["group_id"], "message": reply}
                    await socket.send_json({"action": "send_group_msg", "params": params})
        return socket

    async def _reply(self, event: dict[str, Any]) -> str | None:
        text = event["message"][-1]["data"]["text"]
        self.heard[text] += 1
        if text in ("/draw", "/画图"):
            return "[模拟图片 a simulated picture]"
        if event["message"][0]["type"] != "at":
            return None
        body = {"model": cast.MAIN, "messages": [{"role": "user", "content": text}]}
        async with self._http.post(f"{self.llm_url}/chat/completions", json=body) as response:
            return str((await response.json())["choices"][0]["message"]["content"]) if response.ok else None


class QQ:
    """A QQ client, with the people in its groups."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Queue[str]] = {}

    async def say(self, group: cast.Group, member: int, text: str, *, at: bool = False) -> None:
        user = cast.member_id(group, member)
        mention = [{"type": "at", "data": {"qq": str(cast.BOT_ID)}}] if at else []
        await self._socket.send_json(
            {
                "time": int(time.time()),
                "self_id": cast.BOT_ID,
                "post_type": "message",
                "message_type": "group",
                "message_id": next(self._ids),
                "group_id": group.id,
                "group_name": group.name,
                "user_id": user,
                "sender": {"user_id": user, "nickname": cast.member_name(user), "role": "member"},
                "message": [*mention, {"type": "text", "data": {"text": text}}],
            }
        )

    async def ask(self, group: cast.Group, member: int, text: str, *, at: bool = False) -> str:
        """Say something, and wait for the next message in that group."""
        replies = self._replies[group.id] = asyncio.Queue()
        await self.say(group, member, text, at=at)
        try:
            return await replies.get()
        finally:
            del self._replies[group.id]

    async def answer_calls(self) -> None:
        async for frame in self._socket:
            call = frame.json()
            message, group = call["params"].get("message"), call["params"].get("group_id")
            if message and group in self._replies:
                self._replies[group].put_nowait(
                    message if isinstance(message, str) else message[0]["data"]["text"]
                )
            answer = {"status": "ok", "retcode": 0, "data": {"message_id": next(self._ids)}}
            await self._socket.send_json(answer | {"echo": call.get("echo")})
