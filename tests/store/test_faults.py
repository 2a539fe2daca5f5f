"""The embedded store when its file, its disk or its process fails."""

import asyncio
import shutil
import sqlite3
import sys
import threading
import time
from contextlib import closing

import pytest

from botweir.budget.meters import Claim, Level
from botweir.common.text import BotweirError
from botweir.store.base import Retention, Value
from botweir.store.sqlite import copies, counters, key_values, schema, writer
from tests.support.qq import until
from tests.support.stores import FOREVER, call, is_on_disk, meter, tokens, used

TAKEN_IN_USE = pytest.mark.posix("Windows lets nobody take away a file that is in use")
PRELUDE = """
import asyncio, sys
from pathlib import Path
from botweir.budget.meters import Call, Meter
from botweir.common.problems import Problems
from botweir.store.base import Value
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
        store.checkpoint(line(f"{name}.{n}"))
        await asyncio.sleep(0)
        await store.settle(line(f"{name}.{n}"), [])
        await store.update([f"{name}.{n}"], lambda *_: ([Value("x", 2**50)], None))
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
FULL_AT_START = """
import resource
async def main():
    await store.open()
    await store.settle(line("before"), [everything])
    await store.close()
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    for _ in range(2):
        await store.open()
        levels = await store.levels([everything, everything._replace(users=("u",))])
        assert [level.used for level in levels] == [1, 1]
        assert (await store.reports.totals("account", 0, 9))["g"].tokens == 1
        assert "the disk is full" in problems.current["ledger"].en
        await store.close()
asyncio.run(main())
"""


async def child(script, *arguments):
    command = sys.executable, "-c", PRELUDE + script, *map(str, arguments)
    return await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-2)


async def ledger_with(stores, amount):
    store = await stores.open()
    await store.settle(call(amount), [meter()])
    await store.close()
    return store.path


@pytest.mark.posix("Windows has no fork")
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


async def test_a_lock_at_start_hands_out_no_allowance(stores):
    path = await ledger_with(stores, 10)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        store = await stores.open()
        assert await store.settle(call(5), [meter()]) == [Level(15)]
    await until(lambda: meter() in store.changes)
    assert await used(store) == await used(store, meter(users=("u",))) == 15


async def test_a_full_ledger(stores):
    store = await stores.open()

    def room(pages):
        return store.writer.run(lambda ledger: ledger.select(f"PRAGMA max_page_count = {pages}", ()))

    await room(1)
    for _ in range(300):
        await store.settle(call(1), [])
    assert "disk is full" in store.problems["ledger"].en
    assert await used(store) == 300
    await room(10**6)
    await until(lambda: store.healthy)
    assert await tokens(store) == 300


@pytest.mark.posix("Windows has no limit on the size of a process's files")
@pytest.mark.parametrize(
    ("script", "spent"), [(NO_ROOM, 51), (FULL_AT_START, 1)], ids=["running", "at start"]
)
async def test_a_disk_with_room_for_nothing(stores, script, spent):
    process = await child(script, stores.root / "a")
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()
    assert await tokens(await stores.open()) == spent


@pytest.mark.parametrize("running", [False, pytest.param(True, marks=TAKEN_IN_USE)])
@pytest.mark.parametrize("lose", ["empty", "delete", "replace"])
async def test_a_ledger_that_is_taken_away_hands_out_no_allowance(stores, lose, running):
    path = await ledger_with(stores, 1)
    copies.backup(path, stores.root / "old.db")
    store = await stores.open()
    await store.settle(call(9), [meter()])
    await store.grant(meter(), 7)
    if not running:
        await store.close()
    if lose == "replace":
        (stores.root / "old.db").replace(path)
    else:
        path.write_bytes(b"") if lose == "empty" else path.unlink()
    if not running:
        store = await stores.open()
    await store.reports.span()
    if running and lose == "delete":
        assert "nothing is lost" in store.problems["ledger_gone"].en and await tokens(store) == 10
    elif running or lose != "replace":  # a backup that is restored properly is no fault
        assert "history is gone" in store.problems["ledger_gone"].en and not store.healthy
    for spent in (15, 20):
        assert await store.settle(call(5), [meter()]) == [Level(spent, 0, 7)]
        await store.close()
        store = await stores.open()
        assert store.healthy and not store.problems


@TAKEN_IN_USE
async def test_a_data_folder_deleted_in_use_is_written_again(stores):
    store = await stores.open()
    await store.settle(call(10), [meter()])
    shutil.rmtree(store.path.parent)
    await store.settle(call(5), [])
    await store.close()
    assert await tokens(await stores.open()) == 15


async def test_lost_history_that_is_imported_again_counts_once(stores):
    (await ledger_with(stores, 10)).unlink()
    store = await stores.open()
    assert await used(store) == 10
    await store.book("again", [call(10)])
    assert await store.settle(call(5), [meter()]) == [Level(15)]


async def test_damaged_floors_start_afresh(stores):
    path = await ledger_with(stores, 10)
    path.with_suffix(".floors").write_bytes(b"?" * 9000)
    await ledger_with(stores, 5)
    path.unlink()
    assert await used(await stores.open()) == 15


async def test_a_refused_statement_is_not_blamed_on_the_disk(stores):
    path = await ledger_with(stores, 10)
    with closing(sqlite3.connect(path)) as db:
        db.execute("ALTER TABLE inbox RENAME COLUMN cost TO other")
    store = await stores.open()
    assert await store.settle(call(5), [meter()]) == [Level(15)]
    assert "The disk is not at fault" in store.problems["ledger"].en


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with closing(sqlite3.connect(path.with_suffix(".floors"))) as db, db:
        key = '[[],[],[],"tokens",0,1,{"unheard_of":1}]'
        db.execute("INSERT INTO floors VALUES (?, ?, 1, 0)", (key, FOREVER))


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
        assert await store.settle(call(5), [meter()]) == [Level(10 + spent)]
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
    assert not is_on_disk(b"a-private-remark", path.parent)
    assert await tokens(store) == 5


async def test_calls_go_on_while_a_purge_waits_for_a_reader(stores, monkeypatch):
    monkeypatch.setattr(schema, "LOCK_WAIT_MS", 60_000)
    store = await stores.open()
    await store.settle(call(5, excerpt="a-private-remark"), [])
    with closing(schema.read_only(store.path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM inbox").fetchall()
        purging = asyncio.create_task(store.purge(Retention(FOREVER, 0)))
        for _ in range(20):
            await store.settle(call(1), [])
        assert store.healthy and not purging.done()
    await purging
    assert not is_on_disk(b"a-private-remark", store.path.parent)


async def test_damage_that_only_a_report_meets_is_told(stores, monkeypatch):
    monkeypatch.setattr(schema, "_MOST_PAGES_CHECKED", 0)
    path = await ledger_with(stores, 10)
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'activity_by_time'").fetchone()
        (notes,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'activity'").fetchone()
    with path.open("r+b") as file:
        for number in (page, notes):
            file.seek((number - 1) * 4096)
            file.write(b"?" * 4096)
    store = await stores.open()
    assert await store.reports.activity() == []
    assert "damaged" in store.problems["ledger"].en
    assert await store.settle(call(5), [meter()]) == [Level(15)]


async def test_a_stalled_disk_delays_calls_only_so_long(stores, monkeypatch):
    monkeypatch.setattr(writer, "PATIENCE", 1)
    store = await stores.open()
    await store.settle(call(10), [meter(), meter(users=("u",))])
    await store.close()
    store = await stores.open()
    stalled = [True]

    def stall(_):
        while stalled:
            time.sleep(0.01)

    store.writer.run(stall)
    try:
        assert await store.settle(call(5), [meter()]) == [Level(15)]
        assert await used(store, meter(users=("u",))) == 15
        assert "not answering" in store.problems["ledger"].en
    finally:
        stalled.clear()
    await until(lambda: not store.problems)
    assert await used(store, meter(users=("u",))) == 15


async def test_a_flood_of_new_keys_piles_up_no_work_for_a_stalled_disk(stores, monkeypatch):
    monkeypatch.setattr(writer, "PATIENCE", 1)
    monkeypatch.setattr(key_values, "_MOST", 50)
    store, disk = await stores.open(), threading.Event()
    store.writer.run(lambda _: disk.wait(120))
    try:
        await until(lambda: store.problems)
        for user in map(str, range(2000)):
            await store.update([user], lambda _, now: ([Value("x", now + 50_000)], None))
            await asyncio.sleep(0)
        assert len(store.writer._sent) < 200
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
    assert len(store.counters) < 200 and len(store.key_values.known) < 100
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
