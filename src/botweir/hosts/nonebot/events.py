"""Reads an event of any adapter. No adapter is imported, since none need be installed."""

from collections.abc import Mapping
from typing import Any

from nonebot.adapters import Bot, Event

from ...caller import Caller

ONEBOT = "OneBot V11"

_QQ_PLATFORMS = {ONEBOT: "", "QQ": "qq_official"}
_GROUP_IDS = ("group_openid", "group_id", "channel_id", "chat_id")
_GROUP_OBJECTS = ("chat", "channel")


def short_name(adapter: str) -> str:
    """As in NoneBot's `SUPERUSERS=["onebot:123"]`, and in the paths of adapters' routes."""
    return adapter.split(maxsplit=1)[0].lower()


def platform_of(bot: Bot) -> str:
    return _QQ_PLATFORMS.get(bot.type, short_name(bot.type))


def caller_of(bot: Bot, event: Event) -> Caller:
    """Who is behind an event."""
    fields, user, superusers = fields_of(event), _user(event), bot.config.superusers
    sender, adapter = fields.get("sender"), short_name(bot.type)
    role = getattr(sender, "role", None)
    return Caller(
        _group(fields, user),
        user,
        platform=platform_of(bot),
        is_admin=user in superusers or f"{adapter}:{user}" in superusers,
        role=role if role in ("owner", "admin") else "member",
        nickname=str(getattr(sender, "card", None) or getattr(sender, "nickname", None) or ""),
        group_name=str(fields.get("group_name") or ""),
        text=text_of(event) or "",
    )


def text_of(event: Event) -> str | None:
    """None: the event is no message."""
    return event.get_plaintext() if event.get_type() == "message" else None


def mentions(event: Event) -> list[str]:
    """The ids of those whom a OneBot message mentions."""
    segments = fields_of(event).get("original_message") or ()
    return [str(segment.data.get("qq")) for segment in segments if segment.type == "at"]


def fields_of(event: Event) -> Mapping[str, Any]:
    # Asking a pydantic model for an attribute that it lacks is slow.
    return vars(event) | (event.model_extra or {})


def _user(event: Event) -> str:
    try:
        return event.get_user_id()
    except (ValueError, NotImplementedError):  # how adapters say that an event has no user
        return str(fields_of(event).get("user_id") or "")


def _group(fields: Mapping[str, Any], user: str) -> str:
    # A temporary chat names the group that it began in.
    if fields.get("message_type") == "private":
        return ""
    found = next(filter(None, map(fields.get, _GROUP_IDS)), None)
    found = found or getattr(next(filter(None, map(fields.get, _GROUP_OBJECTS)), None), "id", "")
    # Telegram gives a private chat its user's id.
    return "" if "chat" in fields and str(found) == user else str(found)
