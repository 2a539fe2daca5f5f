"""Who is behind an event, and so behind every model call that it leads to."""

import asyncio
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ...budget.meters import Purpose
from ...caller import Caller
from ...host import AFTERLIFE_SECONDS
from ...importers import sessions
from .process import lasting


@dataclass(slots=True)
class Turn:
    event: Any
    caller: Caller
    purpose: Purpose = Purpose.CHAT  # of its agent's steps
    expires: float = math.inf
    runner: Any = None
    is_metered: bool = False
    left_out: int = 0  # tokens of the conversation that its agent's latest step did not send
    # While a summary is owed: the window of its agent's model, and the size that called for it.
    window: int = 0
    stored_tokens: int = 0

    def end(self, _task: object = None) -> None:
        self.expires = time.monotonic() + AFTERLIFE_SECONDS


# A turn that is under way outlasts an update, unless it has other fields than the new code expects.
_current: ContextVar[Turn | None] = lasting(f"turn{Turn.__slots__}", ContextVar("botweir_turn", default=None))


def current() -> Turn:
    turn = _current.get()
    return turn if turn and turn.expires > time.monotonic() else Turn(None, Caller(), Purpose.PLUGIN)


def begin(event: Any, caller: Caller, purpose: Purpose = Purpose.CHAT) -> Turn:
    """Charge the rest of this task to `caller`."""
    turn = Turn(event, caller, purpose)
    _current.set(turn)
    if task := asyncio.current_task():
        task.add_done_callback(turn.end)
    return turn


@contextmanager
def within(turn: Turn) -> Iterator[None]:
    token = _current.set(turn)
    try:
        yield
    finally:
        turn.end()
        _current.reset(token)


def caller_of(context: Any, event: Any) -> Caller:
    turn = _current.get()
    if turn and turn.event is event:
        return turn.caller
    if not is_scheduled(event):
        return sender(event, is_admin=event.is_admin())
    payload = event.get_extra("cron_payload")
    if payload is None and turn and turn.event.unified_msg_origin == event.unified_msg_origin:
        return turn.caller  # woken by the result of a background task that this turn started
    return _scheduler(context, event, (payload or {}).get("sender_id"))


def sender(event: Any, *, is_admin: bool) -> Caller:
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


def _scheduler(context: Any, event: Any, creator: str | None) -> Caller:
    """A scheduled event's own sender is made up, so go by its session and by who created the job."""
    platform = context.get_platform_inst(event.get_platform_id())
    if platform is None:
        return Caller()
    name = platform.meta().name
    owner = sessions.caller_of(event.unified_msg_origin, {event.get_platform_id(): name}, True) or Caller()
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
