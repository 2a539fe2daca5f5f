"""Paces all that the bot sends, holds back complaints about refusals, and sends botweir's notices."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from nonebot.adapters import Bot, Event, MessageSegment
from nonebot.exception import ActionFailed

from ...caller import Caller
from ...common.problems import log
from ...guard.chat.sending import DROPPED
from ...weir import Weir
from .. import onebot
from ..nesting import Send
from .events import ONEBOT, caller_of, platform_of

Method = Callable[..., Any]
# Given a chat and a text, what to send in its place. None: the text itself. Empty: nothing.
Replace = Callable[[Caller, str], Awaitable[str | None]]

# Set while a message that needs no second look is on its way.
_is_screened = ContextVar("botweir_screened", default=False)


# The actions by which other adapters post a message, such as Telegram's `sendPhoto`, QQ's
# `post_group_messages`, Discord's `create_message` and Satori's `message_create`.
_POSTS = re.compile(
    r"send(?!_?chat_?action).*|(forward|copy)_?messages?|post_.*messages|create_message|.*message[_/]create",
    re.IGNORECASE,
)
_GROUP_IDS = ("group_openid", "group_id", "channel_id", "chat_id", "guild_id", "target_id")
_USER_IDS = ("openid", "user_id")
_TEXT_FIELDS = ("message", "text", "content")


class SendHooks:
    """Wraps the bot's methods: NoneBot's API hooks could only fake a success for a dropped message."""

    def __init__(self, weir: Weir, replace: Replace) -> None:
        self._weir = weir
        self._replace = replace
        self._paced: set[type[Bot]] = set()
        Bot.call_api = self._pace_actions(Bot.call_api)  # type: ignore[method-assign]

    def meet(self, bot: Bot) -> None:
        """An adapter whose actions we do not know still replies through `send`."""
        kind = type(bot)
        if kind not in self._paced and bot.type != ONEBOT:
            kind.send = self._pace_replies(kind.send)  # type: ignore[method-assign]
        self._paced.add(kind)

    def _pace_actions(self, call_api: Method) -> Method:
        @wraps(call_api)
        async def paced(bot: Bot, /, api: str, **data: Any) -> Any:
            to = onebot.recipient(api, data) if bot.type == ONEBOT else _recipient(bot, api, data)
            if to and (field := self._text_field(data)):
                instead = await self._replace(to, _text(data[field]))
                if instead == "":
                    return {"message_id": 0} if bot.type == ONEBOT else None
                if instead:
                    segments = onebot.plain(instead)
                    data[field] = segments if bot.type == ONEBOT else instead
            if to and not await self._send(bot, to).admit():
                raise _dropped(bot)
            return await call_api(bot, api, **data)

        return paced

    def _pace_replies(self, reply: Method) -> Method:
        @wraps(reply)
        async def paced(bot: Bot, /, event: Event, *args: Any, **kwargs: Any) -> Any:
            to = caller_of(bot, event)
            if len(args) == 1 and self._weir.complaints.are_expected:
                kwargs["message"] = args[0]
                args = ()
            if self._text_field(kwargs) == "message":
                instead = await self._replace(to, _text(kwargs["message"]))
                if instead == "":
                    return None
                kwargs["message"] = instead or kwargs["message"]
            with self._send(bot, to).running() as send, _screened():
                if not await send.admit():
                    raise _dropped(bot)
                return await reply(bot, event, *args, **kwargs)

        return paced

    def _text_field(self, data: Mapping[str, Any]) -> str | None:
        """Where a message that may be a complaint has its words."""
        if _is_screened.get() or not self._weir.complaints.are_expected:
            return None
        return next((name for name in _TEXT_FIELDS if name in data), None)

    def _send(self, bot: Bot, to: Caller) -> Send:
        return Send(self._weir, f"{bot.type}/{bot.self_id}", to)


def _recipient(bot: Bot, action: str, data: Mapping[str, Any]) -> Caller | None:
    if not _POSTS.fullmatch(action):
        return None
    group, user = (next(filter(None, map(data.get, names)), None) for names in (_GROUP_IDS, _USER_IDS))
    # Telegram's groups have negative ids, and a private chat has its user's.
    if bot.type == "Telegram" and str(group).isdecimal():
        group, user = None, group
    return Caller(group, user, platform=platform_of(bot))


def _text(message: object) -> str:
    """Most adapters' segments are shaped as OneBot's."""
    parts = message if isinstance(message, list) else [message]
    segments = [vars(part) if isinstance(part, MessageSegment) else part for part in parts]
    return onebot.words_of(message if isinstance(message, str) else segments)


@contextmanager
def _screened() -> Iterator[None]:
    token = _is_screened.set(True)
    try:
        yield
    finally:
        _is_screened.reset(token)


def _dropped(bot: Bot) -> Exception:
    if bot.type != ONEBOT:
        return ActionFailed(bot.type, str(DROPPED))
    # Plugins catch the adapter's own class. It is installed, since its bot is sending.
    from nonebot.adapters.onebot import v11

    return v11.ActionFailed(status="failed", retcode=onebot.TOO_MANY, message=str(DROPPED))  # type: ignore[no-untyped-call]


async def say(bot: Bot, event: Event, text: str | None) -> bool:
    """Reply in plain text, if there is anything to say. Returns whether it was sent."""
    if not text:
        return False
    try:
        with _screened():
            await bot.send(event, text)
    except Exception as error:  # each adapter has its own errors; a muted bot must still refuse
        log.warning("botweir could not send a notice | 提示消息发送失败: %r", error)
        return False
    return True
