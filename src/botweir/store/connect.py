"""Chooses the store that the `store` setting names."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..problems import Problems
from ..text import BotweirError, Text
from .base import Store
from .sqlite import LEDGER_FILE, SqliteStore

if TYPE_CHECKING:
    from .shared.store import RedisStore

_NO_CLIENT = Text(
    "`store` names Redis, which needs the redis package: pip install redis",
    "store 指向 Redis，需要先安装 redis 包：pip install redis",
)


def make_store(url: str, data_dir: Path, problems: Problems, clock: Callable[[], int]) -> Store:
    """An empty `url` means the embedded store. Nothing is touched until `open`."""
    if url:
        return redis_store(url, data_dir, problems, clock)
    return SqliteStore(data_dir / LEDGER_FILE, problems, clock)


def redis_store(url: str, data_dir: Path, problems: Problems, clock: Callable[[], int]) -> "RedisStore":
    if not find_spec("redis"):
        raise BotweirError(_NO_CLIENT)
    from .shared.store import RedisStore

    return RedisStore(url, data_dir, problems, clock)
