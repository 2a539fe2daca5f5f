"""Whether holds keep both halves of the promise, in a seeded simulation through a real Weir.

Each seed makes up a vendor (its tokenizer, its price for pictures, its speed, how long its model thinks,
a hidden prompt, thinking billed on top of the cap) and a mix of calls with heavy-tailed sizes: short
chat, reasoning, pictures, documents, search and long histories. For half of the seeds, nine calls in ten
are of one kind, as when a group takes up a craze. The same calls then meet each budget in three
ways: as the model's first burst, as a burst after 40 calls of short chat have lulled its margins,
and as steady talk. A burst comes within two seconds; steady talk is a call every ten on average. Time is
virtual, and all settings but the budget are the defaults.

Overshoot is what was billed beyond the limit, in units of the run's dearest call, so up to 1 keeps the
promise. A wait is needless if it lasted over a second although the true costs of all earlier calls that
were not refused left room. A "busy" is needless if the call could have been served once all
was over.
"""

import argparse
import asyncio
import logging
import math
import random
import selectors
import statistics
import tempfile
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from botweir import Caller, Refused, Usage, Weir
from botweir.llm.request import Request

from .report import table

PRICE = {"model": "*", "input": 2, "output": 8}
MORNING_NS = 1_800_000_000 * 10**9
_MOST_TURNS = 1_000_000  # of the loop, at one moment
_THREAD_SECONDS = 120


class Budget(NamedTuple):
    settings: dict
    unit: str
    limit: float
    calls: int
    members: int


def _row(unit, limit):
    row = {"scope": "group", "unit": unit, "limit": limit}
    return {"daily_token_limit": -1, "prices": [PRICE], "budgets": [row]}


BUDGETS = {
    "Group, 1M tokens": Budget({}, "tokens", 1_000_000, 100, 50),
    "Group, 200k tokens": Budget({"daily_token_limit": 200_000}, "tokens", 200_000, 30, 15),
    "Member, 50k tokens": Budget({"user_daily_token_limit": 50_000}, "tokens", 50_000, 8, 1),
    "Group, 5 in money": Budget(_row("cost", 5), "cost", 5, 100, 50),
    "Group, 40 calls": Budget(_row("calls", 40), "calls", 40, 60, 30),
}
ARRIVALS = ("first burst", "later burst", "steady")


@dataclass
class Call:
    content: list
    usage: Usage
    seconds: float
    max_output: int | None = None
    searches: bool = False
    member: int = 1
    waited: float = 0
    had_room: bool = True
    outcome: str = ""

    def amount(self, unit):
        cost = (self.usage.input * PRICE["input"] + self.usage.output * PRICE["output"]) / 10**6
        return {"tokens": self.usage.tokens, "cost": cost, "calls": 1}[unit]


class Vendor:
    KINDS = ("chat", "reasoning", "pictures", "document", "search", "history")

    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.tokens_a_byte = draw.uniform(0.2, 0.45)
        self.picture = draw.choice([258, 1100, 1600, 6000, 25_500, None])  # None: its base64, as text
        self.hidden = draw.choice([0, 0, 0, 300, 6000])
        self.thinks_beyond_cap = draw.random() < 0.25
        self.thinking = draw.choice([1500, 4000, 12_000, 30_000])
        self.longest = draw.choice([16_384, 32_768, 65_536])
        self.tokens_a_second = draw.uniform(30, 200)
        self.mix = [draw.gammavariate(shape, 1) for shape in (3, 0.5, 0.4, 0.2, 0.3, 0.6)]
        if draw.random() < 0.5:
            self.mix[draw.randrange(len(self.mix))] += 9 * sum(self.mix)

    def _tail(self, median, sigma, most):
        return int(min(most, self.random.lognormvariate(math.log(median), sigma))) + 1

    def call(self, kind=None):
        draw, tail = self.random, self._tail
        kind = kind or draw.choices(self.KINDS, self.mix)[0]
        length = tail(60_000, 0.9, 500_000) if kind == "history" else tail(2500, 0.8, 20_000)
        sentence = draw.choice(["So, what shall we cook on Friday? ", "今天晚上我们吃什么好呢？"])
        content = [{"type": "text", "text": sentence * (length // len(sentence.encode()) + 1)}]
        prompt = self.hidden + length * self.tokens_a_byte * draw.uniform(0.9, 1.1)
        if kind == "pictures":
            for _ in range(draw.choice([1, 1, 1, 2, 4])):
                data = "A" * tail(120_000, 1, 1_000_000)
                content.append({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}})
                prompt += self.picture * draw.uniform(0.4, 1.4) if self.picture else len(data) * 0.7
        elif kind == "document":
            data = "A" * tail(400_000, 1.2, 5_000_000)
            content.append({"type": "file", "file": {"file_data": f"data:application/pdf;base64,{data}"}})
            prompt += tail(15_000, 1.1, 200_000)
        elif kind == "search":
            prompt += tail(8000, 1.1, 200_000)
        cap = draw.choice([None, None, None, 4096, 128_000])
        output = tail(self.thinking, 0.9, self.longest) if kind == "reasoning" else tail(200, 1, 4000)
        if cap and not self.thinks_beyond_cap:
            output = min(output, cap)
        seconds = 1 + prompt / 20_000 + output / self.tokens_a_second
        return Call(content, Usage(int(prompt), 0, output), seconds, cap, kind == "search")


class VirtualLoop(asyncio.SelectorEventLoop):
    """Skips to the next timer, but only once no thread is at work: threads take no virtual time.

    What would never end raises TimeoutError, since a test's own timeout may land in a task and be lost.
    """

    def __init__(self, longest=7 * 86_400):
        self.now = 0.0
        self._longest, self._stores, self._jobs, self._turns = longest, [], set(), 0
        selector = selectors.DefaultSelector()
        selector.select = partial(self._skip, selector.select)
        super().__init__(selector)

    def time(self):
        return self.now

    def weir(self, settings, folder):
        weir = Weir({"timezone": "UTC", **settings}, folder, clock=lambda: MORNING_NS + int(self.now * 1e9))
        self._stores.append(weir.store)
        return weir

    def run_in_executor(self, *args):
        job = super().run_in_executor(*args)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job

    def _skip(self, select, timeout):
        self._turns += 1
        if self._turns > _MOST_TURNS or self.now > self._longest:
            self._turns, self._longest = 0, 2 * self._longest  # so that the tasks can still be cancelled
            raise TimeoutError(f"The simulation does not end: it is at {self.now} s")
        if timeout == 0:
            return select(0)
        writers = (store.writer for store in self._stores if hasattr(store, "writer"))
        if timeout is None or self._jobs or any(writer._sent for writer in writers):
            for _ in range(10 * _THREAD_SECONDS):  # short waits outlive a wake-up that is lost or false
                if (events := select(0.1)) or self._ready:
                    return events
            raise TimeoutError("The simulation waits for something that does not come")
        self.now += timeout
        self._turns = 0
        return []


def meter(weir, caller, call):
    messages = [{"role": "user", "content": call.content}]
    request = Request("model", messages, max_output=call.max_output, fetches_input=call.searches)
    return weir.meter_request(caller, request)


async def make(weir, call, group=1):
    loop = asyncio.get_running_loop()
    arrival = loop.time()
    try:
        async with meter(weir, Caller(group, call.member), call) as metered:
            call.waited, call.outcome = loop.time() - arrival, "served"
            await asyncio.sleep(call.seconds)
            metered.report(call.usage)
    except Refused as refused:
        call.waited, call.outcome = loop.time() - arrival, refused.reason


async def _play(seed, budget, arrival, folder):
    vendor = Vendor(seed)
    calls = [vendor.call() for _ in range(budget.calls)]
    async with asyncio.get_running_loop().weir(budget.settings, folder) as weir:
        if arrival != "first burst":
            for group in range(100, 140):
                await make(weir, vendor.call("chat"), group)
        async with asyncio.TaskGroup() as tasks:
            for index, call in enumerate(calls):
                gap = 10 if arrival == "steady" else 2 / len(calls)
                await asyncio.sleep(vendor.random.expovariate(1 / gap))
                earlier = (other for other in calls[:index] if other.outcome in ("", "served"))
                call.had_room = sum(other.amount(budget.unit) for other in earlier) < budget.limit
                call.member = 1 + index % budget.members
                tasks.create_task(make(weir, call))
    return calls


class Result(NamedTuple):
    overshoot: float
    billed: float  # as a share of the limit
    calls: int
    needless_waits: list[float]
    needless_busy: int


def simulate(seed, budget, arrival):
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner(loop_factory=VirtualLoop) as runner:
        calls = runner.run(_play(seed, budget, arrival, folder))
    amounts = [call.amount(budget.unit) for call in calls if call.outcome == "served"]
    busy = [call.amount(budget.unit) for call in calls if call.outcome == "busy"]
    before_each_busy = list(accumulate(busy, initial=sum(amounts)))[:-1]
    return Result(
        max(0, sum(amounts) - budget.limit) / max(amounts),
        sum(amounts) / budget.limit,
        len(calls),
        [call.waited for call in calls if call.had_room and call.waited > 1],
        sum(total < budget.limit for total in before_each_busy),
    )


def _summary(results):
    calls = sum(result.calls for result in results)
    waits = [wait for result in results for wait in result.needless_waits]
    return (
        f"{max(result.overshoot for result in results):.2f}",
        f"{sum(result.overshoot > 1 for result in results)} of {len(results)}",
        f"{len(waits) / calls:.1%}",
        f"{statistics.median(waits or [0]):.0f}",
        f"{sum(result.needless_busy for result in results) / calls:.1%}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1040), metavar=("FROM", "TO"))
    logging.disable()  # virtual time looks like a clock that jumps
    seeds = range(*parser.parse_args().seeds)
    header = (
        "Budget",
        "Calls come as",
        "Worst overshoot",
        "Runs over 1",
        "Needless waits",
        "Median (s)",
        "Needless busy",
    )
    rows = [
        (name, arrival, *_summary([simulate(seed, budget, arrival) for seed in seeds]))
        for name, budget in BUDGETS.items()
        for arrival in ARRIVALS
    ]
    table("Holds", header, rows)


if __name__ == "__main__":
    main()
