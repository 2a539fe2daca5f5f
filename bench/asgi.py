"""The time that the per-IP middleware adds to a request, beside slowapi's faster middleware.

One Starlette app is called directly, with no server, by 1,000 clients whose requests are all
allowed. Behind a proxy, one more row has only new clients, whose addresses must be parsed.
The variants take turns in short rounds, and the median of the added time counts.
"""

import asyncio
import statistics
import time
from ipaddress import ip_address
from itertools import count, islice

from slowapi import Limiter
from slowapi.middleware import SlowAPIASGIMiddleware
from slowapi.util import get_remote_address
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from botweir.asgi import RateLimitMiddleware

from .report import table

ROUNDS = 30
CLIENTS = 1000
CAPACITY = 100
HEADERS = [(b"host", b"bot.example"), (b"accept", b"*/*"), (b"user-agent", b"bench")]
PEER = "slowapi"


async def hello(request):
    return PlainTextResponse("hello")


def application(middleware=None, **options):
    app = Starlette(routes=[Route("/", hello)])
    if middleware:
        app.add_middleware(middleware, **options)
    return app


def slowapi(headers):
    app = application(SlowAPIASGIMiddleware)
    limit = f"{CAPACITY}/hour"
    app.state.limiter = Limiter(get_remote_address, default_limits=[limit], headers_enabled=headers)
    return app


def botweir(**options):
    return application(RateLimitMiddleware, capacity=CAPACITY, refill=1, **options)


def request(peer, *headers):
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b""}
    return {**scope, "client": (peer, 50000), "headers": [*HEADERS, *headers]}


async def receive():
    return {"type": "http.request"}


async def send(message):
    assert message.get("status", 200) == 200


async def microseconds_a_request(app, scopes):
    started = time.thread_time_ns()
    for scope in scopes:
        await app(dict(scope), receive, send)
    return (time.thread_time_ns() - started) / len(scopes) / 1000


async def main():
    addresses = [f"198.18.{number // 250}.{number % 250}" for number in range(CLIENTS)]
    direct = [request(address) for address in addresses]
    ipv6 = [request(f"2001:db8:{number:x}::1") for number in range(CLIENTS)]
    proxied = [request("10.0.0.1", (b"x-forwarded-for", address.encode())) for address in addresses]
    strangers = (
        request("10.0.0.1", (b"x-forwarded-for", str(ip_address("198.18.0.0") + n).encode())) for n in count()
    )
    variants = {
        "botweir": (botweir(), direct),
        "botweir, IPv6": (botweir(), ipv6),
        "botweir, behind a proxy": (botweir(trusted_proxies=["10.0.0.0/8"]), proxied),
        "botweir, behind a proxy, new clients": (botweir(trusted_proxies=["10.0.0.0/8"]), strangers),
        PEER: (slowapi(headers=False), direct),
        f"{PEER}, with headers": (slowapi(headers=True), direct),
    }
    bare = application()
    added = {name: [] for name in variants}
    for _ in range(ROUNDS):
        for name, (app, clients) in variants.items():
            scopes = list(islice(clients, CLIENTS))
            baseline = await microseconds_a_request(bare, scopes)
            added[name].append(await microseconds_a_request(app, scopes) - baseline)
    median = {name: statistics.median(times) for name, times in added.items()}
    peers = [name for name in median if name.startswith(PEER)]
    rows = [
        [name, f"{ours:.2f}", *(f"{median[peer] / ours:.1f}x" for peer in peers)]
        for name, ours in median.items()
    ]
    header = ["Middleware", "Added µs", *(f"Less than {peer}" for peer in peers)]
    table("ASGI middleware (botweir always sends headers)", header, rows)


if __name__ == "__main__":
    asyncio.run(main())
