"""A whole ledger's sums, kept in Redis in place of the old part of the log. They hold no excerpts."""

import json
import sqlite3
import zlib
from collections.abc import Mapping
from typing import Any

from ...common.compact import to_json
from ..sqlite import copies
from ..sqlite.changes import MERGES, apply
from ..sqlite.migrations import FORMAT
from ..sqlite.records import decode, encode
from .server import OutageError, Script, Server

# One step, so that an upload expires wherever it is cut short.
_ADD_PART = "redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) redis.call('EXPIRE', KEYS[1], 3600)"
_DEADLINE_S = 30


def covers(seen: Mapping[str, int], other: Mapping[str, int]) -> bool:
    return all(seen.get(origin, 0) >= seq for origin, seq in other.items())


def pack(db: sqlite3.Connection) -> tuple[dict[str, int], list[bytes]]:
    db.execute("BEGIN")
    seen = dict(db.execute("SELECT * FROM origins"))
    return seen, [zlib.compress(encode([change]).encode(), 1) for change in copies.sums(db)]


def can_restore(db: sqlite3.Connection, summed: Mapping[str, int]) -> bool:
    """Whether the journal has every entry that this ledger holds and the snapshot does not."""
    sql = "SELECT count(*) FROM journal WHERE origin = ? AND seq > ?"
    return all(
        db.execute(sql, (origin, summed.get(origin, 0))).fetchone()[0] >= seq - summed.get(origin, 0)
        for origin, seq in db.execute("SELECT * FROM origins").fetchall()
    )


def restore(db: sqlite3.Connection, summed: Mapping[str, int], parts: list[bytes]) -> None:
    for table in (*MERGES, "origins", "inbox WHERE NOT checkpoint"):
        db.execute(f"DELETE FROM {table}")
    apply(db, (change for part in parts for change in decode(zlib.decompress(part))))
    db.execute("DELETE FROM calls")  # the log gives the detail
    db.execute("UPDATE rollups SET detailed = 0")
    db.executemany("INSERT INTO origins VALUES (?, ?)", summed.items())
    last = dict(summed)
    for entry in db.execute("SELECT * FROM journal ORDER BY origin, seq").fetchall():
        if entry[1] == last.get(entry[0], 0) + 1:
            last[entry[0]] = entry[1]
            apply(db, [("entries", [entry])])


async def about(server: Server) -> Any:
    found = json.loads(await server.call("HGET", server.key("snapshot"), "about") or "null")
    if found and found["format"] > FORMAT:
        raise OutageError("a newer botweir wrote its history: upgrade this node")
    return found


async def upload(
    server: Server, origin: str, seen: dict[str, int], cursor: str, parts: list[bytes], life: int
) -> bool:
    name = f"upload:{origin}"
    await server.call("DEL", server.key(name))
    for number, part in enumerate(parts):
        await server.call("EVAL", _ADD_PART, 1, server.key(name), number, part, deadline=_DEADLINE_S)
    facts = to_json({"format": FORMAT, "seen": seen, "cursor": cursor, "parts": len(parts), "by": origin})
    return bool(await server.run(Script("snapshot", "log", "origins", "snapshot", name), facts, life))


async def download(server: Server) -> tuple[dict[str, int], list[bytes]] | None:
    while facts := await about(server):
        key = server.key("snapshot")
        parts = [await server.call("HGET", key, part, deadline=_DEADLINE_S) for part in range(facts["parts"])]
        if facts == await about(server):
            return facts["seen"], parts
    return None
