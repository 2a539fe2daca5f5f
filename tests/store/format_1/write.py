"""Runs on release 0.1.0, whose code must be on the path, to write what that release stored.

`write.py fixture URL format_1/stored.zip` made the fixture, with an empty Redis at URL.
`write.py node URL FOLDER` is a node of that release: it books each number that it is given, and answers
with its count and its problems.
"""

import asyncio
import json
import shutil
import sqlite3
import sys
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

import redis
from botweir.problems import Problems
from botweir.store.copies import backup

from botweir.budget.meters import Call, Meter
from botweir.store.base import Cell, Note, Retention
from botweir.store.connect import make_store

DAY = 86_400_000
START = 20_000 * DAY
GROUP = Meter(("g",), (), (), "tokens", START, START + DAY)


def call(tokens, **more):
    line = Call(f"c{tokens}", START + 5, START, "g", "u", "Main", "chat", tokens, 0, 0, 2 * tokens)
    return line._replace(excerpt="你好", nickname="小明", group_name="水群", **more)


async def opened(folder, url=""):
    problems = Problems()
    store = make_store(url, folder, problems, lambda: time.time_ns() // 10**6)
    store.problems = problems.current
    await store.open()
    return store


async def first_half(store):
    await store.book("import", [call(1, purpose="imported")])
    await store.settle(call(2, purpose="tool"), [])
    await store.grant(GROUP, 50)
    store.note([Note(START, "grant", "r", "g", "", 0, 1, "{}", False)])
    await store.reports.span()


async def second_half(store):
    """Every kind of change, and a call that is still under way."""
    store.pledge(call(999))
    await store.release("c999")
    await store.settle(call(20), [])
    await store.grant(GROUP, 5)
    await store.update(["key"], lambda *_: ([Cell("sent", 2**45)], None))
    store.note([Note(START + 1, "spent", "r", "g", "u", 0, 3, "{}")])
    store.pledge(call(100, estimated=True))
    store._flush()
    await store._writer.done()


async def fixture(url, target):
    work, out = Path(tempfile.mkdtemp()), Path(tempfile.mkdtemp())

    store = await opened(work / "killed")
    await first_half(store)
    await second_half(store)
    shutil.copytree(work / "killed", out / "killed")  # with its write-ahead log
    await store.settle(call(100, estimated=True), [])
    (out / "backup").mkdir()
    backup(store.path, out / "backup" / "ledger.db")
    await store.close()

    store = await opened(out / "standby")
    await first_half(store)
    with closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await second_half(store)
        await store.close()

    store = await opened(out / "node", url)
    await first_half(store)
    await asyncio.sleep(0.05)
    await store.purge(Retention(time.time_ns() // 10**6, 0))  # leaves a snapshot
    await second_half(store)
    await store.settle(call(100, estimated=True), [])
    await store.close()
    client = redis.Redis.from_url(url)
    (out / "redis").mkdir()
    for name in ("log", "origins", "snapshot", "cells"):
        (out / "redis" / name).write_bytes(client.dump(f"{{botweir}}:{name}"))

    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(out.glob("*/*")):
            if not file.name.endswith((".lock", "-shm")):
                archive.write(file, file.relative_to(out))


async def node(url, folder):
    store = await opened(folder, url)
    while line := await asyncio.to_thread(sys.stdin.readline):
        if tokens := int(line):
            await store.settle(call(tokens), [])
        (level,) = await store.levels([GROUP])
        print(json.dumps([level.used, [problem.en for problem in store.problems.values()]]), flush=True)
    await store.close()


if __name__ == "__main__":
    asyncio.run({"fixture": fixture, "node": node}[sys.argv[1]](sys.argv[2], Path(sys.argv[3])))
