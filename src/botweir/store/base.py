"""The interface that both stores implement. Times are milliseconds since the epoch."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeVar

from ..budget.lots import Lot, Priced
from ..budget.meters import Call, Claim, Level, Meter, PromptSum

R = TypeVar("R")
Label = Literal["model", "purpose", "plugin"]
Order = Literal["time", "tokens", "cost"]

# A hold that nobody renews for this long belongs to a dead process or a lost task.
HOLD_LIFE_MS = 30_000


class Value(NamedTuple):
    """A small piece of state, such as a bucket or a record that an alert was sent."""

    value: str
    expires: int


# Old values (None: absent or expired) and the store's time -> new values (None: no change) and a result.
Update = Callable[[Sequence[str | None], int], tuple[Sequence[Value] | None, R]]


class ActivityLine(NamedTuple):
    """A line of activity: a refusal, a switch, a grant."""

    at: int  # of the latest occurrence
    kind: str
    rule: str
    account: str
    user: str
    until: int  # 0: not timed
    times: int
    detail: str  # a JSON object
    folds: bool = True  # merges with a recent line of the same kind, rule, account and user


class Name(NamedTuple):
    """A member's nickname or, with no user, a group's name."""

    account: str
    user: str
    name: str
    at: int


class Totals(NamedTuple):
    calls: int = 0
    input: int = 0
    cached: int = 0
    output: int = 0
    cost: int = 0
    estimated: int = 0  # tokens
    trimmed: int = 0
    unpriced: int = 0  # calls
    inferred: int = 0  # calls
    guessed: int = 0  # the part of `cost` that is at the stand-in price

    @property
    def tokens(self) -> int:
        return self.input + self.cached + self.output

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        return cls(*map(sum, zip(*parts, strict=True)))


class Retention(NamedTuple):
    """Detail older than these times may go. Hourly totals per account stay."""

    calls_before: int  # single calls and their excerpts
    members_before: int  # totals per member, and nicknames


class Reports(Protocol):
    """Read-only views of the ledger, for people. They never block the event loop or a decision."""

    async def totals(
        self, by: Literal["account", "user"] | Label, start: int, end: int, account: str = ""
    ) -> dict[str, Totals]:
        """Spend in [start, end), of one account or of all."""

    async def series(self, by: Label, edges: Sequence[int], account: str = "") -> list[dict[str, Totals]]:
        """Spend between each pair of neighbouring edges, which are whole hours or starts of days."""

    async def prompts(self, start: int, end: int, account: str = "") -> list[PromptSum]:
        """For a range of whole hours lately, or of whole days."""

    async def calls(
        self,
        account: str,
        user: str | None,
        start: int,
        *,
        order: Order = "time",
        descending: bool = True,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Call]: ...

    async def activity(
        self, *, account: str = "", user: str = "", limit: int = 200, holding: str = ""
    ) -> list[ActivityLine]:
        """Newest first, and only those whose detail has the text `holding`."""

    async def activity_counts(self, start: int) -> dict[str, int]:
        """Occurrences per kind since `start`, including those whose lines were since dropped."""

    async def accounts(self) -> set[str]:
        """All that ever spent, have a name, or have a line of activity."""

    async def group_names(self) -> dict[str, str]: ...

    async def nicknames(self, account: str) -> dict[str, str]: ...

    async def names(self, members: Sequence[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """The nicknames that are known of these (account, user) pairs."""

    async def priced(self, start: int, end: int) -> list[Priced]:
        """By which tariffs the spend in [start, end) was priced."""

    async def lots(self, start: int, end: int, only: Collection[Priced] | None = None) -> Iterator[Lot]:
        """That spend and its single calls, hour by hour. Without `only`: all that has a cost, however old."""

    async def span(self) -> tuple[int, int] | None:
        """The times of the earliest and the latest spend."""


class Store(Protocol):
    """Nothing here raises once the store is open: a fault becomes a problem and limits stay in force."""

    path: Path  # of this process's ledger file
    reports: Reports
    shared: bool  # other processes use it too
    on_change: Callable[[Iterable[Meter]], None]  # called when these meters' holds or grants changed

    @property
    def healthy(self) -> bool: ...

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def levels(self, meters: Sequence[Meter]) -> list[Level]: ...

    def levels_now(self, meters: Sequence[Meter]) -> list[Level]:
        """What this process knows, without holds. For any thread, while the event loop stands still."""

    async def hold(self, call_id: str, claims: Sequence[Claim]) -> tuple[bool, list[Level]]:
        """Take every claim or none. Returns whether it did, and the levels that it judged by."""

    async def renew(self, call_ids: Sequence[str]) -> None: ...

    async def release(self, call_id: str) -> None:
        """Drop the call's holds and checkpoint. Safe to repeat, and after a cancelled `hold`."""

    def checkpoint(self, estimate: Call) -> None:
        """Book this estimate at the next start, should the process die before the call ends."""

    async def flush(self) -> None:
        """Return when the checkpoints given so far would survive `kill -9`."""

    async def settle(self, call: Call, meters: Sequence[Meter]) -> list[Level]:
        """Swap the call's holds for its real cost, once, and return the new levels of `meters`.

        Returns when the call would survive `kill -9`. Takes effect even if the caller is cancelled.
        """

    async def book(self, batch_id: str, calls: Sequence[Call], corrections: Sequence[Lot] = ()) -> bool:
        """Add past calls and corrections, all or none. False: that batch is already in the ledger.

        Unlike the other methods this raises BotweirError when the calls cannot be stored.
        """

    async def grant(self, meter: Meter, amount: int) -> None: ...

    async def grants(self, at: int) -> dict[Meter, int]:
        """The total granted on each meter whose period holds `at`."""

    async def update(self, keys: Sequence[str], step: Update[R]) -> R:
        """Apply `step` to these keys' values atomically. It must be pure, since it may run again."""

    def add_activity(self, lines: Sequence[ActivityLine], names: Sequence[Name] = ()) -> None:
        """Each use is a write, so give the lines of a flood together."""

    async def purge(self, retention: Retention) -> None: ...


async def recall(store: Store, key: str) -> str | None:
    """A key's value, left as it is."""
    return await store.update([key], lambda values, _: (None, values[0]))
