"""Puts botweir's two checks into NoneBot's handling of an event.

They wrap the private steps that run NoneBot's preprocessors. As preprocessors themselves they would cost
several tasks each, and would race other plugins' preprocessors instead of coming before or after them.
So they are preprocessors only in a NoneBot whose steps have changed.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from nonebot.adapters import Bot, Event
from nonebot.exception import IgnoredException, StopPropagation
from nonebot.matcher import Matcher
from nonebot.message import event_preprocessor, run_preprocessor

from ...common.problems import Problems, log
from ...common.text import Text
from ..wrapping import Hook, Wrappers

_STEPS = "nonebot.message"
_EVENTS_LATE = Text(
    "other plugins' preprocessors may see a flood before it is dropped",
    "刷屏消息在被丢弃前，可能先被其他插件的预处理看到",
)
_COMMANDS_LATE = Text(
    "a command that is cooling down may reach other handlers", "冷却中的指令可能被其他事件响应器处理"
)


def before_events(problems: Problems, admit: Callable[[Bot, Event], Awaitable[bool]]) -> None:
    """Ahead of all preprocessors, so that a flood costs other plugins nothing."""

    async def passes(bot: Bot, event: Event) -> bool:
        try:
            return await admit(bot, event)
        except Exception:  # an adapter's odd event is no reason to lose it
            log.exception("botweir could not read an event")
            return True

    async def step(original: Hook, bot: Bot, event: Event, *args: Any, **kwargs: Any) -> Any:
        return await passes(bot, event) and await original(bot, event, *args, **kwargs)

    async def preprocessor(bot: Bot, event: Event) -> None:
        if not await passes(bot, event):
            raise IgnoredException("botweir")

    if not Wrappers("NoneBot", problems).wrap(_STEPS, "_apply_event_preprocessors", step, _EVENTS_LATE):
        event_preprocessor(preprocessor)


def before_matchers(problems: Problems, admit: Callable[[Bot, Event, Matcher], Awaitable[bool]]) -> None:
    """After all preprocessors, so that a command that another plugin has switched off stays silent."""

    async def step(original: Hook, *, bot: Bot, event: Event, matcher: Matcher, **kwargs: Any) -> Any:
        is_due = await original(bot=bot, event=event, matcher=matcher, **kwargs)
        return is_due and await admit(bot, event, matcher)

    async def preprocessor(bot: Bot, event: Event, matcher: Matcher) -> None:
        try:
            if await admit(bot, event, matcher):
                return
        except StopPropagation:
            pass  # a preprocessor has no way to ask for that
        raise IgnoredException("botweir")

    if not Wrappers("NoneBot", problems).wrap(_STEPS, "_apply_run_preprocessors", step, _COMMANDS_LATE):
        run_preprocessor(preprocessor)
