"""Replies a day under the default limit, in a group that talks until it is stopped, by context cap."""

import asyncio
import logging
import tempfile
from pathlib import Path

from botweir import Caller, Refused, Usage, Weir
from botweir.llm.size import estimate, size_of
from botweir.testing import ManualClock

DAYS = 7
# In tokens. As in AstrBot with its default settings, there is one conversation, and no turn is ever dropped.
SYSTEM, QUESTION, ANSWER = 2700, 60, 190


def message(role: str, tokens: int) -> dict[str, str]:
    return {"role": role, "content": "word" * tokens}


async def replies(weir: Weir, history: list[dict[str, str]]) -> int:
    count = 0
    while True:
        question = message("user", QUESTION)
        try:
            async with weir.meter(Caller(1, 7), "main", messages=[*history, question]) as call:
                call.report(Usage(estimate(size_of(call.messages)), 0, ANSWER))
        except Refused:
            return count
        history += question, message("assistant", ANSWER)
        count += 1


async def week(cap: str) -> list[int]:
    clock, history, days = ManualClock(), [message("system", SYSTEM)], []
    with tempfile.TemporaryDirectory() as folder:
        async with Weir({"context_cap": cap}, Path(folder), clock=clock) as weir:
            for _ in range(DAYS):
                days.append(await replies(weir, history))
                clock.advance(86_400)
    return days


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # of the clock, which jumps from day to day
    for cap in ("", "32k", "16k", "8k"):
        print(f"| {cap or 'None'} | {' | '.join(map(str, asyncio.run(week(cap))))} |")
