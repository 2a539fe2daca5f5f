"""How far large requests raise the gateway's peak memory, with a vendor that takes 3 seconds to answer."""

import asyncio
import json
from collections import Counter
from io import BytesIO

from aiohttp import web

from bench.report import table
from tests.support.gateway import Gateway

MB = 1_000_000
USAGE = {"prompt_tokens": 900, "completion_tokens": 100}


def chat(content):
    body = {"model": "main", "messages": [{"role": "user", "content": content}]}
    return json.dumps(body, ensure_ascii=False).encode()


PICTURE = chat([{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 10 * MB}}])
WORKS = (
    ("30 pictures of 10 MB at once", 30, PICTURE),
    ("30 Chinese texts of 10 MB at once", 30, chat("堰" * (10 * MB // 3))),
    ("100 pictures of 10 MB at once", 100, PICTURE),
    ("One body of 15 MB of `{}`", 1, b'{"model": "main", "messages": [%b{}]}' % (b"{}," * 5 * MB)),
)


async def vendor(request):
    while await request.content.readany():
        pass
    await asyncio.sleep(3)
    return web.json_response({"choices": [], "usage": USAGE})


def megabytes(gateway, field):
    with open(f"/proc/{gateway.process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024 / MB


async def measure(llm, count, data):
    async with Gateway({"daily_token_limit": -1}, llm=llm) as gateway:

        async def post(group, data):
            url = f"{gateway.base_url}/groups/{group}/chat/completions"
            async with gateway.http.post(url, data=BytesIO(data)) as response:
                return response.status

        await post(1, chat("hello"))
        before = megabytes(gateway, "VmRSS")
        statuses = Counter(await asyncio.gather(*(post(group + 1, data) for group in range(count))))
        answers = ", ".join(f"{number} × {status}" for status, number in sorted(statuses.items()))
        return f"{megabytes(gateway, 'VmHWM') - before:.0f} MB", answers


async def main():
    runner = web.ServerRunner(web.Server(vendor))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    llm = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    rows = [(name, *await measure(llm, count, data)) for name, count, data in WORKS]
    await runner.cleanup()
    table("Large requests at the gateway", ("Requests", "Rise in peak memory", "Answers"), rows)


if __name__ == "__main__":
    asyncio.run(main())
