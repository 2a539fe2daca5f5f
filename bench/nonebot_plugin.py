"""The time that the plugin adds to a message in NoneBot2, with `monthly_budget` and ten other budgets.

Two bots, one with the plugin and one without, take turns. Each gets events through its real OneBot
adapter, with QQ and the model answering at once. The figure is CPU time, all threads included.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench.core import PRICES, SHAPES
from bench.report import table

ROUNDS, MESSAGES = 9, 40
WORK = {
    "Chat that the bot ignores": "good morning",
    "A limited command and its reply": "/bp",
    "A metered model call and its reply": "/ask what is a weir?",
}
PLENTY = {"rate": 10**6, "capacity": 10**6}
SETTINGS = {
    "monthly_budget": 10**6,
    "daily_token_limit": 10**9,
    "budgets": [
        {"scope": scope, "unit": unit, "period": "month", "limit": 10**9} for scope, unit in SHAPES[:9]
    ],
    "prices": PRICES,
    "commands": [{"name": "bp", "capacity": 10**6, "refill_period": 60, "scope": "user"}],
    "event_limit": PLENTY,
    "send_limit": PLENTY,
    "loop_breaker": {"fast_turns": 10**6, "tireless_turns": 10**6, "endless_turns": 10**6},
}


def run_bot(guarded):
    """For each line of input, handle that message many times and print the microseconds for one."""
    import nonebot
    from nonebot.adapters.onebot.v11 import Adapter, Bot

    nonebot.init(driver="~none", log_level="ERROR")
    driver, replies = nonebot.get_driver(), []

    class Instant(Adapter):
        async def _call_api(self, bot, api, **data):
            replies.append(api)
            return {"message_id": 1}

    plugin = nonebot.load_plugin("nonebot_plugin_botweir").module if guarded else None
    best, ask = nonebot.on_command("bp", block=True), nonebot.on_command("ask", block=True)

    @best.handle()
    async def _():
        await best.send("scores")

    @ask.handle()
    async def _():
        if plugin:
            async with plugin.meter("main", [{"role": "user", "content": "what is a weir?"}]) as call:
                call.report({"prompt_tokens": 900, "completion_tokens": 100})
        await ask.send("a low dam")

    async def serve():
        bot = Bot(Instant(driver), "10000")
        while text := (await asyncio.to_thread(sys.stdin.readline)).strip():
            events = [Adapter.json_to_event(message(number, text)) for number in range(MESSAGES)]
            replies.clear()
            began = time.process_time()
            for event in events:
                await bot.handle_event(event)
            spent = time.process_time() - began
            assert len(replies) == (MESSAGES if text.startswith("/") else 0)
            print("took", spent / MESSAGES * 1e6, flush=True)

    @driver.on_startup
    async def _():
        driver.serving = asyncio.create_task(serve())
        driver.serving.add_done_callback(lambda _: driver.exit())

    nonebot.run()


def message(number, text):
    return {
        "post_type": "message",
        "message_type": "group",
        "sub_type": "normal",
        "time": 1,
        "self_id": 10000,
        "message_id": number,
        "group_id": 1 + number % 20,
        "user_id": 1 + number,
        "font": 0,
        "sender": {"nickname": "someone", "role": "member"},
        "message": [{"type": "text", "data": {"text": text}}],
        "raw_message": text,
    }


def microseconds(bot, text):
    print(text, file=bot.stdin, flush=True)
    return next(float(line.split()[1]) for line in bot.stdout if line.startswith("took"))


def main():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder, "botweir.yaml").write_text(json.dumps(SETTINGS))
        bots = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", f"from bench.nonebot_plugin import run_bot; run_bot({guarded})"],
                    cwd=folder,
                    env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for guarded in (False, True)
        ]
        rows = []
        for name, text in WORK.items():
            pairs = [[microseconds(bot, text) for bot in bots] for _ in range(ROUNDS)]
            figures = [*zip(*pairs, strict=True), [guarded - bare for bare, guarded in pairs]]
            rows.append([name, *(f"{statistics.median(figure):.0f}" for figure in figures)])
    table("NoneBot2: µs of CPU for a message", ["Message", "Bare", "With botweir", "Added"], rows)


if __name__ == "__main__":
    main()
