"""Tells a bot that the gateway which answers it books into the bot's own ledger."""

import secrets
from collections.abc import Sequence

from ...budget.periods import FOREVER_MS
from ...store.base import Store, Value

LEDGER_HEADER = "X-Botweir-Ledger"


class LedgerId:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.known = ""

    async def get(self) -> str:
        """The same on every node of a shared ledger. Empty: it is not shared, or cannot be asked yet."""
        store = self._store
        if not self.known and store.shared and store.healthy:
            name = await store.update(["ledger-mark"], _kept_or_new)
            self.known = name if store.healthy else ""
        return self.known


def _kept_or_new(values: Sequence[str | None], now: int) -> tuple[Sequence[Value] | None, str]:
    name = values[0] or secrets.token_hex(8)
    return None if values[0] else [Value(name, now + FOREVER_MS)], name
