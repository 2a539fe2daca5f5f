"""Paces all that the bot sends, and sends botweir's own notices."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from nonebot.adapters import Bot, Event
from nonebot.exception import ActionFailed

from ...common.problems import log
from ...weir import Weir
from .. import onebot
from .events import ONEBOT, caller_of

Method = Callable[..., Any]


class Pacing:
    """Wraps the bot's methods: NoneBot's API hooks could only fake a success for a dropped message."""

    def __init__(self, weir: Weir) -> None:
        self._weir = weir
        self._paced: set[type[Bot]] = set()
        Bot.call_api = self._pace_onebot(Bot.call_api)  # type: ignore[method-assign]

    def meet(self, bot: Bot) -> None:
        """Other adapters each have their own actions, but all reply through `send`."""
        kind = type(bot)
        if kind not in self._paced and bot.type != ONEBOT:
            kind.send = self._pace_replies(kind.send)  # type: ignore[method-assign]
        self._paced.add(kind)

    def _pace_onebot(self, call_api: Method) -> Method:
        @wraps(call_api)
        async def paced(bot: Bot, /, api: str, **data: Any) -> Any:
            to = onebot.recipient(api, data) if bot.type == ONEBOT else None
            if to and not await self._weir.traffic.admit_send(bot.self_id, to):
                # Plugins catch the adapter's own class. It is installed, since its bot is sending.
                from nonebot.adapters.onebot.v11 import ActionFailed

                answer = {"status": "failed", "retcode": onebot.TOO_MANY, "message": str(onebot.DROPPED)}
                raise ActionFailed(**answer)  # type: ignore[no-untyped-call]
            return await call_api(bot, api, **data)

        return paced

    def _pace_replies(self, send: Method) -> Method:
        @wraps(send)
        async def paced(bot: Bot, /, event: Event, *args: Any, **kwargs: Any) -> Any:
            if not await self._weir.traffic.admit_send(f"{bot.type}/{bot.self_id}", caller_of(bot, event)):
                raise ActionFailed(bot.type, str(onebot.DROPPED))
            return await send(bot, event, *args, **kwargs)

        return paced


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
