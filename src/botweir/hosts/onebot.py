"""What every host knows of OneBot v11's actions."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any, TypeVar

from ..caller import Caller
from ..common.text import Text

T = TypeVar("T")

# Sends a message only if its `operation` has a `reply`. Its `context` says to whom.
QUICK_OPERATION = ".handle_quick_operation"
# The `retcode` and the message of a send that `send_limit` dropped.
TOO_MANY = 1429
DROPPED = Text(
    "botweir dropped this message: it would have waited longer than send_limit.max_wait_seconds.",
    "botweir 已丢弃这条消息：等待时间会超过 send_limit.max_wait_seconds。",
)

SENDS = frozenset(
    action + suffix
    for action in (
        "send_msg",
        "send_group_msg",
        "send_private_msg",
        "send_forward_msg",
        "send_group_forward_msg",
        "send_private_forward_msg",
        "send_group_ai_record",
        "forward_group_single_msg",
        "forward_friend_single_msg",
        QUICK_OPERATION,
    )
    for suffix in ("", "_async", "_rate_limited")
)


def is_private(action: str, message_type: object) -> bool:
    """A temporary chat is private, although it names the group that it began in."""
    return "private" in action or message_type == "private"


def recipient(action: str, params: Mapping[str, Any]) -> Caller | None:
    """Whom a call sends a message to. None: it sends none."""
    if action not in SENDS:
        return None
    if action.startswith(QUICK_OPERATION):
        if "reply" not in params.get("operation", ()):
            return None
        params = params.get("context", {})
    group = None if is_private(action, params.get("message_type")) else params.get("group_id")
    return Caller(group) if group else Caller(user_id=params.get("user_id"))


def uncancelled(call: Awaitable[T]) -> Awaitable[T]:
    """Let a call run on when its caller gives up.

    aiocqhttp and NoneBot drop the connection to QQ if an answer meets a call that was just cancelled.
    """
    task = asyncio.ensure_future(call)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())  # nobody may be left to read it
    return asyncio.shield(task)
