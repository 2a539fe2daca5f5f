"""What is counted: calls, and meters over them.

Times are milliseconds since the epoch. Money is in billionths of the currency, so it adds exactly.
"""

from typing import NamedTuple

from ..caller import plain_plugin
from ..common.units import NOT_TALK as NOT_TALK
from ..common.units import Purpose as Purpose
from ..common.units import Unit
from .lots import Lot

NANO = 10**9
UNKNOWN_MODEL = "unknown"


class Call(NamedTuple):
    """One line of the ledger."""

    id: str
    at: int  # when it started
    day_start: int  # of the budget day that holds `at`; hourly totals are also cut there
    account: str  # a group, PRIVATE or UNATTRIBUTED
    user: str
    model: str
    purpose: str
    input: int  # without the cached part
    cached: int
    output: int
    cost: int | None  # None: it has no price, as with a blind import and some calls of 0.1.0
    estimated: bool = False
    trimmed: int = 0  # estimated tokens that the context cap saved
    excerpt: str = ""
    nickname: str = ""
    group_name: str = ""
    plugin: str = ""  # that made the call; "": unknown
    inferred: bool = False  # nobody named the caller: it was worked out from the chat
    seller: str = ""  # the API's host
    price: str = ""  # where it came from: a kind, then perhaps a colon and what matched
    tariff: str = ""  # the stamp of the prices that gave `cost`
    extras: str = ""  # what it used beyond the three counts, as in "cache_write=20 pictures=1"
    prompt: str = ""  # its `PromptSum`s as JSON. Only their totals are kept

    @property
    def tokens(self) -> int:
        return self.input + self.cached + self.output

    def amount(self, unit: Unit) -> int:
        if unit == "tokens":
            return self.tokens
        return 1 if unit == "calls" else self.cost or 0


def is_blind_import(spend: Call | Lot) -> bool:
    """Imported, and from no known model. A guess at its cost could spend a budget before the first call."""
    return (spend.model, spend.purpose) == (UNKNOWN_MODEL, Purpose.IMPORTED)


class PromptSum(NamedTuple):
    """One figure of a call's prompt, or its sum over calls. guard/calls/prompts.py has the kinds."""

    kind: str
    plugin: str
    input: int  # tokens
    cached: int = 0
    model: str = ""
    seller: str = ""
    calls: int = 1
    last: int = 0  # when the latest call started


class Meter(NamedTuple):
    """A sum over the ledger. An empty filter matches everything; models are in lower case, plugins plain.

    The limit is no part of it, so changing a limit keeps the count. Any other change makes a new
    meter, which the store counts afresh from the ledger.
    """

    accounts: tuple[str, ...]
    users: tuple[str, ...]
    models: tuple[str, ...]
    unit: Unit
    start: int
    end: int
    twin: int = 0  # tells apart budgets that count the same calls, so each has its own grants and holds
    plugins: tuple[str, ...] = ()
    purposes: tuple[str, ...] = ()

    def counts(self, call: Call | Lot) -> bool:
        return (
            self.start <= call.at < self.end
            and (not self.accounts or call.account in self.accounts)
            and (not self.users or call.user in self.users)
            and self.covers(call.model, call.purpose, call.plugin)
        )

    def covers(self, model: str, purpose: str = "", plugin: str = "") -> bool:
        return (
            (not self.models or model.lower() in self.models)
            and (not self.purposes or purpose in self.purposes)
            and (not self.plugins or plain_plugin(plugin) in self.plugins)
        )

    @property
    def is_partial(self) -> bool:
        """Whether it counts only some kinds of call, so that others go on when its budget is spent."""
        return bool(self.models or self.plugins or self.purposes)


class Level(NamedTuple):
    """A meter's reading."""

    used: int = 0
    held: int = 0  # ceilings of the calls in flight
    granted: int = 0  # extra allowance from grants and resets
    largest: int = 0  # the largest single hold in `held`

    def committed(self, amount: int) -> int:
        """What is spent and held once `amount` is held too, leaving out the largest hold."""
        return self.used + self.held + amount - max(self.largest, amount)


class Claim(NamedTuple):
    """A hold of `amount`, if `committed(amount) - granted < below`. None: no condition."""

    meter: Meter
    amount: int
    below: int | None
