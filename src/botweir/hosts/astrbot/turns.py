"""Who is behind an event, and so behind every model call that it leads to."""

import asyncio
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...budget.meters import Purpose
from ...caller import UNATTRIBUTED, Caller
from ...guard.chat.payers import Charge
from ...host import AFTERLIFE_SECONDS
from ...importers import sessions
from ...llm.request import Addition
from .process import lasting

if TYPE_CHECKING:
    from .traces import Trace


@dataclass(slots=True)
class Turn:
    event: Any
    caller: Caller
    purpose: Purpose = Purpose.CHAT  # of its agent's steps
    charge: Charge | None = None  # of a side agent, as settled when it was started
    plugin: str = ""  # that asked for its agent's reply
    commanded: frozenset[str] = frozenset()  # the plugins whose commands it runs
    additions: Sequence[Addition] = ()  # of plugins, to its agent's prompt
    has_answered: bool = False
    refusals: int = 0
    expires: float = math.inf
    runner: Any = None
    is_metered: bool = False
    left_out: int = 0  # tokens of the conversation that its agent's latest step did not send
    # While a summary is owed: the window of its agent's model, and the size that called for it.
    window: int = 0
    stored_tokens: int = 0

    @property
    def has_expired(self) -> bool:
        return self.expires <= time.monotonic()

    def end(self, _task: object = None) -> None:
        self.expires = time.monotonic() + AFTERLIFE_SECONDS


# A turn that is under way outlasts an update, unless it has other fields than the new code expects.
_KEPT_AS = f"_botweir_turn{Turn.__slots__}"
_current: ContextVar[Turn | None] = lasting(_KEPT_AS, ContextVar("botweir_turn", default=None))
# What the plugin that started this task or thread was working on.
handed: ContextVar["Trace | None"] = lasting("handed", ContextVar("botweir_handed", default=None))
# While a metered call runs, the answers of the providers that it calls in turn. They join its line.
inside: ContextVar[list[Any] | None] = lasting("inside", ContextVar("botweir_inside", default=None))


def current() -> Turn:
    turn = _current.get()
    return turn if turn and not turn.has_expired else of(None)


def of(event: Any) -> Turn:
    """The turn that an event began, or a blank one."""
    return getattr(event, _KEPT_AS, None) or Turn(None, Caller(), Purpose.PLUGIN)


def begin(event: Any, caller: Caller, purpose: Purpose = Purpose.CHAT) -> Turn:
    """Charge the rest of this task to `caller`."""
    turn = Turn(event, caller, purpose)
    setattr(event, _KEPT_AS, turn)
    _current.set(turn)
    handed.set(None)
    if task := asyncio.current_task():
        task.add_done_callback(turn.end)
    return turn


@contextmanager
def within(turn: Turn) -> Iterator[None]:
    token, starter = _current.set(turn), handed.set(None)
    try:
        yield
    finally:
        turn.end()
        _current.reset(token)
        handed.reset(starter)


def caller_of(context: Any, event: Any) -> Caller:
    if (turn := of(event)).event is event:
        return turn.caller
    if not is_scheduled(event):
        return sender(event, is_admin=event.is_admin())
    payload = event.get_extra("cron_payload")
    starter = _current.get()
    if payload is None and starter and starter.event.unified_msg_origin == event.unified_msg_origin:
        return starter.caller  # woken by the result of a background task that this turn started
    return _scheduler(context, event, (payload or {}).get("sender_id"))


def sender(event: Any, *, is_admin: bool = False) -> Caller:
    message = event.message_obj
    about = onebot_frame(event).get("sender") or {}
    return Caller(
        event.get_group_id(),
        event.get_sender_id(),
        platform=event.get_platform_name(),
        is_admin=is_admin,
        role=about.get("role") or "member",
        nickname=event.get_sender_name() or "",
        group_name=(message.group and message.group.group_name) or "",
        text=event.message_str or "",
    )


def chat_of(context: Any, session: str) -> Caller | None:
    """The chat behind a session's name, if it is on one of this bot's platforms."""
    platform_id = session.partition(":")[0]
    if (platform := context.get_platform_inst(platform_id)) is None:
        return None
    chat = sessions.caller_of(session, {platform_id: platform.meta().name}, True)
    return chat if chat and chat.account != UNATTRIBUTED else None


def _scheduler(context: Any, event: Any, creator: str | None) -> Caller:
    """A scheduled event's own sender is made up, so go by its session and by who created the job."""
    platform = context.get_platform_inst(event.get_platform_id())
    if platform is None:
        return Caller()
    name = platform.meta().name
    owner = chat_of(context, event.unified_msg_origin) or Caller()
    group = owner.account.removeprefix(f"{name}:") if owner.in_group else None
    user = creator or owner.user.removeprefix(f"{name}:")
    is_admin = user in context.get_config(event.unified_msg_origin)["admins_id"]
    return Caller(group, user, platform=name, is_admin=is_admin, text=event.message_str)


def is_scheduled(event: Any) -> bool:
    return bool(event.get_platform_name() == "cron")


def onebot_frame(event: Any) -> Mapping[str, Any]:
    """The event as QQ sent it; empty on other platforms."""
    frame = event.message_obj.raw_message
    return frame if event.get_platform_name() == "aiocqhttp" and isinstance(frame, Mapping) else {}
