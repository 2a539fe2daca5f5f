import asyncio

import aiohttp
import httpx
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route, WebSocketRoute

from botweir.asgi import RateLimitMiddleware
from botweir.rate.http import TrustedProxies
from tests.support.programs import free_port
from tests.support.qq import until

BODY = '{"code": 429, "msg": "oops, too many requests", "data": null}'
# One response object answers every request, so a header added in place would pile up.
HELLO = PlainTextResponse("hello")


async def get(app, peer="192.0.2.1", path="/", **headers):
    """Call the app in this process, as if from `peer`."""
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(peer, 1))) as client:
        return await client.get(f"http://bot.test{path}", headers=headers)


async def test_each_address_gets_its_burst_and_then_429():
    app = RateLimitMiddleware(HELLO)
    *served, refused = [await get(app) for _ in range(25)]
    assert [answer.headers["ratelimit"] for answer in served] == [f'"ip";r={23 - n}' for n in range(24)]
    assert (refused.status_code, refused.text) == (429, BODY)
    assert refused.headers["content-type"] == "application/json"
    assert refused.headers["ratelimit-policy"] == '"ip";q=24;w=180'
    assert 1 <= int(refused.headers["retry-after"]) <= 8
    assert refused.headers["ratelimit"] == f'"ip";r=0;t={refused.headers["retry-after"]}'
    assert (await get(app, "192.0.2.2")).text == "hello"


async def test_off_and_exempt_requests_are_not_counted():
    off = RateLimitMiddleware(HELLO, 1, enabled=False)
    assert [(await get(off)).status_code for _ in range(3)] == [200] * 3
    app = RateLimitMiddleware(HELLO, 1, 1, exempt=lambda scope: scope["path"] == "/ok")
    assert [(await get(app, path=path)).status_code for path in ["/ok", "/", "/", "/ok"]] == [
        200,
        200,
        429,
        200,
    ]


@pytest.mark.parametrize(("peer", "second"), [("10.0.0.1", 200), ("192.0.2.1", 429)])
async def test_only_a_trusted_proxy_names_the_client(peer, second):
    app = RateLimitMiddleware(HELLO, 1, 1, ["10.0.0.0/8"])
    await get(app, peer, **{"X-Forwarded-For": "198.51.100.1"})
    assert (await get(app, peer, **{"X-Forwarded-For": "198.51.100.2"})).status_code == second


@pytest.mark.parametrize(
    ("peer", "forwarded", "key"),
    [
        ("::ffff:192.0.2.1", [], "192.0.2.1"),
        ("2001:db8:0:1:aaaa::1", [], "2001:0db8:0000:0001::/64"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("::ffff:10.0.0.1", ["192.0.2.1"], "192.0.2.1"),
        ("10.0.0.1", ["198.51.100.9, 192.0.2.1", "10.0.0.2"], "192.0.2.1"),
        ("10.0.0.1", ["192.0.2.1:4711"], "192.0.2.1"),
        ("10.0.0.1", ["[2001:DB8:0:1::2]:4711"], "2001:0db8:0000:0001::/64"),
        ("10.0.0.1", ["192.0.2.1, unknown"], "10.0.0.1"),
        ("10.0.0.1", ["junk," * 100_000 + "192.0.2.1"], "192.0.2.1"),
    ],
)
def test_client_key(peer, forwarded, key):
    assert TrustedProxies(["10.0.0.0/8"]).client_key(peer, forwarded) == key


@pytest.mark.parametrize(
    ("name", "value"), [("trusted_proxies", ["nginx"]), ("trusted_proxies", "10.0.0.1"), ("refill", 0)]
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        RateLimitMiddleware(HELLO, **{name: value})


async def test_streams_and_websockets_on_a_real_server():
    first_chunk_read = asyncio.Event()

    async def chunks():
        yield "one\n"
        await first_chunk_read.wait()
        yield "two\n"

    async def echo(socket):
        await socket.accept()
        async for text in socket.iter_text():
            await socket.send_text(text)

    app = Starlette(routes=[Route("/", StreamingResponse(chunks())), WebSocketRoute("/ws", echo)])
    port = free_port()
    server = uvicorn.Server(
        uvicorn.Config(RateLimitMiddleware(app, 2, 1), port=port, lifespan="on", log_config=None)
    )
    serving = asyncio.create_task(server.serve())
    await until(lambda: server.started)
    try:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
            async with client.get("/") as stream:
                assert await stream.content.readline() == b"one\n"
                first_chunk_read.set()
                assert await stream.content.read() == b"two\n"
            async with client.ws_connect("/ws") as socket:
                for text in "abc":
                    await socket.send_str(text)
                    assert await socket.receive_str() == text
            with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
                await client.ws_connect("/ws")
            assert refused.value.status == 429
    finally:
        server.should_exit = True
        await serving
