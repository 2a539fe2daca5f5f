"""Puts the guard's two checks into NoneBot's handling of an event.

They wrap the steps that run NoneBot's preprocessors. As preprocessors themselves they would cost several
tasks each, and would race other plugins' preprocessors instead of coming before or after them.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from nonebot import message
from nonebot.adapters import Bot, Event
from nonebot.matcher import Matcher

from ...common.problems import log
from ...common.text import BotweirError, Text

_GONE = Text(
    "This NoneBot has no {name}, so botweir cannot limit anything. Update botweir.",
    "当前 NoneBot 没有 {name}，botweir 无法进行任何限制，请升级 botweir。",
)


def before_events(admit: Callable[[Bot, Event], Awaitable[bool]]) -> None:
    """Ahead of all preprocessors, so that a flood costs other plugins nothing."""
    original = _step(name := "_apply_event_preprocessors")

    async def step(bot: Bot, event: Event, *args: Any, **kwargs: Any) -> bool:
        try:
            admitted = await admit(bot, event)
        except Exception:  # an adapter's odd event is no reason to lose it
            log.exception("botweir could not read an event")
            admitted = True
        return admitted and await original(bot, event, *args, **kwargs)

    setattr(message, name, step)


def before_matchers(admit: Callable[[Bot, Event, Matcher], Awaitable[bool]]) -> None:
    """After all preprocessors, so that a command that another plugin has switched off stays silent."""
    original = _step(name := "_apply_run_preprocessors")

    async def step(*, bot: Bot, event: Event, matcher: Matcher, **kwargs: Any) -> bool:
        return await original(bot=bot, event=event, matcher=matcher, **kwargs) and await admit(
            bot, event, matcher
        )

    setattr(message, name, step)


def _step(name: str) -> Any:
    if not hasattr(message, name):
        raise BotweirError(_GONE.format(name=f"nonebot.message.{name}"))
    return getattr(message, name)
