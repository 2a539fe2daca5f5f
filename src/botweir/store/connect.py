"""Chooses the store that the `store` setting names."""

from collections.abc import Callable
from pathlib import Path

from ..problems import Problems
from .base import Store
from .sqlite import LEDGER_FILE, SqliteStore


def make_store(url: str, data_dir: Path, problems: Problems, clock: Callable[[], int]) -> Store:
    """An empty `url` means the embedded store. Nothing is touched until `open`."""
    return SqliteStore(data_dir / LEDGER_FILE, problems, clock)
