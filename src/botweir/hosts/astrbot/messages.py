"""An AstrBot event as the core's `Message`."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from astrbot.api.message_components import At, Plain, Reply

from ...caller import Caller
from ...guard.chat.message import Address, Message
from ...rate.commands import signs_among
from .. import onebot
from . import turns

_KEPT_AS = "_botweir_message"
_originals: WeakValueDictionary[int, Any] = WeakValueDictionary()


def read(event: Any, caller: Caller, wake_prefixes: Sequence[str] = ()) -> Message:
    """Read an event as it arrives, before AstrBot strips its wake word."""
    typed, frame = (event.message_str or "").strip(), turns.onebot_frame(event)
    message = Message(
        caller,
        "".join(part.text for part in event.get_messages() if isinstance(part, Plain)),
        addressed_by=_address(event) or ("wake_word" if typed.startswith(tuple(wake_prefixes)) else ""),
        has_prefix=typed.startswith(signs_among(wake_prefixes)),
        kind=onebot.kind_of(
            frame.get("post_type", "message"), frame.get("notice_type"), frame.get("sub_type")
        ),
        bot=f"{event.get_platform_id()}/{event.get_self_id()}",
        id=str(getattr(event.message_obj, "message_id", "")) if _is_from_platform(event) else "",
        sent_at=onebot.seconds(frame.get("time")),
    )
    setattr(event, _KEPT_AS, message)
    return message


def message_of(event: Any) -> Message | None:
    """The message behind an event that is being handled. None: nobody wrote one."""
    if event is None or turns.is_scheduled(event):
        return None
    message: Message | None = vars(event).get(_KEPT_AS)
    if message is None:
        message = read(event, turns.sender(event, is_admin=event.is_admin()))
        note_waking(message, event)
    return message


def note_waking(message: Message, event: Any) -> None:
    """Take AstrBot's own verdict. A plugin that wakes the bot later does so for talk that it overheard."""
    if event.is_at_or_wake_command and not message.addressed_by:
        message.addressed_by = "wake_word"  # or `@all`


def _address(event: Any) -> Address:
    if event.is_private_chat():
        return "private"
    bot = str(event.get_self_id())
    for part in event.get_messages():
        if isinstance(part, At) and str(part.qq) == bot:
            return "mention"
        if isinstance(part, Reply) and str(part.sender_id) == bot:
            return "quote"
    return ""


def _is_from_platform(event: Any) -> bool:
    """AstrBot and its plugins queue some messages again on purpose. Those share the platform's original."""
    original = event.message_obj.raw_message
    if _originals.get(id(original)) is original:
        return False
    try:
        _originals[id(original)] = original
    except TypeError:  # plain data, which cannot be followed
        return False
    return True
