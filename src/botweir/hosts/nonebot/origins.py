"""Whose code is running, and for which message or chat."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from operator import is_
from types import FrameType
from typing import Any, NamedTuple

from nonebot import get_bots, get_plugin_by_module_name
from nonebot.adapters import Bot, Event
from nonebot.matcher import Matcher, current_bot, current_event
from nonebot.plugin import get_plugin

from ...caller import Caller
from ...common.problems import log
from ...common.recent import Recent
from ...guard.chat.message import Message
from ...guard.chat.payers import Origin
from ...host import AFTERLIFE_SECONDS
from ...weir import Weir
from .. import stack
from .events import ONEBOT, caller_of
from .jobs import current_job, has_ended, running_matcher, starting_matcher
from .messages import arrived, message_of

_EVENTS = 500
_CHATS = 5000
_UPKEEP = re.compile(r"summar|memor|compress|condens|learn", re.IGNORECASE)  # in a function's name
_STARTS = ("create_task", "run_in_executor")


class _Handed(NamedTuple):
    event: Event  # kept, so that no other takes its `id`
    message: Message
    at: float


class _Starter(NamedTuple):
    """What the code that started this task or thread showed."""

    origin: Origin
    scene: tuple[object, ...]  # it says nothing of an event, matcher or job that begins later


_starter: ContextVar[_Starter | None] = ContextVar("botweir_starter", default=None)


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
        self._unwatch: Callable[[], None] | None = None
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
        self._weir.on_configured.append(partial(self._follow_settings, asyncio.get_running_loop()))
        self._weir.on_configured[-1]()

    def _follow_settings(self, loop: Any) -> None:
        if self._weir.settings.watch_clients:
            self._unwatch = self._unwatch or self._watch(loop)
        elif self._unwatch:
            self._unwatch()
            self._unwatch = None

    def _watch(self, loop: Any) -> Callable[[], None]:
        earlier = {name: vars(loop).get(name) for name in _STARTS}
        ours = {name: partial(self._start, getattr(loop, name)) for name in _STARTS}

        def undo() -> None:
            for name in _STARTS:
                if vars(loop).get(name) is ours[name]:  # else another tool has wrapped ours
                    delattr(loop, name)
                    if earlier[name]:
                        setattr(loop, name, earlier[name])

        vars(loop).update(ours)
        return undo

    def _start(self, start: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        scene = matcher, job, event = _scene()
        if event and not (matcher or job):  # NoneBot starts many for each event
            return start(*args, **kwargs)
        frames = [frame for _, frame in stack.plugin_frames(plugin_of)]
        # A matcher speaks for its tasks, except those of a worker that it woke.
        if not (stack.is_serving([*frames, *stack.task_root()]) if matcher else frames):
            return start(*args, **kwargs)
        token = _starter.set(_Starter(self.here(), scene))
        try:
            return start(*args, **kwargs)
        finally:
            _starter.reset(token)

    def here(self) -> Origin:
        """Of the code that calls this, in any task or thread."""
        try:
            return self._here()
        except Exception:  # an odd event or frame must not fail the plugin's own work
            log.exception("botweir could not tell whose code is running")
            return Origin()

    def _here(self) -> Origin:
        found, matcher, note = list(stack.plugin_frames(plugin_of)), starting_matcher(), _starter.get()
        starter = note.origin if note and all(map(is_, note.scene, _scene())) else None
        plugin = _plugin([name for name, _ in found], matcher, starter)
        frames = [frame for _, frame in found]
        event, given = stack.in_hand(frames, _event_among, plugin_of)
        chat = self._named_chat(frames) or (None if given is None else _sender(given))
        if starter and event is None:
            is_elsewhere = chat and not (starter.message and starter.message.caller.chat == chat.chat)
            if is_elsewhere or stack.is_serving([*frames, *stack.task_root()]):
                return Origin(plugin, chat=chat, woken_by=starter.message or starter.woken_by)
            return starter._replace(plugin=plugin)
        if matcher and _works_for(matcher, frames, event):
            return self._of_matcher(plugin, matcher, frames)
        if event is None:
            if matcher and chat is None and _is_errand(matcher, frames):
                return self._of_matcher(plugin, matcher, frames)
            woken_by = message_of(current_bot.get(), current_event.get(), matcher) if matcher else None
            return Origin(plugin, chat=chat, woken_by=woken_by)
        handed, handled = self._handed.get((id(event), plugin)), arrived()
        if matcher is None and current_job.get():
            return Origin(plugin, chat=chat or _sender(event))
        if handed:
            is_recent = time.monotonic() - handed.at < AFTERLIFE_SECONDS
            return Origin(plugin, handed.message if is_recent else None, handed.message.caller)
        # A rule or a processor, which no matcher runs.
        return Origin(plugin, handled[1] if handled and handled[0] is event else None, _sender(event))

    def _of_matcher(self, plugin: str, matcher: Matcher, frames: Sequence[FrameType]) -> Origin:
        """Once the member has had an answer, a summary that no command asked for is the chat's."""
        event = current_event.get()
        message = message_of(current_bot.get(), event, matcher)
        if message.commands or not any(_UPKEEP.search(frame.f_code.co_name) for frame in frames):
            return Origin(plugin, message)
        handed, asker = self._handed.get((id(event), _owner(matcher))), message.caller.through(plugin)
        is_answered = handed is not None and self._weir.complaints.was_answered(asker, handed.at)
        return Origin(plugin, message, is_for_chat=is_answered)

    def _named_chat(self, frames: Sequence[FrameType]) -> Caller | None:
        if group := stack.named_group(frames):
            is_qq = group.isdecimal() and any(bot.type == ONEBOT for bot in _bots())
            return self._chats.get((True, group)) or (Caller(group) if is_qq else None)
        return self._chats.get((False, user)) if (user := stack.named_user(frames)) else None


def _event_among(values: Sequence[object]) -> Event | None:
    return stack.only(values, Event)  # type: ignore[type-abstract]


def _works_for(matcher: Matcher, frames: Sequence[FrameType], held: Event | None) -> bool:
    """Whether the matcher still runs, and this is its work."""
    if has_ended(matcher):
        return False
    if held is current_event.get():
        return True
    # Other chats may have filled a queue, even one that the handler itself works off.
    has_queue = stack.takes_jobs([*frames, *stack.task_root()])
    if _is_own_stack(matcher, frames):
        return held is None or not has_queue
    return held is None and not has_queue


def _is_errand(matcher: Matcher, frames: Sequence[FrameType]) -> bool:
    """Whether it is a task that a handler left behind a moment ago, to do one thing."""
    return running_matcher() is matcher and not stack.is_serving([*frames, *stack.task_root()])


def _scene() -> tuple[object, object, object]:
    return starting_matcher(), current_job.get(), arrived()


def _plugin(on_stack: Sequence[str], matcher: Matcher | None, starter: Origin | None) -> str:
    """The plugin that wants the call, rather than one that it calls on for help."""
    job = current_job.get()
    first = _owner(matcher) if matcher else plugin_of(job.module) if job else ""
    first = starter.plugin if starter else first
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
