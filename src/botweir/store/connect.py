"""Chooses the store that the `store` setting names."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..problems import Problems
from .address import need_client
from .base import Store
from .sqlite import LEDGER_FILE, SqliteStore

if TYPE_CHECKING:
    from .shared.store import RedisStore


def make_store(url: str, data_dir: Path, problems: Problems, clock: Callable[[], int]) -> Store:
    """An empty `url` means the embedded store. Nothing is touched until `open`."""
    if url:
        return redis_store(url, data_dir, problems, clock)
    return SqliteStore(data_dir / LEDGER_FILE, problems, clock)


def redis_store(url: str, data_dir: Path, problems: Problems, clock: Callable[[], int]) -> "RedisStore":
    need_client()
    from .shared.store import RedisStore

    return RedisStore(url, data_dir, problems, clock)
