"""What the relay has seen of groups and people, so that a model call needs only their ids."""

import time
from typing import NamedTuple

from ....caller import Caller
from ....common.recent import Recent
from ....guard.message import Message
from ...onebot import identity
from .frames import Report, Sender, wire_id

_PEOPLE = 20_000
_GROUPS = 10_000
# Long enough for a call that waited its turn, or came late in a tool loop.
_ASKED_SECONDS = 300
_ASKERS = 2000


class Asked(NamedTuple):
    message: Message
    account: str  # the key of the bot's account
    until: float


class Directory:
    def __init__(self) -> None:
        self.group_names: Recent[str, str] = Recent(_GROUPS)
        self._people: Recent[tuple[int | str, int | str], tuple[object, object, Caller]] = Recent(_PEOPLE)
        self._asked: Recent[tuple[str, str], Asked] = Recent(_ASKERS)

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

    def note_asked(self, message: Message, account: str) -> None:
        caller, asked = message.caller, Asked(message, account, time.monotonic() + _ASKED_SECONDS)
        self._asked.put((caller.account, caller.user), asked)
        # A call through a group's own base URL names no member.
        self._asked.put((caller.account, ""), asked)

    def asked(self, caller: Caller) -> Asked | None:
        """This caller's latest message to the bot, if it is recent."""
        asked = self._asked.get((caller.account, caller.user))
        return asked if asked and asked.until > time.monotonic() else None


def _name(value: object) -> str:
    return value[:200].strip() if isinstance(value, str) else ""
