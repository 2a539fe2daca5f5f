"""Sponsors and favoured groups: by how much their own limits are multiplied."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from ..settings.budgets import TierRow
from .rows import bare


class Tier(NamedTuple):
    factor: Fraction
    name: str

    def times(self, limit: int) -> int:
        """No limit (-1) and no allowance (0) stay what they are."""
        return limit if limit <= 0 or self is NO_TIER else max(1, int(limit * self.factor))


NO_TIER = Tier(Fraction(1), "")


class Tiers:
    """Of several tiers the highest applies. They never multiply each other."""

    def __init__(self, rows: Sequence[TierRow]) -> None:
        self._users: dict[str, Tier] = {}
        self._groups: dict[str, Tier] = {}
        self._roles: dict[str, Tier] = {}
        for row in sorted(rows, key=lambda row: row.factor):
            tier = Tier(Fraction(row.factor), row.name)
            self._users.update(dict.fromkeys(row.users, tier))
            self._groups.update(dict.fromkeys(row.groups, tier))
            self._roles.update(dict.fromkeys(row.roles, tier))

    def of_person(self, user: str, roles: Sequence[str]) -> Tier:
        return _highest(self._users.get(user), *map(self._roles.get, roles))

    def of_group(self, account: str) -> Tier:
        return _highest(self._groups.get(account), self._groups.get(bare(account)))


def _highest(*tiers: Tier | None) -> Tier:
    return max(filter(None, tiers), default=NO_TIER)
