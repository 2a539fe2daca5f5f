"""How far large requests raise the gateway's peak memory, with a vendor that takes 3 seconds to answer.

The rise is compared with the most bytes that the vendor had to answer at once. The gateway lets 256 MiB be
in flight. The other requests wait, unread, and are told to try again if that takes 10 seconds.
"""

import asyncio
import json
from collections import Counter
from io import BytesIO

from aiohttp import web

from bench._conversations import requests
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
    ("30 English texts of 10 MB at once", 30, chat("weir " * (2 * MB))),
    ("20 conversations of 5 MB at once", 20, next(requests(0, 5 * MB, 1))),
    ("100 pictures of 10 MB at once", 100, PICTURE),
    ("One body of 15 MB of `{}`", 1, b'{"model": "main", "messages": [%b{}]}' % (b"{}," * 5 * MB)),
)


in_flight = Counter()


async def vendor(request):
    in_flight["now"] += request.content_length
    in_flight["most"] = max(in_flight.values())
    while await request.content.readany():
        pass
    await asyncio.sleep(3)
    in_flight["now"] -= request.content_length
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
        in_flight.clear()
        before = megabytes(gateway, "VmRSS")
        statuses = Counter(await asyncio.gather(*(post(group + 1, data) for group in range(count))))
        answers = ", ".join(f"{number} × {status}" for status, number in sorted(statuses.items()))
        rise, most = megabytes(gateway, "VmHWM") - before, in_flight["most"] / MB
        return f"{rise:.0f} MB", f"{rise / most:.2f}x" if most else "", answers


async def main():
    runner = web.ServerRunner(web.Server(vendor))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    llm = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    rows = [(name, *await measure(llm, count, data)) for name, count, data in WORKS]
    await runner.cleanup()
    table(
        "Large requests at the gateway",
        ("Requests", "Rise in peak memory", "Of those in flight", "Answers"),
        rows,
    )


if __name__ == "__main__":
    asyncio.run(main())
