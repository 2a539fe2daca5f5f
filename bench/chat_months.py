"""Real group chat through the default flood limit and loop breaker, with a bot that answers everyone.

    python -m bench.chat_months FOLDER

FOLDER holds `*.csv.gz` files with the columns `second`, `group` and `user`. The published figures use
the timing of March and May 2016 in freeCodeCamp's public Gitter history (BSD-3, © Free Code Camp).
The files have no text, so each message gets a made-up length. Everyone in them is taken for a person.
"""

import argparse
import csv
import gzip
import heapq
import random
from collections import Counter
from pathlib import Path

from bench.report import table
from botweir.rate.floods import Floods
from botweir.rate.loops import Loops
from botweir.settings.rates import EventLimit, LoopBreaker

BOTS = {"at once": (0.05, 0.3), "in 1 to 3 s": (1, 3), "in 5 to 30 s": (5, 30)}
LENGTHS = {"about 40": lambda draw: round(draw.lognormvariate(3.7, 1)), "all 400": lambda draw: 400}


def read(path):
    with gzip.open(path, "rt", encoding="utf-8") as rows:
        return [(int(row["second"]), row["group"], row["user"]) for row in csv.DictReader(rows)]


def replay(month, latency, length):
    """How many messages each limit dropped, and who was paused."""
    draw, limit, breaker = random.Random(1), EventLimit(), LoopBreaker()
    floods, loops = Floods(limit.capacity, limit.rate), Loops()
    answers, dropped, paused = [], Counter(), set()
    for at, group, user in sorted((second + draw.random(), group, user) for second, group, user in month):
        while answers and answers[0][0] <= at:
            due, chat = heapq.heappop(answers)
            loops.sent(chat, int(due * 1000))
        if loops.hear(breaker, ("bot", group, user), "x" * length(draw), True, False, int(at * 1000)):
            dropped["loop"] += 1
            paused.add(user)
        elif floods.take(group, user, int(at), int(at * 1e9), limit.timeout_ms * 10**6)[0] is None:
            dropped["flood"] += 1
        else:
            heapq.heappush(answers, (at + draw.uniform(*latency), group))
    return dropped, paused


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path)
    if (folder := parser.parse_args().folder) is None:
        print("chat_months needs its data: python -m bench.chat_months FOLDER")
        return
    months, rows = [read(path) for path in sorted(folder.glob("*.csv.gz"))], []
    for bot, latency in BOTS.items():
        for characters, length in LENGTHS.items():
            results = [replay(month, latency, length) for month in months]
            dropped = sum((counts for counts, _ in results), Counter())
            people = sum(len(paused) for _, paused in results)
            rows.append((bot, characters, people, dropped["loop"], dropped["flood"]))
    heads = ("The bot answers", "Characters", "People paused", "Lost to pauses", "Lost to the flood limit")
    table(f"{sum(map(len, months)):,} messages", heads, rows)


if __name__ == "__main__":
    main()
