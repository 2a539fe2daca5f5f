"""What botweir adds to a message in real AstrBot, with `monthly_budget` and ten other budgets in force.

One AstrBot takes each message twice, in shuffled order: once with botweir's hooks at work, and once with
them passing everything through (see _stopwatch.py). A figure is the median difference within such pairs,
with half the width of its 95% confidence interval. CPU time is that of the whole process while the event
lasts, so it has the hooks in the HTTP client, the ledger's thread, and what botweir does to the caches.
The model takes just long enough for each call to leave a checkpoint, as every real call does.

`python -m bench.astrbot 1000000` stores a million calls beforehand, which takes minutes.
"""

import asyncio
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from uv import find_uv_bin

from bench.ledger import FIRST_GROUP, fill
from bench.report import table
from botweir import Weir
from tests.support.astrbot import BOTWEIR, PLATFORM_ID, PLUGIN, PROBE, Rig, environment
from tests.support.llm import Answer

PAST_CALLS, SECONDS, MODEL_SECONDS, TURNS = 100_000, 100, 0.055, 100
GUARDED, UNGUARDED = 10_001, 10_002
STOPWATCH = str(Path(__file__).with_name("_stopwatch.py"))
PRELUDE = f"names = {{}}; exec(open({STOPWATCH!r}).read(), names); names['start']('{UNGUARDED}')"

SHAPES = [(scope, unit) for scope in ("global", "group", "member", "user") for unit in ("tokens", "cost")]
# Every limit is checked, and none is reached.
SETTINGS = {
    "monthly_budget": 10**6,
    "daily_token_limit": "1000B",
    "user_daily_token_limit": "1000B",
    "budgets": [
        {"scope": scope, "unit": unit, "period": "month", "limit": "1B" if unit == "cost" else "1000B"}
        for scope, unit in SHAPES
    ],
    "prices": [{"model": "main", "input": 2, "output": 3}],
    "event_limit": {"rate": 10_000, "capacity": 10_000},
    "send_limit": {"rate": 10_000, "capacity": 10_000},
    "commands": [{"name": "bp", "capacity": 10_000, "refill_period": 120, "scope": "user"}],
    "loop_breaker": {"fast_turns": 10_000, "tireless_turns": 10_000, "endless_turns": 10_000},
}

TURN = [
    {"role": "user", "content": [{"type": "text", "text": "明天天气怎么样？" * 3}] * 2},
    {"role": "assistant", "content": [{"type": "text", "text": "明天多云，午后有雨。" * 15}]},
]
# Each kind's text, and how many turns are stored before it if it is for the model.
KINDS = {
    "Chatter": ("just talking", None),
    "Limited command": ("/bp", None),
    "LLM reply": ("hello", 1),
    f"Reply after {TURNS} turns": ("hello", TURNS),
}


async def store_turns(rig, turns):
    session = f"{PLATFORM_ID}:GroupMessage:{FIRST_GROUP}"
    for row in rig.sql("SELECT conversation_id FROM conversations WHERE user_id = ?", session):
        conversation = {"user_id": session, "cid": row["conversation_id"], "history": TURN * turns}
        assert (await rig.api("/api/conversation/update_history", conversation))["status"] == "ok"


async def send(rig, laps, user, text, turns):
    """Milliseconds of CPU, and until the answer."""
    if turns:
        await store_turns(rig, turns)
    first, began = len(rig.qq.replies), time.monotonic()
    await rig.qq.say(FIRST_GROUP, user, text, at=bool(turns))
    async with asyncio.timeout(60):
        while not (lap := laps.readline()):
            await asyncio.sleep(0.005)
    if not (turns or text.startswith("/")):
        return int(lap) / 1e6, None
    [reply] = await rig.until(lambda: rig.qq.replies[first:])
    assert reply.text in ("ok", "bp done"), reply
    return int(lap) / 1e6, (reply.at - began - MODEL_SECONDS * bool(turns)) * 1000


async def measure(rig):
    """For each kind of message, pairs of samples: with botweir, and without."""
    dice, pairs, calls = random.Random(1), defaultdict(list), 0
    with (rig.root / "laps").open() as laps:
        await send(rig, laps, GUARDED, "hello", 1)
        before, deadline = await calls_booked(rig), time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            for kind, (text, turns) in KINDS.items():
                order = dice.sample((GUARDED, UNGUARDED), 2)
                samples = {user: await send(rig, laps, user, text, turns) for user in order}
                pairs[kind].append((samples[GUARDED], samples[UNGUARDED]))
                calls += bool(turns)
    assert await calls_booked(rig) - before == calls, "one call of each pair is to be metered"
    return pairs


async def calls_booked(rig):
    newest = await rig.admin("calls", group_id=FIRST_GROUP, limit=1000)
    return sum(call["excerpt"] == "hello" for call in newest["calls"])


def median(samples):
    ordered = sorted(samples)
    rank = max(0, int(len(ordered) / 2 - math.sqrt(len(ordered))))
    return f"{statistics.median(ordered):.2f} ± {(ordered[-1 - rank] - ordered[rank]) / 2:.2f}"


def figures(pairs):
    for samples in zip(*(zip(*pair, strict=True) for pair in pairs), strict=True):
        if None in samples[0]:
            yield from ("", "")
        else:
            yield f"{statistics.median(bare for _, bare in samples):.1f}"
            yield median(guarded - bare for guarded, bare in samples)


def install_requirements(folder):
    """As AstrBot does for a user, but apart from the environment that the tests share."""
    packages = Path(folder, "packages")
    install = [find_uv_bin(), "pip", "install", "-q", "-p", environment(), "--target", packages]
    subprocess.run([*install, "-r", BOTWEIR / "requirements.txt"], check=True)
    return str(packages)


async def main(past_calls=PAST_CALLS):
    with tempfile.TemporaryDirectory() as folder:
        data_dir = Path(folder, "data", "plugin_data", PLUGIN)
        data_dir.mkdir(parents=True)
        # Within the two days that detail is kept, so that every call stays a row.
        fill(data_dir, past_calls, days=1, day_start=0)
        async with Weir(SETTINGS, data_dir) as weir:
            await weir.pricing.keep_up()  # or the first start's pricing would be timed as replies
        prelude = f"import sys; sys.path.append({install_requirements(folder)!r})\n{PRELUDE}"
        async with Rig({PROBE: None, BOTWEIR: SETTINGS}, root=Path(folder), prelude=prelude) as rig:
            rig.llm.script = lambda body: Answer(delay=MODEL_SECONDS)
            pairs = await measure(rig)
    table(
        f"AstrBot {rig.version} with {past_calls:,} calls stored: ms, from {len(pairs['Chatter'])} pairs",
        ("Message", "AstrBot's CPU", "Added", "Time to the answer, less the model's", "Added"),
        [(kind, *figures(samples)) for kind, samples in pairs.items()],
    )


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
