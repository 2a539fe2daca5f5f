"""A NoneBot event as the core's `Message`."""

from contextvars import ContextVar
from dataclasses import replace

from nonebot.adapters import Bot, Event
from nonebot.matcher import Matcher, current_bot, current_event, current_matcher
from nonebot.rule import TrieRule

from ...guard.chat.message import Address, Message
from .. import onebot
from .commands import trigger_of
from .events import ONEBOT, caller_of, fields_of, mentions, text_of

_handled: ContextVar[tuple[Event, Message] | None] = ContextVar("botweir_message", default=None)


def read(bot: Bot, event: Event) -> Message:
    """Read an event as it arrives, in the task that will handle it."""
    fields, text = fields_of(event), text_of(event) or ""
    # The adapter strips the bot's nickname, which differs between accounts.
    original = fields.get("original_message")
    # A plugin that hands NoneBot a message again, while it handles one, means to.
    is_from_platform = _handled.get() is None
    message = Message(
        caller_of(bot, event),
        original.extract_plain_text() if bot.type == ONEBOT and original else text,
        addressed_by=_address(bot, event),
        has_prefix=bool(TrieRule.prefix.longest_prefix(text.lstrip()).key),
        kind=onebot.kind_of(event.get_type(), fields.get("notice_type"), fields.get("sub_type")),
        bot=f"{bot.type}/{bot.self_id}",
        id=str(fields.get("message_id") or "") if is_from_platform and event.get_type() == "message" else "",
        sent_at=onebot.seconds(fields.get("time")),
    )
    _handled.set((event, message))
    return message


def arrived() -> tuple[Event, Message] | None:
    """The event whose handling runs this code, or started its task."""
    return _handled.get()


def message_of(bot: Bot, event: Event, matcher: Matcher) -> Message:
    """The message as this matcher takes it. Several matchers may run for one."""
    handled = _handled.get()
    message = handled[1] if handled and handled[0] is event else read(bot, event)
    trigger = trigger_of(type(matcher))
    address = message.addressed_by
    if matcher.temp:
        address = "dialogue"
    elif trigger.names and not (trigger.is_command or address):
        address = "wake_word"  # a pattern of text
    return replace(message, addressed_by=address, commands=trigger.names if trigger.is_command else ())


def current_message() -> Message:
    """The same, from inside a handler."""
    return message_of(current_bot.get(), current_event.get(), current_matcher.get())


def _address(bot: Bot, event: Event) -> Address:
    """`to_me` is also set by a nickname, which is a wake word."""
    fields = fields_of(event)
    if bot.type != ONEBOT or event.get_type() != "message":
        return "mention" if event.is_tome() else ""
    if fields.get("message_type") == "private":
        return "private"
    if bot.self_id in mentions(event):
        return "mention"
    if (quoted := fields.get("reply")) and str(quoted.sender.user_id) == bot.self_id:
        return "quote"
    return "wake_word" if event.is_tome() else ""
