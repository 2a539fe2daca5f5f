"""The core's features through the library's interface, at two sizes each, and memory under churn.

Calls are made one at a time, so each pays for a commit of its own. `python -m bench.core pacing` prints
only that table.
"""

import asyncio
import gc
import sys
import tempfile
import time
import tracemalloc
from datetime import UTC, datetime

from bench.report import table
from botweir import Caller, Usage, Weir, rate_limit
from botweir.admin.quota.command import quota
from botweir.guard.chat.message import Message
from botweir.llm.trim import trim
from botweir.settings.parse import parse

PRICES = [{"model": "main", "input": 2, "cached": 0.2, "output": 3}]
SHAPES = [
    (scope, unit) for scope in ("global", "group", "member", "user") for unit in ("tokens", "cost", "calls")
]


async def microseconds(work, times):
    """CPU time of all threads for one `work(i)`, the best of three rounds."""
    best = float("inf")
    for round_ in range(3):
        began = time.process_time()
        for i in range(times):
            result = work(round_ * times + i)
            if asyncio.iscoroutine(result):
                await result
        best = min(best, time.process_time() - began)
    return best / times * 1e6


async def with_weir(settings, work, times):
    with tempfile.TemporaryDirectory() as folder:
        async with Weir(settings, folder) as weir:
            return await microseconds(lambda i: work(weir, i), times)


async def call(weir, i, prompt="hello"):
    async with weir.meter(Caller(i % 50, i % 200), "main", prompt) as metered:
        metered.report(Usage(90, 0, 10))


async def metered_with_budgets(count):
    rows = [
        {"scope": scope, "unit": unit, "period": "month", "limit": 10**9}
        for scope, unit in SHAPES[: count - 1]
    ]
    return await with_weir({"budgets": rows, "prices": PRICES}, call, 1000)


async def metered_with_rows_for_other_groups(count):
    rows = [{"scope": "group", "groups": [group], "limit": 10**9} for group in range(count)]
    return await with_weir({"budgets": rows}, call, 1000)


async def metered_prompt(kilobytes):
    """Each call has one message that is new, as a conversation's next turn does."""
    talk = [{"role": "user", "content": f"{n} " + "今天 the weather " * 50} for n in range(kilobytes + 300)]
    settings = {"daily_token_limit": 10**9}
    return await with_weir(settings, lambda weir, i: call(weir, i, talk[i : i + kilobytes]), 100)


async def command(count):
    rows = [{"name": f"c{n}", "capacity": 10**6, "refill_period": 60, "scope": "user"} for n in range(count)]
    return await with_weir(
        {"commands": rows}, lambda weir, i: weir.cooldowns.check(Caller(1, i % 200), [f"c{i % count}"]), 5000
    )


async def event(chats):
    return await with_weir(
        {}, lambda weir, i: weir.messages.arrive(Message(Caller(i % chats, i), "hello", id=str(i))), 20_000
    )


async def decorated(users):
    @rate_limit(10**6, 1, 30, "user")
    async def handler(caller):
        pass

    return await microseconds(lambda i: handler(Caller(1, i % users)), 20_000)


async def trimming(turns):
    pair = [{"role": "user", "content": "问题 " * 20}, {"role": "assistant", "content": "An answer. " * 40}]
    history = [{**each, "content": f"{n} {each['content']}"} for n in range(turns) for each in pair]
    return await microseconds(lambda _: trim(history, 20_000), 5)


async def settings(groups):
    raw = {"groups": [{"group_id": group, "daily_token_limit": "50万"} for group in range(groups)]}
    return await microseconds(lambda _: parse(raw), 3)


async def quota_command(members):
    with tempfile.TemporaryDirectory() as folder:
        async with Weir({"daily_token_limit": -1}, folder) as weir:
            for user in range(members):
                async with weir.meter(Caller(1, user), "main") as metered:
                    metered.report(Usage(90, 0, 10))
            return await microseconds(lambda i: quota(weir, Caller(1, i, is_admin=True), ""), 50)


async def paced_day(people):
    """`monthly_budget` is set, and everyone calls once on one day and twice on the next, in groups of 20."""
    now = int(datetime(2027, 1, 15, 23, 59, tzinfo=UTC).timestamp()) * 10**9

    async def everyone():
        """CPU µs a call, and the milliseconds that each call took."""
        began, waits = time.process_time(), []
        for person in range(people):
            asked = time.perf_counter()
            async with weir.meter(Caller(person // 20, person), "main", "hello") as metered:
                metered.report(Usage(90, 0, 10))
            waits.append((time.perf_counter() - asked) * 1000)
        return (time.process_time() - began) / people * 1e6, waits

    with tempfile.TemporaryDirectory() as folder:
        settings = {"monthly_budget": 1000, "prices": PRICES, "timezone": "UTC"}
        async with Weir(settings, folder, clock=lambda: now) as weir:
            await everyone()
            now += 120 * 10**9
            (first, waits), (second, more) = await everyone(), await everyone()
    return f"{people:,}", f"{first:.0f}", f"{second:.0f}", f"{waits[0]:.1f}", f"{max(waits + more):.1f}"


async def pacing():
    table(
        "Pacing, by people",
        (
            "People",
            "A person's first call of the day (CPU µs)",
            "Their second",
            "The day's very first call (ms)",
            "The slowest call (ms)",
        ),
        [await paced_day(people) for people in (1000, 10_000)],
    )


async def churn():
    """Python's heap after each fifth of a million events, each from a new user in a new chat."""
    row = {"name": "bp", "capacity": 1, "refill_period": 50, "unit": "milliseconds", "scope": "user"}
    heap = []
    with tempfile.TemporaryDirectory() as folder:
        async with Weir({"commands": [row]}, folder) as weir:
            tracemalloc.start()
            for i in range(1, 1_000_001):
                caller = Caller(i, i)
                weir.messages.arrive(Message(caller, "hello"))
                if i % 20 == 0:
                    weir.sending.book(str(i), caller)
                    await weir.cooldowns.check(caller, ["bp"])
                    await asyncio.sleep(0)
                if i % 200_000 == 0:
                    gc.collect()
                    heap.append(f"{tracemalloc.get_traced_memory()[0] / 1e6:.1f}")
            tracemalloc.stop()
    return heap


async def main():
    rows = []
    for name, measure, small, large in (
        ("A metered call, by budgets in force", metered_with_budgets, 1, 10),
        ("A metered call, by per-group budget rows", metered_with_rows_for_other_groups, 50, 500),
        ("A metered call, by kB of prompt", metered_prompt, 100, 1000),
        ("A command check, by rules", command, 50, 500),
        ("An event check, by chats", event, 1000, 10_000),
        ("`@rate_limit`, by users", decorated, 1000, 10_000),
        ("Trimming, by turns", trimming, 500, 5000),
        ("Reading settings, by group rows", settings, 200, 2000),
        ("`/quota`, by members", quota_command, 200, 2000),
    ):
        first, second = await measure(small), await measure(large)
        rows.append((name, f"{small:,}: {first:,.1f}", f"{large:,}: {second:,.1f}", f"{second / first:.1f}x"))
    table("Ten times the input (CPU µs)", ("Work", "Small", "Large", "Growth"), rows)
    await pacing()
    table(
        "Heap over a million events from new users (MB)",
        ("200k", "400k", "600k", "800k", "1M"),
        [await churn()],
    )


if __name__ == "__main__":
    asyncio.run(pacing() if "pacing" in sys.argv else main())
