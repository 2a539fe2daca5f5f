"""What every host knows of OneBot v11's events and actions."""

import asyncio
import re
from collections.abc import Awaitable, Mapping
from typing import Any, TypeVar

from ..caller import Caller
from ..guard.chat.message import Kind

T = TypeVar("T")

# Sends a message only if its `operation` has a `reply`. Its `context` says to whom.
_QUICK_OPERATION = ".handle_quick_operation"
# The `retcode` of a send that `send_limit` dropped.
TOO_MANY = 1429

_SENDS = frozenset(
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
        "upload_group_file",
        "upload_private_file",
        "send_poke",
        "group_poke",
        "friend_poke",
        "send_group_notice",
        "_send_group_notice",
        _QUICK_OPERATION,
    )
    for suffix in ("", "_async", "_rate_limited")
)
_ID_LENGTH = 128
_MEDIA_CODE = re.compile(r"\[CQ:(?!at,|reply,)")


def identity(value: object) -> str:
    """An id as text, or "" for none. Implementations write 0 for "no group"; "@" marks our own accounts."""
    if type(value) is int:
        return str(value) if value else ""
    return value[:_ID_LENGTH] if isinstance(value, str) and value != "0" and value[:1] != "@" else ""


def seconds(value: object) -> int:
    """An event's `time`, or 0 if it has none."""
    return value if type(value) is int else 0


def words_of(message: object) -> str:
    """The text of a message that is being sent, or "" if it has a picture or the like."""
    if isinstance(message, str):
        return "" if _MEDIA_CODE.search(message) else message
    parts: list[Any] = message if isinstance(message, list) else [message]
    if not all(isinstance(part, Mapping) and part.get("type") in ("text", "at", "reply") for part in parts):
        return ""
    return "".join(str((part.get("data") or {}).get("text", "")) for part in parts)


def plain(text: str) -> list[dict[str, Any]]:
    """A message that stays text, whatever codes it has."""
    return [{"type": "text", "data": {"text": text}}]


def kind_of(post_type: object, notice_type: object, sub_type: object) -> Kind:
    if post_type == "message":
        return "message"
    return "nudge" if sub_type == "poke" or notice_type in ("group_msg_emoji_like", "reaction") else "notice"


def recipient(action: object, params: Mapping[str, Any]) -> Caller | None:
    """The chat in which a call makes something appear. None: there is none. Any value may be odd."""
    if not isinstance(action, str) or action not in _SENDS:
        return None
    if action.startswith(_QUICK_OPERATION):
        if _fields(params.get("operation")).get("reply") is None:
            return None
        params = _fields(params.get("context"))
    # A temporary chat is private, although it names the group that it began in.
    is_private = "private" in action or "friend" in action or params.get("message_type") == "private"
    group = "" if is_private else identity(params.get("group_id"))
    return Caller(group) if group else Caller(None, identity(params.get("user_id")))


def _fields(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def uncancelled(call: Awaitable[T]) -> Awaitable[T]:
    """Let a call run on when its caller gives up.

    aiocqhttp and NoneBot drop the connection to QQ if an answer meets a call that was just cancelled.
    """
    task = asyncio.ensure_future(call)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())  # nobody may be left to read it
    return asyncio.shield(task)
