"""Who was last seen as an owner or admin, so that views of a person show the limits that their calls meet."""

from copy import copy

from ..caller import Caller
from ..common.recent import Recent

_PEOPLE = 20_000
_PLAIN = "member", False


class Roles:
    """Only for showing. A call is judged by the role that comes with it."""

    def __init__(self) -> None:
        self._seen: Recent[tuple[str, str], tuple[str, bool]] = Recent(_PEOPLE)

    def note(self, caller: Caller) -> None:
        who, rank = (caller.account, caller.user), (caller.role, caller.is_admin)
        if rank != _PLAIN or self._seen.get(who):
            self._seen.put(who, rank)

    def of(self, account: str, user: str) -> tuple[str, bool]:
        """The role in that group, and whether they are an admin of the bot."""
        return self._seen.get((account, user)) or _PLAIN

    def as_seen(self, caller: Caller) -> Caller:
        seen = copy(caller)
        seen.role, seen.is_admin = self.of(caller.account, caller.user)
        return seen
