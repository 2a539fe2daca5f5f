"""Keeps this node's ledger and the shared log in step, whichever of the two is behind."""

import asyncio
import json
import secrets
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, get_args

from ...budget.meters import Call
from ...budget.periods import DAY_MS
from ...common.compact import to_json
from ...common.problems import Problems
from ...common.text import Text
from ...common.units import Unit
from ..base import HOLD_LIFE_MS
from ..sqlite import copies, schema
from ..sqlite.changes import apply, roll_up
from ..sqlite.migrations import FORMAT
from ..sqlite.records import Change, decode, detail_of, encode
from ..sqlite.writer import Writer
from . import snapshots
from .server import OutageError, Script, Server

_UNITS = get_args(Unit)
_SYNC = Script("sync", "log", "origins", "held", "nodes", "snapshot")
_START = "0-0"
_HISTORY_LIFE_MS = 3650 * DAY_MS  # after the last call
_MOST_BYTES = 32_000_000
_GRACE_MS = 300_000  # entries that stay in a long log, for nodes that are a little behind
_PAGE_BYTES = 500_000
_DIVERGED = Text(
    "Redis and this node each had history that the other could no longer be given. The node now follows"
    " Redis; its earlier ledger is kept as {path}.",
    "Redis 与本节点各有一段无法再合并的历史。本节点现以 Redis 为准，原账本保留为 {path}。",
)


class Entry(NamedTuple):
    origin: str
    seq: int
    at: int
    changes: str  # JSON


class LostPlaceError(Exception):
    """The log is not what this node last read: Redis lost some of it, or it was replaced by a snapshot."""


class SharedLog:
    def __init__(
        self,
        server: Server,
        writer: Writer,
        problems: Problems,
        on_changes: Callable[[Sequence[Change] | None], None],
    ) -> None:
        """`on_changes` hears of each entry from elsewhere; None means that the whole ledger changed."""
        self.origin = secrets.token_hex(6)
        self.seen: dict[str, int] = {}
        self._server = server
        self._writer = writer
        self._problems = problems
        self._on_changes = on_changes
        self._cursor = _START
        self._outbox: list[Entry] = []
        self._author = self.origin  # under which this node numbers its entries
        self._recoveries = 0

    async def resume(self) -> None:
        await self._recount()
        for (cursor,) in await self._select("SELECT value FROM facts WHERE name = 'cursor'"):
            self._cursor = cursor

    def add(self, changes: Sequence[Change], at: int) -> asyncio.Future[None]:
        """Resolves once the entry is on disk. Only then is it sent, or its checkpoint might be booked too."""
        seq = self.seen[self._author] = self.seen.get(self._author, 0) + 1
        entry = Entry(self._author, seq, at, encode(changes))
        self._writer.write("entries", [entry])
        committed = self._writer.done()
        committed.add_done_callback(lambda _: self._outbox.append(entry))
        return committed

    @property
    def has_news(self) -> bool:
        return bool(self._outbox)

    async def exchange(self, **ask: object) -> dict[str, Any]:
        """Send the entries that are on disk, and apply those of other nodes."""
        if self._recoveries != self._writer.ledger.recoveries:
            raise LostPlaceError
        entries = self._outbox.copy()
        reply = await self._sync(entries, ask)
        if not self._apply(reply):
            raise LostPlaceError
        if not reply.get("more"):
            del self._outbox[: len(entries)]
        return reply

    async def join(self) -> None:
        """Take what this node lacks, then give what Redis lacks."""
        self._outbox.clear()  # the journal has them all
        if self._recoveries != self._writer.ledger.recoveries:
            await self._recount()
        theirs = await self._origins()
        if not (await self._pull({}) and snapshots.covers(self.seen, theirs)):
            await self._restore(theirs)
        await self._take_waiting()
        theirs = await self._origins()
        for origin, seq in list(self.seen.items()):
            if not await self._push(origin, theirs.get(origin, 0), seq):
                if not (await self._pull({}) and await self._publish()):
                    raise OutageError("another node is restoring the history")
                return

    async def age_to_keep(self, wanted: int) -> int:
        """A log grown large keeps only its latest entries. The journal has the same ones."""
        sizes = await self._select("SELECT total(length(changes)) FROM journal")
        return min(wanted, _GRACE_MS) if sum(size for (size,) in sizes) > _MOST_BYTES else wanted

    async def compact(self, before: int) -> None:
        """Drop the entries older than this time on the server, once a snapshot stands for them."""
        log, call = self._server.key("log"), self._server.call
        if before <= 0 or not await call("XRANGE", log, "-", before, "COUNT", 1):
            return
        about = await snapshots.about(self._server)
        if (not about or _time(about["cursor"]) < before) and await self._publish():
            about = await snapshots.about(self._server)
        if about:
            await call("XTRIM", log, "MINID", min(before, _time(about["cursor"]) + 1), deadline=30)

    async def adopt(self, changes: Callable[[], Iterator[Change]]) -> None:
        """Add another ledger, all or none. It has no entry, so the next `join` sends it as a snapshot."""
        origin = secrets.token_hex(6)

        def add(db: sqlite3.Connection) -> bool:
            apply(db, changes())
            db.execute("INSERT INTO origins VALUES (?, 1)", (origin,))
            return True

        await self._work(add)
        self.seen[origin] = 1
        self._on_changes(None)

    async def _recount(self) -> None:
        """Read what the ledger holds. It may now lack entries of this run, so later ones start a new row."""
        self._recoveries = self._writer.ledger.recoveries
        author = self._author = secrets.token_hex(6)
        rows = await self._select("SELECT * FROM origins")
        self.seen = dict(sorted(rows)) | {author: self.seen.get(author, 0)}

    async def _take_waiting(self) -> None:
        """Apply the entries in the journal whose gap has been filled."""
        sql = (
            "SELECT * FROM journal"
            " WHERE seq > coalesce((SELECT seq FROM origins WHERE origin = journal.origin), 0)"
        )
        for entry in sorted(map(Entry._make, await self._select(sql))):
            if entry.seq == self.seen.get(entry.origin, 0) + 1:
                self._take(entry)

    def _take(self, entry: Entry) -> None:
        self.seen[entry.origin] = entry.seq
        self._writer.write("entries", [entry])
        self._on_changes(decode(entry.changes))

    async def _sync(self, entries: Sequence[Entry], ask: dict[str, object]) -> dict[str, Any]:
        request = {
            "format": FORMAT,
            "origin": self.origin,
            "cursor": self._cursor,
            "entries": [(*entry, to_json(_spend(entry))) for entry in entries],
            "hold_life": HOLD_LIFE_MS,
            "history_life": _HISTORY_LIFE_MS,
        }
        reply: dict[str, Any] = json.loads(await self._server.run(_SYNC, to_json(request | ask)))
        if reply.get("lost"):
            self._cursor = _START
            raise LostPlaceError
        return reply

    def _apply(self, reply: dict[str, Any], detail: dict[str, int] | None = None) -> bool:
        """False: some entries do not follow on from this ledger. `detail` names those only summed in it."""
        follows = True
        for origin, seq, at, changes in reply["entries"]:
            entry, last = Entry(origin, int(seq), int(at), changes), self.seen.get(origin, 0)
            if not origin:
                follows &= snapshots.covers(self.seen, json.loads(changes)["seen"])
            elif entry.seq > last + 1:
                follows = False
            elif entry.seq > last:
                self._take(entry)
            elif detail and entry.seq <= detail.get(origin, 0):
                summed = decode(changes)
                calls = map(detail_of, rows_of(summed, ("settle", "past")))
                self._writer.write("calls", [*calls, *rows_of(summed, ("calls",))])
        self._cursor = reply["cursor"]
        if reply["entries"]:
            self._writer.write("facts", [("cursor", self._cursor)])
        return follows

    async def _pull(self, detail: dict[str, int]) -> bool:
        follows = True
        while True:
            reply = await self._sync((), {})
            follows &= self._apply(reply, detail)
            if not reply.get("more"):
                return follows
            await self._writer.done()

    async def _push(self, origin: str, after: int, upto: int) -> bool:
        """False: the journal no longer has these entries."""
        while after < upto:
            sql = "SELECT * FROM journal WHERE origin = ? AND seq > ? ORDER BY seq LIMIT 200"
            page: list[Entry] = []
            size = 0
            for entry in sorted(set(map(Entry._make, await self._select(sql, origin, after)))):
                if entry.seq == after + len(page) + 1 and size < _PAGE_BYTES:
                    page.append(entry)
                    size += len(entry.changes)
            if not page:
                return False
            reply = await self._sync(page, {})
            if not self._apply(reply):
                raise LostPlaceError
            after += 0 if reply.get("more") else len(page)
        return True

    async def _restore(self, theirs: dict[str, int]) -> None:
        about = await snapshots.about(self._server)
        found = await snapshots.download(self._server)
        summed: dict[str, int] = {}
        if found and not snapshots.covers(self.seen, found[0]):
            summed, parts = found
            path = self._writer.ledger.path
            if not await self._work(lambda db: snapshots.can_restore(db, summed)):
                aside = path.with_suffix(f".{self._author}.db")
                await asyncio.to_thread(copies.backup, path, aside)
                self._problems.report("diverged", _DIVERGED.format(path=aside))
            await self._work(lambda db: snapshots.restore(db, summed, parts))
            await self._recount()
            self._on_changes(None)
        self._cursor = _START
        if await self._pull(summed) and snapshots.covers(self.seen, theirs):
            return
        if about == await snapshots.about(self._server):
            # Redis evicted part of the history. Start it afresh; each node puts back what it has.
            await self._server.call("DEL", *map(self._server.key, ("log", "origins", "snapshot")))
        raise LostPlaceError

    async def _publish(self) -> bool:
        cursor, path = self._cursor, self._writer.ledger.path
        await self._work(roll_up)

        def pack() -> tuple[dict[str, int], list[bytes]]:
            with closing(schema.read_only(path)) as db:
                return snapshots.pack(db)

        try:
            seen, parts = await asyncio.to_thread(pack)
        except sqlite3.Error as error:
            raise OutageError(f"{path}: {error}") from error
        return await snapshots.upload(self._server, self.origin, seen, cursor, parts, _HISTORY_LIFE_MS)

    async def _origins(self) -> dict[str, int]:
        """The last entry that Redis has of each origin."""
        # In this order, since a new snapshot takes origins off the list.
        listed = await self._server.call("HGETALL", self._server.key("origins"))
        about = await snapshots.about(self._server)
        last: dict[str, int] = about["seen"] if about else {}
        for origin, seq in listed.items():
            last[origin.decode()] = max(int(seq), last.get(origin.decode(), 0))
        return last

    async def _work(self, job: Callable[[sqlite3.Connection], bool | None]) -> bool | None:
        done = await self._writer.run(lambda ledger: ledger.work(lambda db: (job(db),)))
        if done is None:
            raise OutageError("this node's ledger file cannot be written")
        return done[0]

    async def _select(self, sql: str, *values: object) -> list[Any]:
        return await self._writer.run(lambda ledger: ledger.select(sql, values))


def rows_of(changes: Sequence[Change], kinds: Sequence[str]) -> Iterator[Any]:
    for kind, rows in changes:
        if kind in kinds:
            yield from rows
        elif kind == "book":
            for _, inner in rows:
                yield from rows_of(inner, kinds)


def _spend(entry: Entry) -> list[dict[str, object]]:
    """What the script needs to judge a hold for a node that has not read this entry yet."""
    return [
        {"at": call.at, "model": call.model.lower()}
        | {name: getattr(call, name) for name in ("account", "user", "purpose", "plugin")}
        | {unit: call.amount(unit) for unit in _UNITS}
        for call in map(Call._make, rows_of(decode(entry.changes), ("settle", "past")))
    ]


def _time(entry_id: str) -> int:
    return int(entry_id.partition("-")[0])
