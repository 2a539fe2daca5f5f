"""Whether a month's money lasts and is shared fairly: real group chat, replayed through a real Weir.

    python -m bench.pacing FOLDER [--varied]

FOLDER holds 31-day months as `*.csv.gz`, with the columns `second`, `group`, `user` and `tokens`. The
published figures use the timing of March and May 2016 in freeCodeCamp's public Gitter history (BSD-3,
© Free Code Camp), with made-up tokens.

Every message is a call, all tokens cost the same, and `monthly_budget` is the only limit. A member-day is
one person in one group on one day. It is shut out if no call passed, and cut short if any was refused. The
best cap is the highest daily cap per member that fits the budget, found with hindsight.
"""

import argparse
import asyncio
import csv
import gzip
import logging
import random
import tempfile
from collections import Counter, defaultdict
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from botweir import Caller, Refused, Usage, Weir

from .report import table

DAY, DAYS = 86_400, 31
MARCH = 1_803_859_200  # of 2027, in UTC
SETTINGS = {"timezone": "UTC", "daily_token_limit": -1, "prices": [{"model": "*", "input": 1, "output": 1}]}


class Said(NamedTuple):
    second: int
    group: str
    user: str
    tokens: int

    @property
    def member_day(self):
        return self.second // DAY, self.group, self.user


class Result(NamedTuple):
    shut_out: float
    cut_short: float
    spent: float  # of the budget
    silent_days: int


def read(path):
    with gzip.open(path, "rt", encoding="utf-8") as rows:
        return [
            Said(int(row["second"]), row["group"], row["user"], int(row["tokens"]))
            for row in csv.DictReader(rows)
        ]


async def replay(month, budget, folder):
    """`budget` is in tokens."""
    second, answered, refused, spent = 0, set(), set(), 0
    settings = SETTINGS | {"monthly_budget": budget / 10**6}
    async with Weir(settings, folder, clock=lambda: (MARCH + second) * 10**9) as weir:
        for said in month:
            second = said.second
            try:
                async with weir.meter(Caller(said.group, said.user), "model", "hello") as call:
                    call.report(Usage(said.tokens, 0, 0))
            except Refused:
                refused.add(said.member_day)
            else:
                answered.add(said.member_day)
                spent += said.tokens
    count = len(answered | refused)
    silent = {day for day, _, _ in refused} - {day for day, _, _ in answered}
    return Result(len(refused - answered) / count, len(refused) / count, spent / budget, len(silent))


def best_cap(month, budget):
    """The part of all member-days that it cuts short."""
    days = defaultdict(list)
    for said in month:
        days[said.member_day].append(said.tokens)
    sums = [list(accumulate(tokens)) for tokens in days.values()]

    def spends(cap):
        return [next((total for total in totals if total >= cap), totals[-1]) for totals in sums]

    low, high = 1, max(totals[-1] for totals in sums) + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if sum(spends(middle)) <= budget else (low, middle)
    return sum(spend < totals[-1] for spend, totals in zip(spends(low), sums, strict=True)) / len(sums)


def _ranked(month, field):
    return [name for name, _ in Counter(getattr(said, field) for said in month).most_common()]


def _only(month, field, names):
    return [said for said in month if getattr(said, field) in names]


def crowds(month, varied):
    yield "As it was", month
    if varied:
        draw, rooms = random.Random(1), _ranked(month, "group")
        yield "Without the largest room", _only(month, "group", rooms[1:])
        yield "The largest room alone", _only(month, "group", rooms[:1])
        yield "A fifth of the people", _only(month, "user", set(_ranked(month, "user")[2::5]))
        yield (
            "Starting 12 days in",
            sorted(s._replace(second=(s.second - 12 * DAY) % (DAYS * DAY)) for s in month),
        )
        yield (
            "Heavier tails",
            [s._replace(tokens=int(s.tokens * draw.lognormvariate(0, 1.2)) + 1) for s in month],
        )


def few(month, varied):
    people = _ranked(month, "user")
    for count in (1, 2, 3):
        yield f"The {count} who wrote most", _only(month, "user", people[:count])
    for count in (1, 3):
        yield (
            f"Every tenth message, by {count}",
            [said._replace(group="1", user=str(people.index(said.user) % count)) for said in month[::10]],
        )
    for rank in range(2, 13) if varied else ():
        alone = _only(month, "user", [people[rank - 1]])
        days = {said.second // DAY + 1 for said in alone}
        yield f"Writer {rank} alone: {len(days)} days, the last on day {max(days)}", alone


def _row(name, month, part, *, compare=False):
    budget = int(part * sum(said.tokens for said in month))
    with tempfile.TemporaryDirectory() as folder:
        result = asyncio.run(replay(month, budget, folder))
    best = [f"{best_cap(month, budget):.1%}"] * compare
    shares = f"{result.shut_out:.1%}", f"{result.cut_short:.1%}", *best, f"{result.spent:.1%}"
    return *name, *shares, result.silent_days


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--varied", action="store_true", help="also other rooms, sizes, days and tails")
    arguments = parser.parse_args()
    if arguments.folder is None:
        print("pacing needs its data: python -m bench.pacing FOLDER")
        return
    logging.disable()  # a replay looks like a clock that jumps
    months = {path.name.partition(".")[0]: read(path) for path in sorted(arguments.folder.glob("*.csv.gz"))}
    many = [((key, name), m) for key, month in months.items() for name, m in crowds(month, arguments.varied)]
    some = [((key, name), m) for key, month in months.items() for name, m in few(month, arguments.varied)]
    head, tail = ("Month", "Chat", "Shut out", "Cut short"), ("Spent", "Days with no answers")
    half = (_row(*case, 0.5, compare=True) for case in many)
    table("Half of the demand", (*head, "By the best cap", *tail), half)
    table("1.5 times the demand", (*head, *tail), (_row(*case, 1.5) for case in many))
    table("A few people, who ask for twice the budget", (*head, *tail), (_row(*case, 0.5) for case in some))


if __name__ == "__main__":
    main()
