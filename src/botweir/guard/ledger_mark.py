"""Tells a bot that the gateway which answers it books into the bot's own ledger."""

import secrets
from collections.abc import Sequence

from ..budget.periods import DAY_MS
from ..store.base import Store, Value

LEDGER_HEADER = "X-Botweir-Ledger"
_LIFE_MS = 3650 * DAY_MS


class LedgerMark:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.known = ""

    async def get(self) -> str:
        """The same on every node of a shared ledger. Empty: it is not shared, or cannot be asked yet."""
        store = self._store
        if not self.known and store.shared and store.healthy:
            mark = await store.update(["ledger-mark"], _kept_or_new)
            self.known = mark if store.healthy else ""
        return self.known


def _kept_or_new(values: Sequence[str | None], now: int) -> tuple[Sequence[Value] | None, str]:
    mark = values[0] or secrets.token_hex(8)
    return None if values[0] else [Value(mark, now + _LIFE_MS)], mark
