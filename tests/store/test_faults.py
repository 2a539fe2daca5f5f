"""The embedded store when its file, its disk or its process fails."""

import asyncio
import sqlite3
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from botweir.budget.meters import Claim, Level
from botweir.common.text import BotweirError
from botweir.store.base import Retention, Totals, Value
from botweir.store.sqlite import copies, counters, key_values, schema, writer
from tests.support.docs import ROOT
from tests.support.qq import until
from tests.support.stores import DAY, FOREVER, call, meter, tokens, used

PRELUDE = """
import asyncio, sys
from pathlib import Path
from botweir.budget.meters import Call, Meter
from botweir.common.problems import Problems
from botweir.store.base import Cell
from botweir.store.connect import make_store

problems = Problems()
store = make_store("", Path(sys.argv[1]), problems, lambda: 0)
everything = Meter((), (), (), "tokens", 0, 2**60)
def line(name):
    return Call(name, 5, 0, "g", "u", "m", "chat", 1, 0, 0, 0, excerpt="x" * 20)
"""
BUSY = """
import os
async def work(name):
    for n in range(10**9):
        store.pledge(line(f"{name}.{n}"))
        await asyncio.sleep(0)
        await store.settle(line(f"{name}.{n}"), [])
        await store.update([f"{name}.{n}"], lambda *_: ([Cell("x", 2**50)], None))
        os.write(1, f"{name}.{n}\\n".encode())
async def main(run):
    await store.open()
    assert not problems.current, problems.current
    workers = [asyncio.create_task(work(f"{run}.{n}")) for n in range(8)]
    while workers:
        await store.reports.span()
"""
# Three kills in four come after the first call; the rest may come while the store opens.
KILLED = """
import random, signal, time
rng = random.Random(9)
for run in range(100):
    out, into = os.pipe()
    if not (pid := os.fork()):
        os.dup2(into, 1)
        asyncio.run(main(run))
    os.close(into)
    with open(out) as told:
        first = told.readline() if run % 4 else ""
        time.sleep(rng.random() / 30)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        print(first + told.read(), end="", flush=True)
"""
NO_ROOM = """
import resource
async def main():
    await store.open()
    await store.settle(line("before"), [])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    for n in range(50):
        await store.settle(line(str(n)), [])
    assert (await store.levels([everything]))[0].used == 51
    assert not store.healthy and "in memory" in problems.current["ledger"].en
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    while problems.current:
        await asyncio.sleep(0.05)
    await store.close()
asyncio.run(main())
"""


async def child(script, *arguments):
    command = sys.executable, "-c", PRELUDE + script, *map(str, arguments)
    return await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-2)


async def ledger_with(stores, amount):
    store = await stores.open()
    await store.settle(call(amount), [])
    await store.close()
    return store.path


async def test_kill_at_a_hundred_random_moments_loses_and_repeats_nothing(stores):
    output, _ = await (await child(BUSY + KILLED, stores.root / "a")).communicate()
    assert b"Error" not in output, output.decode()
    told = set(output.decode().split())
    store = await stores.open()
    booked = [line.id for line in await store.reports.calls("g", "u", 0, limit=10**9)]
    assert told <= set(booked)
    assert len(booked) == len(set(booked)) == await tokens(store) == await used(store, meter(start=0))
    assert 75 <= len(told) <= len(booked) <= len(told) + 800
    for name in told:
        assert await store.update([name], lambda values, _: (None, values[0])) == "x"


@pytest.mark.parametrize("restart", [False, True])
async def test_a_locked_file(stores, restart):
    path = await ledger_with(stores, 10)
    store = await stores.open()
    line = call(5)
    store.checkpoint(line._replace(input=999))
    await store.levels([meter(("other",))])
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await store.settle(line, [])
        if restart:
            await store.close()
            store = await stores.open()
        assert "locked" in store.problems["ledger"].en and "锁定" in store.problems["ledger"].zh
        assert await store.hold("x", [Claim(meter(), 1, 15)]) == (False, [Level(15)])
        with pytest.raises(BotweirError, match="locked"):
            await store.book("b", [call()])
    await until(lambda: store.healthy and not store.problems)
    await store.close()
    assert await tokens(await stores.open()) == 15
    assert not list(path.parent.glob("*standby*"))


async def test_history_hidden_by_a_lock_at_start_counts_once_it_is_lifted(stores):
    path = await ledger_with(stores, 10)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        store = await stores.open()
        assert await store.settle(call(5), [meter()]) == [Level(5)]
    await until(lambda: meter() in store.changes)
    assert await used(store) == 15


async def test_a_full_ledger(stores):
    store = await stores.open()

    def room(pages):
        return store._writer.run(lambda ledger: ledger.select(f"PRAGMA max_page_count = {pages}", ()))

    await room(1)
    for _ in range(300):
        await store.settle(call(1), [])
    assert "disk is full" in store.problems["ledger"].en
    assert await used(store) == 300
    await room(10**6)
    await until(lambda: store.healthy)
    assert await tokens(store) == 300


async def test_a_disk_with_room_for_nothing(stores):
    process = await child(NO_ROOM, stores.root / "a")
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()
    assert await tokens(await stores.open()) == 51


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE other (x)")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (newer, "newer botweir"),
        (foreign, "damaged"),
        (lambda path: path.write_bytes(b"not a database" * 999), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"?")), "damaged"),
    ],
)
async def test_a_file_that_cannot_be_used_is_left_alone(stores, spoil, cause):
    path = await ledger_with(stores, 10)
    good = path.read_bytes()
    spoil(path)
    spoiled = path.read_bytes()
    for spent in (5, 10):
        store = await stores.open()
        assert await store.settle(call(5), [meter()]) == [Level(spent)]
        assert cause in store.problems["ledger"].en and not store.healthy
        assert await tokens(store) == spent
        await store.close()
        assert path.read_bytes() == spoiled
    path.write_bytes(good)
    store = await stores.open()
    assert store.healthy and await used(store) == await tokens(store) == 20


async def test_a_standby_ledger_keeps_no_purged_excerpt(stores):
    path = await ledger_with(stores, 10)
    newer(path)
    store = await stores.open()
    await store.settle(call(5, excerpt="a-private-remark"), [])
    await store.purge(Retention(FOREVER, 0))
    assert not [file for file in path.parent.iterdir() if b"a-private-remark" in file.read_bytes()]
    assert await used(store) == 5


async def test_damage_that_only_a_report_meets_is_told(stores, monkeypatch):
    monkeypatch.setattr(schema, "_MOST_PAGES_CHECKED", 0)
    path = await ledger_with(stores, 10)
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'notes_by_time'").fetchone()
        (notes,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'notes'").fetchone()
    with path.open("r+b") as file:
        for number in (page, notes):
            file.seek((number - 1) * 4096)
            file.write(b"?" * 4096)
    store = await stores.open()
    assert await store.reports.notes() == []
    assert "damaged" in store.problems["ledger"].en
    assert await store.settle(call(5), [meter()]) == [Level(15)]


async def test_a_stalled_disk_delays_calls_only_so_long(stores, monkeypatch):
    monkeypatch.setattr(writer, "PATIENCE", 1)
    store = await stores.open()
    await store.settle(call(10), [meter()])
    stalled = [True]

    def stall(_):
        while stalled:
            time.sleep(0.01)

    store._writer.run(stall)
    try:
        assert await store.settle(call(5), [meter()]) == [Level(15)]
        assert await used(store, meter(users=("u",))) == 0
        assert "not answering" in store.problems["ledger"].en
    finally:
        stalled.clear()
    await until(lambda: not store.problems)
    assert await used(store, meter(users=("u",))) == 15


async def test_a_flood_of_new_keys_piles_up_no_work_for_a_stalled_disk(stores, monkeypatch):
    monkeypatch.setattr(writer, "PATIENCE", 1)
    monkeypatch.setattr(key_values, "_MOST", 50)
    store, disk = await stores.open(), threading.Event()
    store._writer.run(lambda _: disk.wait(120))
    try:
        await until(lambda: store.problems)
        for user in map(str, range(2000)):
            await store.update([user], lambda _, now: ([Value("x", now + 50_000)], None))
            await asyncio.sleep(0)
        assert len(store._writer._sent) < 200
    finally:
        disk.set()
    await until(lambda: not store.problems)
    assert await store.update(["0"], lambda values, _: (None, values[0])) == "x"


async def test_memory_stays_flat_and_nothing_evicted_is_forgotten(stores, monkeypatch):
    monkeypatch.setattr(counters, "_MOST", 50)
    monkeypatch.setattr(key_values, "_MOST", 50)
    store = await stores.open()
    for user in map(str, range(500)):
        await store.settle(call(3, user=user), [meter(users=(user,))])
        await store.update([user], lambda _, now: ([Value("x", now + 50_000)], None))
    assert len(store._gauges) < 200 and len(store._cells.known) < 100
    assert await used(store, meter(users=("0",))) == 3
    assert await store.update(["0"], lambda values, _: (None, values[0])) == "x"


async def test_a_backup_of_a_ledger_in_use_is_whole(stores):
    process = await child(BUSY + "asyncio.run(main(0))", stores.root / "a")
    try:
        for _ in range(50):
            await process.stdout.readline()
        (stores.root / "b").mkdir()
        ledger, copy = copies.ledger_in_use(stores.root / "a"), stores.root / "b" / "ledger.db"
        copies.backup(ledger, copy)
        with pytest.raises(BotweirError, match="exists"):
            copies.backup(ledger, copy)
        with pytest.raises(BotweirError, match="Another botweir process"):
            await stores.open("a")
    finally:
        process.kill()
        await process.communicate()
    store = await stores.open("b")
    assert await tokens(store) == len(await store.reports.calls("g", "u", 0, limit=10**9)) >= 50


async def test_a_ledger_of_format_1_opens(stores):
    (stores.root / "a").mkdir()
    with closing(sqlite3.connect(stores.root / "a" / "ledger.db")) as db:
        db.executescript(Path(ROOT, "tests/store/format-1.sql").read_text("utf-8"))
    store, day = await stores.open(), meter(start=20_000 * DAY, end=20_001 * DAY)
    assert await store.levels([day]) == [Level(123, 0, 50)]
    assert await store.reports.totals("user", 0, FOREVER, "g") == {"u": Totals(3, 123, cost=246, estimated=3)}
    assert await store.reports.nicknames("g") == {"u": "小明"}
    assert [note.kind for note in await store.reports.notes()] == ["grant"]
    assert await store.update(["mark"], lambda values, _: (None, values[0])) == "sent"
    assert store.healthy and not await store.book("import", [])
