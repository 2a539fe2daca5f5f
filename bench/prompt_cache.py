"""The tokens that botweir says were lost, and the saving that it predicts, beside a real prompt cache.

Start llama.cpp's server with one slot, and give its URL: `BENCH_LLAMA=http://127.0.0.1:8080`.
Each conversation goes through the `openai` SDK and the client hooks.
"""

import asyncio
import json
import os
import tempfile
from pathlib import Path

from openai import AsyncOpenAI

import botweir
from botweir import Caller, Weir
from botweir.admin.api.routes import AdminApi

from .report import table

TURNS = 12
SETTINGS = {"prices": [{"model": "local", "input": 40, "cached": 8, "output": 0}]}
RULES = "You are a calm cat who likes fish and answers in few words. " * 15


def system(time):
    return f"{RULES} The time is {time:02}. {RULES}"


CASES = {
    "Steady": lambda turn, history: (system(0), history),
    "A clock in the system prompt": lambda turn, history: (system(turn), history),
    "Only the last three turns": lambda turn, history: (system(0), history[-6:]),
}


async def talk(client, case):
    """The tokens of each prompt that the server had to work through."""
    history, fresh = [], []
    for turn in range(TURNS):
        rules, sent = case(turn, history)
        question = {"role": "user", "content": f"Question {turn:02}: " + "what shall we eat today? " * 6}
        messages = [{"role": "system", "content": rules}, *sent, question]
        usage = (await client.chat.completions.create(model="local", messages=messages, max_tokens=1)).usage
        fresh.append(usage.prompt_tokens - usage.prompt_tokens_details.cached_tokens)
        history += question, {"role": "assistant", "content": "Fish would be very good, I think. " * 6}
    return fresh


async def main(url):
    rows, steady = [], None
    with tempfile.TemporaryDirectory() as folder:
        async with (
            Weir(SETTINGS, Path(folder)) as weir,
            AsyncOpenAI(base_url=f"{url}/v1", api_key="-") as llm,
        ):
            botweir.watch_clients(weir)

            async def get(route, group):
                return json.loads((await AdminApi(weir).handle("GET", route, {"group_id": str(group)})).body)

            for group, (title, case) in enumerate(CASES.items(), 1):
                with botweir.calls_for(Caller(group, 7)):
                    fresh = sum((await talk(llm, case))[1:])  # the first is fresh in any case
                where, advice = await get("breakdown", group), await get("advice", group)
                cost = float(where["total"]["cost"])
                steady = steady or (fresh, cost)
                lost = ", ".join(f"{found['tokens']:,} ({found['cause']})" for found in where["cache_breaks"])
                saving = ", ".join(f"{float(finding['saving']):.3f}" for finding in advice["findings"])
                rows.append((title, f"{fresh - steady[0]:,}", lost, f"{cost - steady[1]:.3f}", saving))
    table(
        "A broken cache, beside the same conversation kept steady",
        ["Conversation", "More fresh tokens", "Said to be lost", "More cost", "Predicted saving"],
        rows,
    )


if __name__ == "__main__":
    if url := os.environ.get("BENCH_LLAMA"):
        asyncio.run(main(url))
    else:
        print(__doc__)
