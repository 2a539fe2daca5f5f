"""Whose code is running, and for which message or chat."""

import asyncio
import time
from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache
from types import FrameType
from typing import Any, NamedTuple

from nonebot import get_bots, get_plugin_by_module_name
from nonebot.adapters import Bot, Event
from nonebot.matcher import Matcher, current_bot, current_event
from nonebot.plugin import get_plugin

from ...caller import Caller
from ...common.problems import log
from ...common.recent import Recent
from ...guard.message import Message
from ...guard.payers import Origin
from ...host import AFTERLIFE_SECONDS
from ...weir import Weir
from .. import stack
from .events import ONEBOT, caller_of
from .jobs import current_job, has_ended, starting_matcher
from .messages import arrived, message_of

_EVENTS = 500
_CHATS = 5000


class _Handed(NamedTuple):
    event: Event  # kept, so that no other takes its `id`
    message: Message
    at: float


# What the code that started this task or thread showed, for one that runs only a library's code.
_task_starter: ContextVar[str] = ContextVar("botweir_task_starter", default="")
_thread_starter: ContextVar[Origin | None] = ContextVar("botweir_thread_starter", default=None)


@lru_cache(maxsize=4096)
def plugin_of(module: str) -> str:
    """The plugin that a module belongs to, or its parent if it is nested. May be empty."""
    plugin = get_plugin_by_module_name(module)
    return plugin.id_.partition(":")[0] if plugin else ""


def _owner(matcher: Matcher) -> str:
    return (matcher.plugin_id or "").partition(":")[0]


class Origins:
    def __init__(self, weir: Weir) -> None:
        self._weir = weir
        self._handed: Recent[tuple[int, str], _Handed] = Recent(_EVENTS)
        self.events: Recent[Caller, tuple[Bot, Event]] = Recent(_EVENTS)  # by `Message.caller`, to reply to
        self._chats: Recent[tuple[bool, str], Caller] = Recent(_CHATS)  # by the id that the adapter uses

    def met(self, bot: Bot, event: Event, caller: Caller) -> None:
        self.events.put(caller, (bot, event))
        name = caller.account if caller.in_group else caller.user
        self._chats.put((caller.in_group, name.removeprefix(f"{caller.platform}:")), caller)

    def handed(self, event: Event, message: Message, matcher: Matcher) -> None:
        self._handed.put((id(event), _owner(matcher)), _Handed(event, message, time.monotonic()))
        self._weir.payers.handed(message, _owner(matcher))

    def watch_starts(self) -> None:
        """Note who starts each task or thread of the running loop, since its own stack may not say."""
        loop: Any = asyncio.get_running_loop()
        create_task, run_in_executor = loop.create_task, loop.run_in_executor

        def start_task(*args: Any, **kwargs: Any) -> Any:
            # NoneBot starts many for each event, and those have a matcher or a plugin's frames.
            if arrived() or not (frames := stack.plugin_frames(plugin_of)):
                return create_task(*args, **kwargs)
            # No chat: tasks are often started together, after the loop that named their groups.
            return _started(_task_starter, frames[-1][0], create_task, args, kwargs)

        def start_thread(*args: Any, **kwargs: Any) -> Any:
            return _started(_thread_starter, self.here(), run_in_executor, args, kwargs)

        loop.create_task, loop.run_in_executor = start_task, start_thread

    def here(self) -> Origin:
        """Of the code that calls this, in any task or thread."""
        try:
            return self._here()
        except Exception:  # an odd event or frame must not fail the plugin's own work
            log.exception("botweir could not tell whose code is running")
            return Origin()

    def _here(self) -> Origin:
        found, matcher, starter = stack.plugin_frames(plugin_of), starting_matcher(), _thread_starter.get()
        if starter and not found:
            return starter
        plugin = _plugin([name for name, _ in found], matcher)
        frames = [frame for _, frame in found]
        event, woken_by = stack.held(frames, Event), None  # type: ignore[type-abstract]
        if matcher:
            own = current_event.get()
            woken_by = message_of(current_bot.get(), own, matcher)
            if not has_ended(matcher) and (event is None or event is own or _is_own_stack(matcher, frames)):
                return Origin(plugin, woken_by)
        if event is None:
            return Origin(plugin, chat=self._named_chat(frames), woken_by=woken_by)
        handed, handled = self._handed.get((id(event), plugin)), arrived()
        if matcher is None and current_job.get():
            return Origin(plugin, chat=self._named_chat(frames) or _sender(event))
        if handed:
            is_recent = time.monotonic() - handed.at < AFTERLIFE_SECONDS
            return Origin(plugin, handed.message if is_recent else None, handed.message.caller)
        # A rule or a processor, which no matcher runs.
        return Origin(plugin, handled[1] if handled and handled[0] is event else None, _sender(event))

    def _named_chat(self, frames: Sequence[FrameType]) -> Caller | None:
        if group := stack.named_group(frames):
            is_qq = group.isdecimal() and any(bot.type == ONEBOT for bot in _bots())
            return self._chats.get((True, group)) or (Caller(group) if is_qq else None)
        return self._chats.get((False, user)) if (user := stack.named_user(frames)) else None


def _started(note: ContextVar[Any], starter: object, start: Any, args: Any, kwargs: Any) -> Any:
    token = note.set(starter)
    try:
        return start(*args, **kwargs)
    finally:
        note.reset(token)


def _plugin(on_stack: Sequence[str], matcher: Matcher | None) -> str:
    """The plugin that wants the call, rather than one that it calls on for help."""
    job = current_job.get()
    first = _owner(matcher) if matcher else plugin_of(job.module) if job else _task_starter.get()
    if first in on_stack:
        return first
    # Another plugin's hook or processor may run in a matcher's context.
    candidates = [*(name for name in reversed(on_stack) if not _is_library(name)), first, *reversed(on_stack)]
    return next(filter(None, candidates), "")


def _is_library(name: str) -> bool:
    plugin = get_plugin(name)
    return bool(plugin and plugin.metadata and plugin.metadata.type == "library")


def _is_own_stack(matcher: Matcher, frames: Sequence[FrameType]) -> bool:
    """Whether one of its handlers is among the frames, so that this is no worker."""
    codes = {getattr(handler.call, "__code__", None) for handler in matcher.handlers}
    return any(frame.f_code in codes for frame in frames)


def _sender(event: Event) -> Caller | None:
    bots = _bots()
    bot = next((bot for bot in bots if bot.self_id == str(getattr(event, "self_id", ""))), None)
    bot = bot or (bots[0] if len({bot.type for bot in bots}) == 1 else None)
    return caller_of(bot, event) if bot else None


def _bots() -> list[Bot]:
    return list(get_bots().values())
