"""Chooses the store that the `store` setting names."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.problems import Problems
from ..settings.address import need_client
from .base import Store
from .sqlite.store import LEDGER_FILE, SqliteStore

if TYPE_CHECKING:
    from .redis.store import RedisStore


def make_store(url: str, data_dir: Path, problems: Problems, clock: Callable[[], int]) -> Store:
    """An empty `url` means the embedded store. Nothing is touched until `open`."""
    if url:
        return redis_store(url, data_dir, problems, clock)
    return SqliteStore(data_dir / LEDGER_FILE, problems, clock)


def redis_store(url: str, data_dir: Path, problems: Problems, clock: Callable[[], int]) -> "RedisStore":
    need_client()
    from .redis.store import RedisStore

    return RedisStore(url, data_dir, problems, clock)
