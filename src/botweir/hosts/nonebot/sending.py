"""Paces all that the bot sends, and sends botweir's own notices."""

import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from nonebot.adapters import Bot, Event
from nonebot.exception import ActionFailed

from ...caller import Caller
from ...common.problems import log
from ...guard.sending import DROPPED
from ...weir import Weir
from .. import onebot
from ..nesting import Send
from .events import ONEBOT, caller_of, platform_of

Method = Callable[..., Any]


# The actions by which other adapters post a message, such as Telegram's `sendPhoto`, QQ's
# `post_group_messages`, Discord's `create_message` and Satori's `message_create`.
_POSTS = re.compile(
    r"send(?!_?chat_?action).*|(forward|copy)_?messages?|post_.*messages|create_message|.*message[_/]create",
    re.IGNORECASE,
)
_GROUP_IDS = ("group_openid", "group_id", "channel_id", "chat_id", "guild_id", "target_id")
_USER_IDS = ("openid", "user_id")


class Pacing:
    """Wraps the bot's methods: NoneBot's API hooks could only fake a success for a dropped message."""

    def __init__(self, weir: Weir) -> None:
        self._weir = weir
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
            if to and not await self._send(bot, to).admit():
                raise _dropped(bot)
            return await call_api(bot, api, **data)

        return paced

    def _pace_replies(self, reply: Method) -> Method:
        @wraps(reply)
        async def paced(bot: Bot, /, event: Event, *args: Any, **kwargs: Any) -> Any:
            with self._send(bot, caller_of(bot, event)).running() as send:
                if not await send.admit():
                    raise _dropped(bot)
                return await reply(bot, event, *args, **kwargs)

        return paced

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
        await bot.send(event, text)
    except Exception as error:  # each adapter has its own errors; a muted bot must still refuse
        log.warning("botweir could not send a notice: %r", error)
        return False
    return True
