"""Moving a data folder's history between the embedded store and Redis. The bot must be stopped."""

import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ..common.atomic import move
from ..common.problems import Problems
from ..common.text import BotweirError, Text
from .base import Totals
from .clean import MOST
from .connect import redis_store
from .sqlite import copies, floors, queries, schema
from .sqlite.changes import apply, roll_up
from .sqlite.key_values import read_values, value_rows
from .sqlite.ledger import transaction
from .sqlite.records import Change
from .sqlite.store import LEDGER_FILE, SqliteStore

if TYPE_CHECKING:
    from .redis.store import RedisStore

_NOTHING = Text("There is no embedded ledger at {path}.", "{path} 处没有内置账本。")
_OCCUPIED = Text(
    "{path} holds spend already. Move it away, or migrate it to Redis first.",
    "{path} 中已有用量。请先移走它，或先把它迁移到 Redis。",
)
_OVERLAP = Text(
    "Redis already has part of the history in {path}, which would be counted twice. Nothing was moved."
    " Migrate to a new prefix, such as ?prefix=second, or move the file away to go on with what Redis has.",
    "Redis 中已有 {path} 的部分历史，再次迁移会重复计数，因此未做迁移。"
    "请迁移到新的前缀（如 ?prefix=second），或移走该文件，沿用 Redis 中的数据。",
)
_NOT_SET_ASIDE = Text(
    "The history is in Redis, but {path} could not be set aside: {error}."
    " Close the program that has it open, and migrate again; nothing will count twice.",
    "历史已写入 Redis，但无法移走 {path}：{error}。请关闭正在使用它的程序后再次迁移，不会重复计数。",
)
_MISMATCH = Text(
    "The totals of {account} differ after the move. The source is unchanged.",
    "迁移后 {account} 的合计不一致。源数据未改动。",
)


async def to_redis(url: str, data_dir: Path) -> Totals:
    """Add the embedded ledger to what Redis has, and set the file aside. Returns what moved."""
    path = data_dir / LEDGER_FILE
    if not path.is_file():
        raise BotweirError(_NOTHING.format(path=path))
    await _settle_up(path)
    store = redis_store(url, data_dir, Problems(), _now)
    await store.connect()
    try:
        await store.rejoin()
        with closing(schema.read_write(path)) as db:
            moved = await _send(db, store, _batch_for(db, store, path))
        try:
            move(path, path.with_suffix(f".migrated-{_now()}.db"))
            path.with_suffix(floors.SUFFIX).unlink(missing_ok=True)
        except OSError as error:
            raise BotweirError(_NOT_SET_ASIDE.format(path=path, error=error.strerror)) from None
        return moved
    finally:
        await store.close()


async def to_sqlite(url: str, data_dir: Path) -> Totals:
    """Copy the shared history into an embedded ledger that has no spend. Redis keeps its own."""
    path = data_dir / LEDGER_FILE
    if path.exists():
        await _settle_up(path)
    store = redis_store(url, data_dir, Problems(), _now)
    await store.connect()
    try:
        await store.rejoin()
        values = await store.shared_values.everything()
        expected = await store.reports.totals("account", 0, MOST)
        with closing(schema.read_only(store.path)) as shared, closing(schema.read_write(path)) as db:
            shared.execute("BEGIN")
            with transaction(db):
                if _by_account(db):
                    raise BotweirError(_OCCUPIED.format(path=path))
                apply(db, chain(copies.sums(shared), copies.table_rows(shared, "calls")))
                origins = shared.execute("SELECT 'origin/' || origin FROM origins").fetchall()
                apply(db, [("key_values", value_rows(values)), ("batches", origins)])
                _verify(expected, _by_account(db))
                return Totals.of(_by_account(db).values())
    finally:
        await store.close()


def _batch_for(db: sqlite3.Connection, store: "RedisStore", path: Path) -> str:
    """The id under which this ledger, as it now stands, goes to Redis once.

    Its batches name every earlier migration of it, and the origins of any shared history that it came from.
    """
    with transaction(db):
        name = f"migration of {Totals.of(_by_account(db).values()).calls} calls"
        batch: str = schema.fact(db, name) or f"migration/{secrets.token_hex(8)}"
        sql = "SELECT id FROM batches WHERE id GLOB 'migration/*' OR id GLOB 'origin/*'"
        past = {earlier for (earlier,) in db.execute(sql)}
        origins = {f"origin/{origin}" for origin in store.log.seen}
        if not store.has_batch(batch) and (past & origins or any(map(store.has_batch, past))):
            raise BotweirError(_OVERLAP.format(path=path))
        apply(db, [("facts", [(name, batch)]), ("batches", [(batch,)])])
    return batch


async def _send(db: sqlite3.Connection, store: "RedisStore", batch: str) -> Totals:
    moved = _by_account(db)
    # A run that was cut short has added the sums already, or not at all.
    before = {} if store.has_batch(batch) else await store.reports.totals("account", 0, MOST)
    if not store.has_batch(batch):

        def sums() -> Iterator[Change]:
            for table, rows in copies.sums(db):
                # The single calls follow apart from the sums, so no rollup may count on having them all.
                yield table, [(*row[:-1], 0) for row in rows] if table == "rollups" else rows

        await store.log.adopt(lambda: iter([("book", [(batch, sums())])]))
        await store.rejoin()
    for number, change in enumerate(copies.table_rows(db, "calls")):
        if not store.has_batch(part := f"calls/{batch}/{number}"):
            await store.share([("book", [(part, [change])])])
    await store.shared_values.put_back(read_values(db, "expires > ?", (_now(),)))
    await store.rejoin()
    expected = {
        account: Totals.of((totals, before.get(account, Totals()))) for account, totals in moved.items()
    }
    _verify(expected, await _as_a_new_node_sees_it(store))
    return Totals.of(moved.values())


async def _as_a_new_node_sees_it(store: "RedisStore") -> dict[str, Totals]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        witness = redis_store(store.url, Path(folder), Problems(), _now)
        await witness.open()
        try:
            await witness.rejoin()
            return await witness.reports.totals("account", 0, MOST)
        finally:
            await witness.close()


async def _settle_up(path: Path) -> None:
    """Book what a crash or a fault left over, and refuse a ledger that cannot be used."""
    problems = Problems()
    store = SqliteStore(path, problems, _now)
    await store.open()
    await store.close()
    for problem in problems.current.values():
        raise BotweirError(problem)


def _by_account(db: sqlite3.Connection) -> dict[str, Totals]:
    roll_up(db)
    return queries.series(db, "account", (0, MOST), "")[0]


def _verify(expected: dict[str, Totals], found: dict[str, Totals]) -> None:
    """Other nodes may be adding calls meanwhile, so an account with more calls may have more of the rest."""
    for account, totals in expected.items():
        there = found.get(account, Totals())
        if there != totals and (there.calls == totals.calls or any(map(int.__lt__, there, totals))):
            raise BotweirError(_MISMATCH.format(account=account))


def _now() -> int:
    return time.time_ns() // 10**6
