"""What release 0.1.0 stored opens whole. format_1/write.py says how it was written."""

import asyncio
import json
import os
import sqlite3
import sys
import zipfile
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest

from botweir.budget.meters import Call, Level
from botweir.store import transfer
from botweir.store.base import Totals
from botweir.store.sqlite import copies, records, schema
from botweir.store.sqlite.migrations import FORMAT, FORMAT_1_TWINS
from tests.support.nodes import cut_the_log
from tests.support.redis import RedisServer
from tests.support.releases import first_release
from tests.support.stores import DAY, FOREVER, call, meter, tokens, used

FORMAT_1 = Path(__file__).with_name("format_1")
START = 20_000 * DAY
GROUP = meter(start=START, end=START + DAY)
KILLED = """
import os, sys
from pathlib import Path
from botweir.store.sqlite import schema

for last in range(1000):
    if not (pid := os.fork()):
        connect, statements = schema._connect, iter(range(last))
        def connect_to_die(uri):
            db = connect(uri)
            db.set_trace_callback(lambda _: next(statements, None) is None and os.kill(os.getpid(), 9))
            return db
        schema._connect = connect_to_die
        schema.read_write(Path(sys.argv[1]))
        os._exit(0)
    if not os.waitpid(pid, 0)[1]:
        break
print(last)
"""


@pytest.fixture
def old(stores):
    with zipfile.ZipFile(FORMAT_1 / "stored.zip") as archive:
        archive.extractall(stores.root)
    return stores


@pytest.fixture
def server(stores):
    with RedisServer() as running:
        stores.url = running.url
        yield running


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return first_release(tmp_path_factory.mktemp("release")) / "src"


@asynccontextmanager
async def old_node(release, url, folder):
    command = sys.executable, FORMAT_1 / "write.py", "node", url, folder
    environment = os.environ | {"PYTHONPATH": str(release)}
    process = await asyncio.create_subprocess_exec(*command, stdin=-1, stdout=-1, env=environment)

    async def spend(amount):
        process.stdin.write(b"%d\n" % amount)
        return json.loads(await process.stdout.readline())

    try:
        yield spend
    finally:
        process.stdin.close()
        await process.wait()


def format_of(path):
    with closing(sqlite3.connect(path)) as db:
        return schema.format_of(db)


def load_keys(old, server):
    for file in (old.root / "redis").iterdir():
        server.client.restore(f"{{botweir}}:{file.name}", DAY, file.read_bytes())


async def check_whole(store):
    reports = store.reports
    assert await store.levels([GROUP, GROUP._replace(users=("u",), models=("main",))]) == [
        Level(123, 0, 55),
        Level(123),
    ]
    assert await store.grants(START) == {GROUP._replace(twin=twin): 55 for twin in FORMAT_1_TWINS}
    for by, name in {"account": "g", "user": "u", "model": "Main", "plugin": ""}.items():
        assert await reports.totals(by, 0, FOREVER, "g") == {name: Totals(4, 123, cost=246, estimated=100)}
    purposes = await reports.totals("purpose", 0, FOREVER)
    assert {name: t.tokens for name, t in purposes.items()} == {"imported": 1, "tool": 2, "chat": 120}
    assert (await reports.nicknames("g"), await reports.group_names()) == ({"u": "小明"}, {"g": "水群"})
    assert [line.kind for line in await reports.activity()] == ["spent", "grant"]
    assert (await reports.activity_counts(0))["spent"] == 3
    assert await store.update(["key"], lambda values, _: (None, values[0])) == "sent"
    assert store.healthy and not store.problems and not await store.book("import", [])


async def check_new_fields(store):
    await store.settle(call(1000, START + 9, plugin="draw", inferred=True), [])
    plugins = await store.reports.totals("plugin", 0, FOREVER)
    assert {name: (t.tokens, t.inferred) for name, t in plugins.items()} == {"": (123, 0), "draw": (1000, 1)}
    assert await used(store, GROUP._replace(users=("u",), plugins=("draw",), purposes=("chat",))) == 1000


@pytest.mark.parametrize("folder", ["killed", "standby", "backup"])
async def test_a_ledger_opens_whole(old, folder):
    store = await old.open(folder)
    await check_whole(store)
    oldest = await store.reports.calls("g", "u", 0, order="tokens", descending=False)
    assert [line.tokens for line in oldest] == [1, 2, 20, 100]
    names = {"excerpt": "你好", "nickname": "小明", "group_name": "水群"}
    assert oldest[2] == call(20, START + 5, id="c20", **names)
    await check_new_fields(store)
    assert format_of(store.path) == FORMAT and not list(store.path.parent.glob("*standby*"))


@pytest.mark.parametrize(("folder", "has_keys"), [("node", True), ("node", False), ("new", True)])
async def test_redis_keys_and_a_nodes_copy_open_whole(old, server, folder, has_keys):
    if has_keys:
        load_keys(old, server)
    store = await old.open(folder)
    await check_whole(store)
    await check_whole(await old.open("second"))
    await check_new_fields(store)
    await cut_the_log(store)
    assert set(await (await old.open("third")).reports.totals("plugin", 0, FOREVER)) == {"", "draw"}


async def test_migrate_takes_an_old_ledger_to_redis(old, server):
    assert (await transfer.to_redis(server.url, old.root / "standby")).tokens == 123
    await check_whole(await old.open("new"))


async def test_migrate_takes_old_keys_to_a_ledger(old, server):
    load_keys(old, server)
    assert (await transfer.to_sqlite(server.url, old.root / "new")).tokens == 123
    await check_whole(await old.open("new", url=""))


async def test_a_backup_before_the_upgrade_keeps_its_format(old):
    copies.backup(old.root / "killed/ledger.db", old.root / "copy.db")
    assert format_of(old.root / "copy.db") == format_of(old.root / "killed/ledger.db") == 1


@pytest.mark.posix("Windows has no fork")
async def test_a_kill_at_each_statement_of_the_migration_loses_nothing(old):
    command = sys.executable, "-c", KILLED, old.root / "killed/ledger.db"
    kills, _ = await (await asyncio.create_subprocess_exec(*command, stdout=-1)).communicate()
    assert 25 < int(kills) < 999
    await check_whole(await old.open("killed"))


async def test_a_damaged_old_ledger_is_not_migrated(old):
    path = old.root / "backup/ledger.db"
    path.write_bytes(spoiled := path.read_bytes()[:-8192].ljust(path.stat().st_size, b"?"))
    store = await old.open("backup")
    assert "damaged" in store.problems["ledger"].en
    await store.close()
    assert path.read_bytes() == spoiled


async def test_an_old_node_beside_a_new_one_says_so_and_its_spend_counts_after_its_upgrade(
    stores, server, release
):
    async with old_node(release, server.url, stores.root / "old") as spend:
        assert await spend(1) == [1, []]
        new = await stores.open("new")
        assert await spend(2) == [3, []]
        assert await new.settle(call(10, START, plugin="draw"), [GROUP]) == [Level(13)]
        count, (problem,) = await spend(100)
        assert count == 103 and "a newer botweir wrote its history: upgrade this node" in problem
        await cut_the_log(new)
        assert (await spend(1000))[0] == 1103
    assert await used(new, GROUP) == 13 and not new.problems
    for store in (await stores.open("old"), new):
        assert await used(store, GROUP) == await tokens(store) == 1113


async def test_the_old_release_leaves_a_new_ledger_alone_and_its_spend_is_kept(stores, release):
    store = await stores.open()
    await store.settle(call(10, START), [])
    await store.close()
    before = store.path.read_bytes()
    async with old_node(release, "", store.path.parent) as spend:
        assert "a newer botweir wrote it" in (await spend(1))[1][0]
    assert store.path.read_bytes() == before
    assert await tokens(await stores.open()) == 11


def test_the_migrations_give_a_column_to_each_field(tmp_path):
    tables = {kind: set(fields) for kind, fields in records.FIELDS.items()}
    tables["inbox"] = {*Call._fields, "checkpoint"}
    with closing(schema.read_write(tmp_path / "ledger.db")) as db:
        found = {name: {row[1] for row in db.execute(f"PRAGMA table_info({name})")} for name in tables}
    found = {name: columns for name, columns in found.items() if columns}
    assert len(found) == 15 and found == {name: tables[name] for name in found}


def test_stored_fields_are_read_by_name():
    line = call(plugin="draw")
    (change,) = json.loads(records.encode([("settle", [line])]))
    change |= {"fields": " ".join(change["fields"].split()[::-1]), "rows": [line[::-1]]}
    assert records.decode(json.dumps([change])) == [("settle", [list(line)])]
