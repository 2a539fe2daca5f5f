"""A vendor that speaks every API under any base path, cuts its answers anywhere, and keeps the true bill.

`examples.EXAMPLES` has a request for each. Add to `mishaps` to spoil the next paid calls, one each.
"""

import asyncio
import random
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from aiohttp import web

from botweir import Usage
from botweir.llm.usage import sum_usage
from tests.support.answers import Asked, speaker_of


class Mishap(Enum):
    OVERLOADED = auto()  # status 503, and no bill
    SILENT = auto()  # bills, and says nothing until the caller hangs up
    BREAKS = auto()  # bills, and drops the connection half way


class Billed(NamedTuple):
    target: str  # the path and the query
    headers: dict
    body: dict  # a form's files are bytes
    usage: Usage
    is_reported: bool  # False: the caller can only estimate it


class AnyVendor:
    def __init__(self, seed=0):
        self._random = random.Random(seed)
        self.bill = []
        self.free = []  # every other request: (method, path and query, headers, body)
        self.mishaps = []
        self.gate = None  # an asyncio.Event that holds every paid answer back

    @property
    def total(self):
        return sum_usage(line.usage for line in self.bill) or Usage()

    async def __aenter__(self):
        app = web.Application(client_max_size=128 << 20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.base_url = f"{self.url}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        speaker = speaker_of(request.path) if request.method == "POST" else None
        if speaker is None:
            self.free.append((request.method, request.path_qs, request.headers, await request.read()))
            return web.json_response({"data": [], "models": [], "totalTokens": 3, "input_tokens": 3})
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap is Mishap.OVERLOADED:
            return web.json_response({"error": {"message": "overloaded"}}, status=503)
        body, rolled = await _body(request), self._random.randrange
        sse = request.query.get("alt") == "sse" or "X-DashScope-SSE" in request.headers
        reply = speaker(Asked(request.path, body, rolled(100, 1000), rolled(10, 200), sse))
        self.bill.append(Billed(request.path_qs, request.headers, body, reply.bill, reply.is_reported))
        if gate := asyncio.Event() if mishap is Mishap.SILENT else self.gate:
            await gate.wait()

        data = reply.data[: len(reply.data) // 2] if mishap is Mishap.BREAKS else reply.data
        response = web.StreamResponse(headers={"Content-Type": reply.content_type})
        await response.prepare(request)
        for start, end in pairwise([0, *sorted(self._random.sample(range(1, len(data)), 4)), len(data)]):
            await response.write(data[start:end])
            await asyncio.sleep(0.001)  # so that it usually travels alone
        if mishap is Mishap.BREAKS and request.transport:
            request.transport.close()
        return response


async def _body(request):
    if request.content_type != "multipart/form-data":
        return await request.json()
    body = {}
    async for part in await request.multipart():
        body[part.name] = bytes(await part.read()) if part.filename else await part.text()
    return body
