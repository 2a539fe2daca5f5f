"""The record of refusals and switches, which answers "why was the bot silent?"."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal, get_args

from ..budget.meters import Call
from ..caller import Caller, is_group
from ..store.base import ActivityLine, Name, Store

Refusal = Literal[
    "event",  # the flood limit
    "command",
    "http",
    "send",
    "loop",
    "wake",  # only-@bot, or wake words over the limit
    "spent",
    "busy",
    "no_fallback",
    "unpriced",  # only in lines that 0.1.0 stored
]
Kind = Refusal | Literal["fallback", "grant", "reset", "revoke", "import"]

REFUSALS = frozenset(get_args(Refusal))
# Added to a refusal's kind when the rule only observes.
OBSERVED = "observed_"

_MOST_A_FLUSH = 200


class Activity:
    """Hands lines over once a second with their counts, so that a flood costs the store one write."""

    def __init__(self, store: Store, now: Callable[[], int]) -> None:
        self._store = store
        self._now = now
        self._pending: dict[tuple[str, str, str, str], tuple[int, int, Mapping[str, object]]] = {}
        self._names: dict[tuple[str, str], str] = {}
        self.counts: Counter[str] = Counter()  # per kind, since this process started

    def add(
        self,
        kind: Kind,
        rule: str,
        account: str = "",
        user: str = "",
        *,
        until: int = 0,
        observed: bool = False,
        detail: Mapping[str, object] | None = None,
        named: Call | Caller | None = None,
    ) -> None:
        """`named` supplies names, which the ledger would never learn of someone who is only refused."""
        name = OBSERVED + kind if observed else kind
        self.counts[name] += 1
        key = (name, rule, account, user)
        if key not in self._pending and len(self._pending) >= _MOST_A_FLUSH:
            key, detail = (name, rule, "", ""), {}
        elif named:
            if user and named.nickname:
                self._names[account, user] = named.nickname
            if named.group_name and is_group(account):
                self._names[account, ""] = named.group_name
        earlier = self._pending.get(key)
        self._pending[key] = (earlier[0] + 1 if earlier else 1, until, detail or {})

    def add_alone(
        self, kind: Kind, rule: str, account: str = "", user: str = "", *, until: int = 0, **detail: object
    ) -> None:
        """For an operator's acts, each of which keeps its own line."""
        self._store.add_activity(
            [ActivityLine(self._now(), kind, rule, account, user, until, 1, json.dumps(detail), False)]
        )

    def flush(self) -> None:
        if self._pending:
            pending, self._pending, now = self._pending, {}, self._now()
            names, self._names = self._names, {}
            self._store.add_activity(
                [
                    ActivityLine(now, *key, until, times, json.dumps(detail))
                    for key, (times, until, detail) in pending.items()
                ],
                [Name(*key, name, now) for key, name in names.items()],
            )

    async def recent(
        self, *, account: str = "", user: str = "", limit: int = 200, holding: str = ""
    ) -> list[ActivityLine]:
        self.flush()
        return await self._store.reports.activity(account=account, user=user, limit=limit, holding=holding)
