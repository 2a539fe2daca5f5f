"""Calls, meters and open stores for tests of the stores."""

import time
from itertools import count

from botweir.budget.meters import Call, Meter
from botweir.common.problems import Problems
from botweir.store.redis.store import RedisStore
from botweir.store.sqlite.store import LEDGER_FILE, SqliteStore

HOUR, DAY = 3_600_000, 86_400_000
TODAY = time.time_ns() // 10**6 // DAY * DAY
NOON = TODAY + 12 * HOUR
FOREVER = 2**60

_ids = count()


def call(tokens=100, at=NOON, account="g", user="u", **more):
    fields = {"id": f"c{next(_ids)}", "day_start": at // DAY * DAY, "model": "Main", "purpose": "chat"}
    fields |= {"input": tokens, "cached": 0, "output": 0, "cost": tokens * 2}
    return Call(at=at, account=account, user=user, **fields | more)


def meter(accounts=("g",), users=(), models=(), unit="tokens", start=TODAY, end=TODAY + DAY):
    return Meter(accounts, users, models, unit, start, end)


async def used(store, wanted=None):
    return (await store.levels([wanted or meter()]))[0].used


async def tokens(store):
    return sum(totals.tokens for totals in (await store.reports.totals("account", 0, FOREVER)).values())


def is_on_disk(text, folder):
    """The lock and SQLite's shared memory hold no text, and Windows does not let them be read."""
    return any(
        text in file.read_bytes() for file in folder.iterdir() if file.suffix not in (".lock", ".db-shm")
    )


class Stores:
    """Opens stores in folders under `root`. `steady` is the clock by which their holds expire."""

    def __init__(self, root, url=""):
        self.root, self.url, self.steady, self.opened = root, url, 0.0, []

    async def open(self, folder="a", url=None, skew=0):
        url, problems = self.url if url is None else url, Problems()
        rest = problems, lambda: time.time_ns() // 10**6 + skew, lambda: self.steady
        place = self.root / folder
        store = RedisStore(url, place, *rest) if url else SqliteStore(place / LEDGER_FILE, *rest)
        store.problems, store.changes = problems.current, []
        store.on_change = store.changes.extend
        await store.open()
        self.opened.append(store)
        return store

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exc):
        for store in self.opened:
            await store.close()
