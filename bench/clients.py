"""What the hooks in the HTTP clients add to a request, metered or not.

Each library's hooked function is given a stand-in for the network, and is timed with the hooks and
without them in turn. The best round of each counts. A metered call includes its write to the ledger, and
brings the next turn of a mostly Chinese conversation, which aiohttp and requests send with \\u escapes.
"""

import asyncio
import io
import json
import tempfile
import time
from itertools import islice

import aiohttp
import httpx
import httpx2
import requests
from aiohttp import web

from botweir import Caller, Weir, calls_for, watch_clients

from ._conversations import in_turn
from .report import table

ROUNDS = 15
OTHER = "http://127.0.0.1/api/send_group_msg?access_token=1"
VENDOR = "http://127.0.0.1/v1/chat/completions"
RAW, ESCAPED = ((body for _, body in in_turn(0, 4, 100_000, 40, escaped=each)) for each in (False, True))
USAGE = {"prompt_tokens": 9, "completion_tokens": 1}
ANSWER = json.dumps({"choices": [{"message": {"content": "ok"}}], "usage": USAGE}).encode()


class Unsent(Exception):
    """Ends a request as soon as it has passed the hook."""


def unsent(*_):
    raise Unsent


async def other_with_httpx(library, count):
    client = library.AsyncClient(transport=library.MockTransport(unsent))
    client._transport_for_url, request = unsent, library.Request("POST", OTHER, content=b"{}")
    began = time.perf_counter()
    for _ in range(count):
        try:  # noqa: SIM105
            await client._send_single_request(request)
        except Unsent:
            pass
    return time.perf_counter() - began


async def other_with_requests(count):
    session, began = requests.Session(), time.perf_counter()
    for _ in range(count):
        session.get_adapter(url=OTHER)
    return time.perf_counter() - began


async def other_with_aiohttp(count):
    async with aiohttp.ClientSession() as session:
        session.connector.connect = lambda *_, **__: unsent()
        began = time.perf_counter()
        for _ in range(count):
            try:  # noqa: SIM105
                await session._request("POST", OTHER, data=b"{}")
            except Unsent:
                pass
        return time.perf_counter() - began


async def metered_with_httpx(library, count):
    transport = library.MockTransport(lambda _: library.Response(200, content=ANSWER))
    async with library.AsyncClient(transport=transport) as client:
        bodies, began = [*islice(RAW, count)], time.perf_counter()
        for body in bodies:
            await client.post(VENDOR, content=body)
        return time.perf_counter() - began


class Canned(requests.adapters.BaseAdapter):
    def send(self, request, **_):
        response = requests.Response()
        response.status_code, response.raw, response.url = 200, io.BytesIO(ANSWER), request.url
        return response


def metered_with_requests(count):
    session = requests.Session()
    session.trust_env = False
    session.mount("http://", Canned())
    bodies, began = [*islice(ESCAPED, count)], time.perf_counter()
    for body in bodies:
        session.post(VENDOR, body)
    return time.perf_counter() - began


async def metered_with_aiohttp(count):
    async def answer(request):
        await request.read()
        return web.Response(body=ANSWER)

    await (runner := web.ServerRunner(web.Server(answer))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
        bodies, began = [*islice(ESCAPED, count)], time.perf_counter()
        for body in bodies:
            await (await session.post("/v1/chat/completions", data=body)).read()
        seconds = time.perf_counter() - began
    await runner.cleanup()
    return seconds


LIBRARIES = {
    "httpx": (lambda n: other_with_httpx(httpx, n), lambda n: metered_with_httpx(httpx, n)),
    "httpx2": (lambda n: other_with_httpx(httpx2, n), lambda n: metered_with_httpx(httpx2, n)),
    "aiohttp": (other_with_aiohttp, metered_with_aiohttp),
    "requests, in a thread": (other_with_requests, lambda n: asyncio.to_thread(metered_with_requests, n)),
}


async def added_microseconds(weir, run, count, rounds):
    """In time, and in CPU."""

    async def timed():
        began = time.process_time()
        return await run(count), time.process_time() - began

    without, watched = [], []
    for _ in range(rounds):
        without.append(await timed())
        with watch_clients(weir):
            watched.append(await timed())
    best = [map(min, zip(*each, strict=True)) for each in (watched, without)]
    return [(more - less) / count * 1e6 for more, less in zip(*best, strict=True)]


async def main():
    with tempfile.TemporaryDirectory() as folder, calls_for(Caller(1, 7)):
        async with Weir({"daily_token_limit": 10**9, "monthly_budget": 10**6}, folder) as weir:
            rows = [
                (
                    name,
                    f"{(await added_microseconds(weir, other, 50, 20 * ROUNDS))[0]:.1f}",
                    *map(round, await added_microseconds(weir, metered, 10, ROUNDS)),
                )
                for name, (other, metered) in LIBRARIES.items()
            ]
    table(
        "Added by the client hooks (µs)",
        ("Library", "Another POST", "A metered call of 100 kB", "Its CPU"),
        rows,
    )


if __name__ == "__main__":
    asyncio.run(main())
