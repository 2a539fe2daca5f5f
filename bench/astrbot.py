"""What botweir adds to a message in real AstrBot.

Several AstrBots run at once and take the same messages in shuffled turns. The first table is the CPU time
of botweir's own code (see _stopwatch.py), which repeats closely. The second is the round trip beside
bare AstrBot, which also has the wait for the ledger. The control row shows what the measuring itself
costs; it is not taken off the other rows. The mock LLM answers at once.
"""

import asyncio
import math
import random
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

from bench.ledger import FIRST_GROUP, fill
from bench.report import table
from botweir import Weir
from tests.support.astrbot import BOTWEIR, PLATFORM_ID, PLUGIN, PROBE, Rig

PAST_CALLS, SECONDS, GROUPS, FIRST_MEMBER = 1_000_000, 45, 5, 10_001
LONG_TURNS = 100
BARE = "Bare AstrBot"
STOPWATCH = str(Path(__file__).with_name("_stopwatch.py"))

# Every limit is checked, and none is reached.
ROOMY = {
    "daily_token_limit": "1000B",
    "user_daily_token_limit": "1000B",
    "event_limit": {"rate": 10_000, "capacity": 10_000},
    "send_limit": {"rate": 10_000, "capacity": 10_000},
    "commands": [{"name": "bp", "capacity": 10_000, "refill_period": 120, "scope": "user"}],
    "loop_breaker": {"fast_turns": 10_000, "tireless_turns": 10_000, "endless_turns": 10_000},
}
SHAPES = [(scope, unit) for scope in ("global", "group", "member", "user") for unit in ("tokens", "cost")]
TEN_BUDGETS = ROOMY | {
    "budgets": [
        {"scope": scope, "unit": unit, "period": "month", "limit": "1B" if unit == "cost" else "1000B"}
        for scope, unit in SHAPES
    ],
    "prices": [{"model": "main", "input": 2, "output": 3}],
}

LONG_GROUP = FIRST_GROUP + GROUPS
LONG_HISTORY = [
    {"role": "user", "content": [{"type": "text", "text": "明天天气怎么样？" * 3}] * 2},
    {"role": "assistant", "content": [{"type": "text", "text": "明天多云，午后有雨。" * 15}]},
] * LONG_TURNS


class Bot:
    """One AstrBot and its samples, in milliseconds by kind of message."""

    def __init__(self, settings=None, root=None, *, hollow=False):
        plugins = {PROBE: None} | ({BOTWEIR: settings} if settings else {})
        prelude = f"names = {{}}; exec(open({STOPWATCH!r}).read(), names); names['start']({hollow})"
        self.rig = Rig(plugins, root=root, prelude=prelude)
        self.has_botweir = bool(settings)
        self.own, self.round_trips = defaultdict(list), defaultdict(list)

    async def start(self, stack):
        await stack.enter_async_context(self.rig)
        self._laps = stack.enter_context((self.rig.root / "laps").open())
        for group in range(FIRST_GROUP, LONG_GROUP + 1):
            await self.send("warm-up", group, FIRST_MEMBER, "hello", at=True)

    async def set_long_history(self):
        """Every time, or it would grow with the rounds."""
        session = f"{PLATFORM_ID}:GroupMessage:{LONG_GROUP}"
        [row] = self.rig.sql("SELECT conversation_id FROM conversations WHERE user_id = ?", session)
        conversation = {"user_id": session, "cid": row["conversation_id"], "history": LONG_HISTORY}
        assert (await self.rig.api("/api/conversation/update_history", conversation))["status"] == "ok"

    async def send(self, kind, group, user, text, *, at=False):
        qq = self.rig.qq
        first, began = len(qq.replies), time.monotonic()
        await qq.say(group, user, text, at=at)
        async with asyncio.timeout(60):
            while not (lap := self._laps.readline()):
                await asyncio.sleep(0.002)
        assert int(lap) or not self.has_botweir, f"botweir is not being timed:\n{self.rig.log()[-3000:]}"
        self.own[kind].append(int(lap) / 1e6)
        if at or text.startswith("/"):
            [reply] = qq.replies[first:]
            assert reply.text in ("ok", "bp done"), reply
            self.round_trips[kind].append((reply.at - began) * 1000)


LONG_REPLY = f"LLM reply after {LONG_TURNS} turns"
KINDS = CHATTER, COMMAND, REPLY, _ = "Chatter", "Limited command", "LLM reply", LONG_REPLY


async def measure(bots):
    dice, deadline, rounds = random.Random(1), time.monotonic() + SECONDS, 0
    while time.monotonic() < deadline:
        group, user = FIRST_GROUP + rounds % GROUPS, FIRST_MEMBER
        for bot in dice.sample(bots, len(bots)):
            await bot.send(CHATTER, group, user, "just talking")
            await bot.send(COMMAND, group, user, "/bp")
            await bot.send(REPLY, group, user, "hello", at=True)
            if rounds % 4 == 0:
                await bot.set_long_history()
                await bot.send(LONG_REPLY, LONG_GROUP, FIRST_MEMBER, "hello", at=True)
        rounds += 1
    return rounds


def median(samples, sign=""):
    """With half the width of its 95% confidence interval."""
    ordered = sorted(samples)
    rank = max(0, int(len(ordered) / 2 - math.sqrt(len(ordered))))
    return f"{statistics.median(ordered):{sign}.2f} ± {(ordered[-1 - rank] - ordered[rank]) / 2:.2f}"


def beside(bot, bare, kind):
    if bot is bare:
        return median(bare.round_trips[kind])
    pairs = zip(bot.round_trips[kind], bare.round_trips[kind], strict=True)
    return median([own - theirs for own, theirs in pairs], "+")


async def main():
    async with AsyncExitStack() as stack:
        stored = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        data_dir = stored / "data" / "plugin_data" / PLUGIN
        data_dir.mkdir(parents=True)
        bots = {
            BARE: Bot(),
            "Control: the stopwatch on empty hooks": Bot(ROOMY, hollow=True),
            "botweir, two budgets": Bot(ROOMY),
            "botweir, ten budgets": Bot(TEN_BUDGETS),
            f"botweir, ten budgets, {PAST_CALLS:,} calls stored": Bot(TEN_BUDGETS, stored),
        }
        *fresh, with_past = bots.values()

        async def fill_and_start():
            # Within the two days that detail is kept, so that every call stays a row.
            await asyncio.to_thread(fill, data_dir, PAST_CALLS, days=1, day_start=0)
            async with Weir(TEN_BUDGETS, data_dir) as weir:
                await weir.pricing.keep_up()  # or the first start's pricing would be timed as replies
            await with_past.start(stack)

        async with asyncio.TaskGroup() as starts:
            for start in (fill_and_start(), *(bot.start(stack) for bot in fresh)):
                starts.create_task(start)
        rounds = await measure(list(bots.values()))
    table(
        f"CPU time of botweir's own code for a message, in ms; medians of {rounds} rounds",
        ("", *KINDS),
        [(name, *(median(bot.own[kind]) for kind in KINDS)) for name, bot in bots.items() if bot.has_botweir],
    )
    answered = (COMMAND, REPLY, LONG_REPLY)
    table(
        "From a message to its answer, in ms, and what each adds to the first row",
        ("", *answered),
        [(name, *(beside(bot, bots[BARE], kind) for kind in answered)) for name, bot in bots.items()],
    )


if __name__ == "__main__":
    asyncio.run(main())
