"""A row of `budgets`, and which calls it covers."""

from typing import NamedTuple

from ..caller import PRIVATE, Caller, plain_plugin
from ..settings.budgets import BudgetRow
from ..settings.times import Times
from .meters import NANO, NOT_TALK
from .verdict import Scope

PERSONAL: tuple[Scope, ...] = ("member", "private", "user")
SHARED: tuple[Scope, ...] = ("global", "plugin")  # by callers in any chat


class Row(NamedTuple):
    place: tuple[int, int]  # pools come first, so that they are numbered alike for every caller
    rule: str
    row: BudgetRow
    models: tuple[str, ...]
    plugins: tuple[str, ...]
    limit: int
    times: Times

    @classmethod
    def of(cls, index: int, row: BudgetRow) -> "Row":
        models = tuple(sorted({model.lower() for model in row.models}))
        limit = int(row.limit * NANO if row.unit == "cost" else row.limit)
        plugins = tuple(sorted(set(map(plain_plugin, row.plugins))))
        rank = SHARED.index(row.scope) if row.scope in SHARED else len(SHARED)
        rule, times = row.name or f"budgets[{index}]", Times(row.hours, row.days)
        return cls((rank, index), rule, row, models, plugins, limit, times)

    def names(self, plugin: str) -> bool:
        return not self.plugins or plain_plugin(plugin) in self.plugins

    def covers(self, caller: Caller, model: str | None, purpose: str | None) -> bool:
        """Given that the row names this user, or names none."""
        row = self.row
        # A sum over several groups needs their ids in full.
        is_named = row.scope in ("group", "member") and bare(caller.account) in row.groups
        if row.groups and not (is_named or caller.account in row.groups):
            return False
        if self.models and model is not None and model.lower() not in self.models:
            return False
        if row.purposes and purpose is not None and purpose not in row.purposes:
            return False
        # Such a row only picks the model, and has none to offer for embeddings or pictures.
        if row.fallback and not self.limit and purpose in NOT_TALK:
            return False
        if (caller.plugin or model is not None) and not self.names(caller.plugin):
            return False
        if row.scope == "plugin":
            return bool(caller.plugin)
        if row.scope in PERSONAL and not caller.user:
            return False
        if row.scope == "private":
            return caller.account == PRIVATE
        return caller.in_group or row.scope in ("global", "user")


def is_unnamed(rule: str) -> bool:
    """Whether the rule is only a row's place, which means nothing to people and moves with the rows."""
    return rule.startswith("budgets[")


def bare(account: str) -> str:
    """`telegram:123` as the operator may have typed it."""
    return account.partition(":")[2]
