"""Which plugin's code is running, and on what: a message, a chat, or nothing that can be told.

The stack shows it. A task or a thread has a stack of its own, so it is handed what its starter's showed.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from types import FrameType
from typing import Any, NamedTuple

from astrbot.api.event import AstrMessageEvent

from ...caller import Caller
from ...common.text import Text
from ...host import AFTERLIFE_SECONDS
from .. import stack
from ..source_lines import place_of
from . import turns
from .patches import Hook, Patches, internal

_UNNAMED = Text("calls are booked under their plugins' folders", "调用会按插件的目录名记账")
_UNFOLLOWED = Text("some calls of plugins are charged to no plugin", "部分插件调用无法归属到插件")
_NO_LOOKUPS = Text("some scheduled calls of plugins have no chat", "部分插件的定时调用无法归属到会话")

_stars = internal("astrbot.core.star.star:star_registry", _UNNAMED)

MANAGER = "astrbot.core.provider.manager:ProviderManager"
_PLUGINS = "data.plugins."
_OURS = f"{'.'.join(__name__.split('.')[:3])}."
# Where a plugin's code is called from. Whatever is further out has no say in the call.
_PIPELINE = "astrbot.core.pipeline."
_TOOL = "astrbot.core.astr_agent_tool_exec"
_DIALOGUE = "astrbot.core.utils.session_waiter"
_SCHEDULE = "apscheduler."
_ENTRIES = (_PIPELINE, _TOOL, _DIALOGUE, _SCHEDULE)
# It starts most of a reply's tasks, from deep in the stack, and none of them calls a model.
_DATABASE = "sqlalchemy."
_LONGEST_SESSION = 200


class Trace(NamedTuple):
    plugin: str = ""  # "": AstrBot's own code
    event: Any = None  # that it works on
    chat: Caller | None = None  # that it works for, where there is no event
    woken_by: Any = None  # the event that started a worker, which may serve others by now
    is_asked: bool = False  # it runs a command or a tool
    is_dialogue: bool = False  # it takes the answer to a question of its own
    is_background: bool = False  # no handler waits for it


_OWN = Trace()


class _Lookup(NamedTuple):
    chat: Caller | None
    task: int
    expires: float
    loops: dict[int, frozenset[int]]  # that it was made in, by the `id` of their frame


_looked_up: ContextVar[_Lookup | None] = ContextVar("botweir_lookup", default=None)


def loaded_plugins() -> list[str] | None:
    return None if _stars is None else [star.name for star in _stars if star.name and not star.reserved]


def plugin_of(module: str) -> str:
    """The name that AstrBot knows a module's plugin by. "": the module is no other plugin's."""
    if not _is_plugin(module):
        return ""
    folder = module.split(".")[2]
    return next((star.name for star in _stars or () if star.root_dir_name == folder and star.name), folder)


def _is_plugin(module: str) -> bool:
    return module.startswith(_PLUGINS) and not module.startswith(_OURS)


@lru_cache(maxsize=4096)
def _mark(module: str) -> str:
    return (
        module
        if _is_plugin(module)
        else next((e for e in (*_ENTRIES, _DATABASE) if module.startswith(e)), "")
    )


class Traces:
    def __init__(self, context: Any, patches: Patches) -> None:
        self._context = context
        self._patches = patches

    def install(self) -> None:
        patches = self._patches
        for name in ("create_task", "run_in_executor"):
            patches.wrap(asyncio.BaseEventLoop, name, self._start, _UNFOLLOWED)
        patches.wrap("asyncio", "to_thread", self._start_thread, _UNFOLLOWED)
        patches.wrap(MANAGER, "get_using_provider", self._look_up, _NO_LOOKUPS)
        if hasattr(self._context.provider_manager, "get_using_provider_async"):  # since 4.27
            patches.wrap(MANAGER, "get_using_provider_async", self._look_up, _NO_LOOKUPS)

    def current(self) -> Trace:
        return self._on_stack() or _inherited() or Trace()

    def _start(self, original: Hook, /, *args: Any, **kwargs: Any) -> Any:
        if (trace := self._on_stack()) is None or not (trace.plugin or turns.handed.get()):
            return original(*args, **kwargs)  # as a rule: there is nothing new to hand on
        with _handing(trace):
            return original(*args, **kwargs)

    def _start_thread(self, original: Hook, /, *args: Any, **kwargs: Any) -> Any:
        async def run(trace: Trace | None) -> Any:
            with _handing(trace):
                return await original(*args, **kwargs)

        return run(self._on_stack())

    def _look_up(self, original: Hook, manager: Any, provider_type: Any, umo: Any = None) -> Any:
        """Plugins ask for a chat's provider just before they call it."""
        if frames := _frames()[0]:
            chat = turns.chat_of(self._context, str(umo)) if umo else None
            loops = {id(frame): place_of(frame).loops for frame in frames}
            _looked_up.set(_Lookup(chat, id(stack.task()), time.monotonic() + AFTERLIFE_SECONDS, loops))
        return original(manager, provider_type, umo)

    def _on_stack(self) -> Trace | None:
        """None: the stack says nothing, as in a task that runs only a library's code."""
        frames, entry = _frames()
        if not frames:
            return _OWN if entry else None
        plugin, turn = plugin_of(frames[-1].f_globals["__name__"]), turns.current()
        if entry not in ("", _SCHEDULE):
            # One handler may work off a queue that other chats have filled.
            event = stack.first_in(frames, _event_among)
            if event is None or (turn.event and _same_chat(event, turn.event)):
                event = turn.event
            is_asked = entry != _PIPELINE or plugin in turns.of(event).commanded
            return Trace(plugin, event, is_asked=is_asked, is_dialogue=entry == _DIALOGUE)
        # A scheduler runs every job in the context of whoever added the latest.
        starter = Trace() if entry else _inherited() or Trace(event=turn.event)
        return self._in_background(plugin, frames, starter)

    def _in_background(self, plugin: str, frames: Sequence[FrameType], starter: Trace) -> Trace:
        held, given = stack.in_hand(frames, self._among, _is_plugin)
        event, chat = held or (None, None)
        if given:
            chat = given[1] or turns.caller_of(self._context, given[0])
        if stack.is_serving(frames):
            starter = Trace(woken_by=starter.event or starter.woken_by)
        chat = chat or _looked_up_chat(frames) or self._named(frames)
        if event is None and starter.event and not turns.of(starter.event).has_expired:
            is_elsewhere = chat and chat.chat != turns.caller_of(self._context, starter.event).chat
            event = None if is_elsewhere else starter.event
        if event is None:
            return Trace(plugin, None, chat or starter.chat, starter.woken_by, is_background=True)
        is_asked = (starter.is_asked and event is starter.event) or plugin in turns.of(event).commanded
        return Trace(plugin, event, is_asked=is_asked, is_background=True)

    def _among(self, values: Sequence[Any]) -> tuple[Any, Caller | None] | None:
        """The event, or else the chat, if there is just one."""
        if event := _event_among(values):
            return event, None
        names = {v for v in values if type(v) is str and len(v) < _LONGEST_SESSION and "Message:" in v}
        chats = {chat.chat: chat for name in names if (chat := turns.chat_of(self._context, name))}
        return (None, chats.popitem()[1]) if len(chats) == 1 else None

    def _named(self, frames: Sequence[FrameType]) -> Caller | None:
        """A bare group id names a chat only where the bot is on one platform."""
        if not (group := stack.named_group(frames)).removeprefix("-").isdecimal():
            return None
        names = {platform.meta().name for platform in self._context.platform_manager.get_insts()}
        names.discard("webchat")
        return Caller(group, platform=names.pop()) if len(names) == 1 else None


@contextmanager
def _handing(trace: Trace | None) -> Iterator[None]:
    token = None if trace is None else turns.handed.set(trace if trace.plugin else None)
    try:
        yield
    finally:
        if token:
            turns.handed.reset(token)


def _frames() -> tuple[list[FrameType], str]:
    """The plugins' frames, innermost first, and the entry that they were called from, if any."""
    frames: list[FrameType] = []
    for mark, frame in stack.plugin_frames(_mark):
        if mark in _ENTRIES or (mark == _DATABASE and not frames):
            return frames, mark
        if mark != _DATABASE:
            frames.append(frame)
    return frames, ""


def _inherited() -> Trace | None:
    """What this task was handed. A library's worker, like a plugin's own, has other jobs by now."""
    trace = turns.handed.get()
    root = [frame for frame in stack.task_root() if not _is_plugin(frame.f_globals.get("__name__", ""))]
    if trace and stack.is_serving(root):
        return Trace(trace.plugin, woken_by=trace.event or trace.woken_by, is_background=True)
    return trace


def _event_among(values: Sequence[Any]) -> Any:
    return stack.only(values, AstrMessageEvent)


def _looked_up_chat(frames: Sequence[FrameType]) -> Caller | None:
    lookup = _looked_up.get()
    if not (lookup and lookup.task == id(stack.task()) and lookup.expires > time.monotonic()):
        return None
    # After a loop over chats, the last of them is no more likely than any other.
    is_left = any(lookup.loops.get(id(frame), frozenset()) - place_of(frame).loops for frame in frames)
    return None if is_left else lookup.chat


def _same_chat(one: Any, other: Any) -> bool:
    return one is other or turns.sender(one).chat == turns.sender(other).chat
