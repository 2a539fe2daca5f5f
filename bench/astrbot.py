"""What botweir adds to a message in real AstrBot, beside bare AstrBot.

Several AstrBots run at once and take the same messages in shuffled turns. The second bare one shows
how far two equal processes differ. The mock LLM answers at once, so a reply is all AstrBot's own time.
"""

import asyncio
import random
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from bench.report import table
from botweir import Weir
from botweir.budget.meters import Call
from tests.support.astrbot import BOTWEIR, PLUGIN, PROBE, Rig

PAST_CALLS, BATCH, GROUPS = 1_000_000, 2000, 1000
SECONDS, MEMBERS, CHATTER = 50, 10, 20
DETAIL_MS = 47 * 3_600_000

# Every limit is checked, and none is reached.
ROOMY = {
    "daily_token_limit": "1B",
    "user_daily_token_limit": "1B",
    "event_limit": {"rate": 10_000, "capacity": 10_000},
    "send_limit": {"rate": 10_000, "capacity": 10_000},
    "commands": [{"name": "bp", "capacity": 10_000, "refill_period": 20, "scope": "user"}],
    "loop_breaker": {"fast_turns": 10_000, "tireless_turns": 10_000},
}
SHAPES = [(scope, unit) for scope in ("global", "group", "member", "user") for unit in ("tokens", "cost")]
TEN_BUDGETS = ROOMY | {
    "budgets": [
        {"scope": scope, "unit": unit, "period": "month", "limit": "1B" if unit == "cost" else "1000B"}
        for scope, unit in SHAPES
    ],
    "prices": [{"model": "main", "input": 2, "output": 3}],
}


async def store_past_calls(root):
    """Within the time that detail is kept, so that every one stays a row."""
    async with Weir({}, root / "data" / "plugin_data" / PLUGIN) as weir:
        first, calendar = weir.clock.now() - DETAIL_MS, weir.rules.calendar
        for start in range(0, PAST_CALLS, BATCH):
            times = {n: first + n * DETAIL_MS // PAST_CALLS for n in range(start, start + BATCH)}
            calls = [
                Call(str(n), at, calendar.window("day", at).start, *who(n), "main", "chat", 900, 0, 100, None)
                for n, at in times.items()
            ]
            await weir.store.book(f"past-{start}", calls)


def who(n):
    """Groups take turns, a hundred calls from ten members at a time."""
    return str(1 + n // 100 % GROUPS), str(1 + n // 10 % (10 * GROUPS))


async def round_trip(rig, group, user, text):
    """Milliseconds from a message to its answer."""
    answered = asyncio.Event()

    async def on_reply(reply):
        answered.set()

    rig.qq.on_reply = on_reply
    began = time.monotonic()
    await rig.qq.say(group, user, text, at=not text.startswith("/"))
    await asyncio.wait_for(answered.wait(), 60)
    elapsed = rig.qq.replies[-1].at - began
    await rig.drain()  # what AstrBot does afterwards must not slow the next one down
    return elapsed * 1000


async def chatter(rig, group):
    """CPU milliseconds for a message that is not meant for the bot."""
    before = (await rig.api("/api/plug/probe/state"))["cpu"]
    for user in range(1, CHATTER + 1):
        await rig.qq.say(group, user, "just talking", at=False)
    await rig.drain()
    return ((await rig.api("/api/plug/probe/state"))["cpu"] - before) * 1000 / CHATTER


async def measure(rigs):
    samples = {name: {"chatter": [], "command": [], "reply": []} for name in rigs}
    dice, deadline, rounds = random.Random(1), time.monotonic() + SECONDS, 0
    while time.monotonic() < deadline:
        group = user = 1 + rounds % MEMBERS
        rounds += 1
        for name in dice.sample(list(rigs), len(rigs)):
            rig, own = rigs[name], samples[name]
            own["command"].append(await round_trip(rig, group, user, "/bp"))
            own["reply"].append(await round_trip(rig, group, user, "hello"))
            if rounds % 5 == 1:
                own["chatter"].append(await chatter(rig, GROUPS + group))
    for rig in rigs.values():
        assert len(rig.llm.calls) == rounds
    return samples, rounds


def beside(own, bare):
    """The median, and the median difference from the same round of bare AstrBot."""
    added = statistics.median(mine - theirs for mine, theirs in zip(own, bare, strict=True))
    return f"{statistics.median(own):.2f} ({added:+.2f}, {added / statistics.median(bare):+.1%})"


async def main():
    async with AsyncExitStack() as stack:
        stored = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        await store_past_calls(stored)
        rigs = {
            "Bare AstrBot": Rig({PROBE: None}),
            "Bare AstrBot, again": Rig({PROBE: None}),
            "botweir, two budgets": Rig({PROBE: None, BOTWEIR: ROOMY}),
            "botweir, ten budgets": Rig({PROBE: None, BOTWEIR: TEN_BUDGETS}),
            f"botweir, {PAST_CALLS:,} calls stored": Rig({PROBE: None, BOTWEIR: ROOMY}, root=stored),
        }
        await asyncio.gather(*map(stack.enter_async_context, rigs.values()))
        samples, rounds = await measure(rigs)
    bare = samples["Bare AstrBot"]
    table(
        f"A message in AstrBot, in ms (added to bare AstrBot); medians of {rounds} rounds",
        ("", "Chatter, CPU", "Limited command, round trip", "LLM reply, round trip"),
        [(name, *(beside(own[kind], bare[kind]) for kind in own)) for name, own in samples.items()],
    )


if __name__ == "__main__":
    asyncio.run(main())
