"""A QQ client, a bot and a vendor, for a network namespace beside the gateway's. It prints what they saw.

Its arguments are the relay's address and the bot's base URL.
"""

import asyncio
import json
import re
import sys

import aiohttp
from aiohttp import web

from tests.support.llm import MockLLM
from tests.support.qq import MockQQ, until

PORT = 5140  # the bot's in compose.yaml; the vendor shares it


async def main(relay, base_url):
    async def ask(url, text):
        body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
        return await http.post(f"{url}/chat/completions", json=body)

    async def bot(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for frame in socket:
            if (event := frame.json()).get("post_type") == "message":
                answer = await (await ask(base_url, event["message"][-1]["data"]["text"])).json()
                reply = {"group_id": event["group_id"], "message": answer["choices"][0]["message"]["content"]}
                await socket.send_json({"action": "send_group_msg", "params": reply, "echo": 1})
        return socket

    llm = MockLLM()
    llm.app.router.add_get("/onebot", bot)
    await (runner := web.AppRunner(llm.app, shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, port=PORT).start()
    async with aiohttp.ClientSession() as http, MockQQ() as qq:
        refused = []
        for key in ("", "/key/wrong"):
            refused.append((await ask(re.sub("/key/[^/]+", key, base_url), "hello")).status)
            refused.append((await http.get(re.sub("/key/[^/]+", key, relay))).status)
        await qq.dial(relay)
        await qq.say(1001, 7, "what shall we eat today?")
        await until(lambda: qq.replies)
        print(json.dumps({"refused": refused, "heard": qq.heard(1001), "calls": len(llm.calls)}))
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
