"""What the relay has seen of groups and people, so that a model call needs only their ids."""

from ....caller import Caller
from ....common.recent import Recent
from ...onebot import identity
from .frames import Report, Sender, wire_id

_PEOPLE = 20_000
_GROUPS = 10_000


class Directory:
    def __init__(self) -> None:
        self.group_names: Recent[str, str] = Recent(_GROUPS)
        self._people: Recent[tuple[int | str, int | str], tuple[object, object, Caller]] = Recent(_PEOPLE)

    def sender(self, event: Report) -> Caller:
        """Who is behind a message."""
        group, user = None if event.message_type == "private" else event.group_id, event.user_id
        # Ids are kept as the numbers that nearly every event has, so the usual case converts nothing.
        if type(group) is not int or type(user) is not int:
            group, user = wire_id(identity(group)), wire_id(identity(user))
        known = self._people.newest.get((group, user))
        if known and known[0] == event.sender and known[1] == event.group_name:
            return known[2]
        sender = event.sender if isinstance(event.sender, Sender) else Sender()
        caller = Caller(
            identity(group),
            identity(user),
            role=sender.role if group and sender.role in ("owner", "admin") else "member",
            nickname=_name(sender.card) or _name(sender.nickname),
        )
        self._people.put((group, user), (event.sender, event.group_name, caller))
        self.name_group(identity(group), event.group_name)
        return caller

    def name_group(self, group: str, name: object) -> None:
        if group:
            self.group_names.put(group, _name(name) or self.group_names.get(group) or "")

    def caller(self, group: str, user: str, text: str) -> Caller:
        known = self._people.get((wire_id(group), wire_id(user)))
        return Caller(
            group,
            user,
            role=known[2].role if known else "member",
            nickname=known[2].nickname if known else "",
            group_name=self.group_names.get(group) or "",
            text=text,
        )


def _name(value: object) -> str:
    return value[:200].strip() if isinstance(value, str) else ""
