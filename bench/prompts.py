"""What taking a prompt apart adds to a reply after 100 turns, and a context cap's saving, replayed."""

import asyncio
import tempfile
import time
from pathlib import Path

from botweir import Caller, Weir
from botweir.budget.meters import Call
from botweir.guard.calls.prompts import Prompts
from botweir.llm.parts import Prompt
from botweir.llm.request import Request
from botweir.llm.size import counted, dense_in, size_with, take_apart
from tests.breakdown.talk import OPEN, Talk, get

from .report import table

TURNS, LATER, ROUNDS = 100, 10, 300  # each conversation goes on for LATER turns
TOOLS = [
    {"type": "function", "function": {"name": f"tool_{n}", "description": "Looks it up. " * 20}}
    for n in range(20)
]


def conversation(system, chat, turns):
    """About 100 kB in all, so the advised context cap is tried on it too."""
    messages = [{"role": "system", "content": system + "你是一只猫。" * 400}]
    for turn in range(turns):
        messages += (
            {
                "role": "user",
                "content": [{"type": "text", "text": f"{chat} {turn} " + "今天吃什么好？" * 10}],
            },
            {"role": "assistant", "content": f"{chat} {turn} " + "吃鱼吧，鱼很好吃。" * 25},
        )
    return messages[:-1]


def fastest_tenth(times):
    return sorted(times)[len(times) // 10] * 1e6


async def overhead():
    rest, rows = {"model": "main", "tools": TOOLS}, []
    with tempfile.TemporaryDirectory() as folder:
        async with Weir({}, Path(folder)) as weir:
            demand = weir.meter_request(Caller(1, 7), Request("main")).demand
            call = Call("", 0, 0, "1", "7", "main", "chat", 5000, 20_000, 100, 0)
            for title, changes in (("Steady", False), ("A new system prompt each time", True)):
                prompts, whole, apart = Prompts(weir), [], []
                for number in range(ROUNDS):
                    messages = conversation(
                        str(number * changes), f"{title}{number // LATER}", TURNS + number % LATER
                    )
                    started = time.perf_counter()
                    text, attached = take_apart((messages, rest))
                    size_with(len(data := text.encode()), dense_in(data), counted(attached))
                    between = time.perf_counter()
                    prompts.describe(call, demand, Prompt(messages, rest), ())
                    apart.append(time.perf_counter() - between)
                    whole.append(between - started)
                before, after = fastest_tenth(whole), fastest_tenth(apart)
                rows.append((title, *(f"{figure:.0f}" for figure in (before, after, after - before))))
    table("A prompt after 100 turns", ["Conversation", "Sized (µs)", "Taken apart (µs)", "Added (µs)"], rows)


async def week(cap):
    """The cost of one conversation at a simulated vendor with a cache, and the advice on it."""
    with tempfile.TemporaryDirectory() as folder:
        async with Weir(OPEN | {"context_cap": cap}, Path(folder)) as weir:
            talk = Talk(weir, words=200)
            for _ in range(TURNS):
                await talk.say()
            advice = await get(weir, "advice")
            return float(advice["spent"]), advice["findings"]


async def replay():
    (before, [finding]), (after, _) = await week(""), await week("16k")
    figures = (f"{figure:.3f}" for figure in (before, float(finding["saving"]), before - after))
    table("A context cap of 16k", ["Cost without it", "Predicted saving", "Saved in a replay"], [[*figures]])


if __name__ == "__main__":
    asyncio.run(overhead())
    asyncio.run(replay())
