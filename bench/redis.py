"""Decisions a second on one Redis, beside limits and throttled-py; and budget admissions a second."""

import asyncio
import statistics
import tempfile
import time
from itertools import count

import limits
import limits.aio.storage
import limits.aio.strategies
import throttled.asyncio as throttled

from bench.report import table
from botweir import Caller, Usage, Weir
from tests.support.redis import RedisServer

ROUNDS, SECONDS = 5, 0.6
CAPACITY = 10**6  # and as many again each minute, so every decision is a write
CLIENTS = [f"10.0.{n // 250}.{n % 250}" for n in range(10_000)]


async def per_second(work, callers):
    numbers, end = count(), time.perf_counter() + SECONDS

    async def caller():
        while time.perf_counter() < end:
            await work(next(numbers))

    began = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    return next(numbers) / (time.perf_counter() - began)


def deciders(weir, url):
    """Each takes a client's address. The peers use their quickest strategies."""
    storage = limits.aio.storage.RedisStorage(f"async+{url}", implementation="redispy")
    window, rule = (
        limits.aio.strategies.FixedWindowRateLimiter(storage),
        limits.RateLimitItemPerMinute(CAPACITY),
    )
    store = throttled.RedisStore(server=url)
    buckets = {
        kind: throttled.Throttled(using=kind, quota=throttled.per_min(CAPACITY), store=store)
        for kind in ("token_bucket", "fixed_window")
    }
    return {
        "botweir": weir.traffic.admit_http,
        "limits": lambda client: window.hit(rule, client),
        **{f"throttled-py {kind}": bucket.limit for kind, bucket in buckets.items()},
    }


async def decisions(weir, url):
    contenders, rows = deciders(weir, url), []
    for callers, keys in ((64, len(CLIENTS)), (64, 1), (1, len(CLIENTS))):
        rates = {name: [] for name in contenders}
        for _ in range(ROUNDS):
            for name, decide in contenders.items():
                rates[name].append(await per_second(lambda n: decide(CLIENTS[n % keys]), callers))  # noqa: B023
        ours, *peers = map(statistics.median, rates.values())
        rows.append(
            [callers, f"{keys:,}", *(f"{r:,.0f}" for r in (ours, *peers)), f"{ours / max(peers):.2f}x"]
        )
    table("Decisions a second on one Redis", ["Callers", "Keys", *contenders, "Against the best"], rows)


async def admissions(weir):
    rows = []
    for groups in (1, 1000):

        async def call(n):
            async with weir.meter(Caller(n % groups, n % 200), "main", "hello") as metered:  # noqa: B023
                metered.report(Usage(90, 0, 10))

        rates = [statistics.median([await per_second(call, n) for _ in range(ROUNDS)]) for n in (64, 1)]
        rows.append([f"{groups:,}", *(f"{rate:,.0f}" for rate in rates)])
    table("Calls held and settled a second, on Redis", ["Groups", "64 callers", "One caller"], rows)


async def main(url):
    settings = {
        "store": url,
        "daily_token_limit": 10**12,
        "http_limit": {"capacity": CAPACITY, "refill": CAPACITY},
    }
    with tempfile.TemporaryDirectory() as folder:
        async with Weir(settings, folder) as weir:
            await decisions(weir, url)
            await admissions(weir)
            assert weir.store.healthy and not weir.problems.current, weir.problems.current


if __name__ == "__main__":
    with RedisServer() as server:
        asyncio.run(main(server.url))
