"""What the stack says of the code that makes a call: whose it is, and what it has in hand.

Context variables only say who started a task. A worker or a scheduled job shows whom it serves now in
its own variables.
"""

import asyncio
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, TypeVar

from .source_lines import place_of

T = TypeVar("T")

_GROUP_NAMES = ("group_id", "gid", "groupid", "group_num", "group")
_USER_NAMES = ("user_id", "uid")
_LOOP = "asyncio.events"
_LARGEST_JOB = 20


def plugin_frames(plugin_of: Callable[[str], str]) -> Iterator[tuple[str, FrameType]]:
    """The plugins' frames of this task or thread, innermost first. `plugin_of` is given a module's name."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (module := frame.f_globals.get("__name__") or "") != _LOOP:
        if plugin := plugin_of(module):
            yield plugin, frame
        frame = frame.f_back


def only(values: Sequence[object], kind: type[T]) -> T | None:
    """The value of this kind, if there is just one."""
    # Not `isinstance`, which would wake lazy proxies.
    found = {id(value): value for value in values if issubclass(type(value), kind)}
    return found.popitem()[1] if len(found) == 1 else None  # type: ignore[return-value]


def in_hand(
    frames: Sequence[FrameType], pick: Callable[[list[Any]], T | None], is_plugin: Callable[[str], object]
) -> tuple[T | None, T | None]:
    """What `pick` finds in the innermost frame, or in a worker's job. Else, what the worker was started with.

    The second tells a chat at most, since it was there before this job. `is_plugin` is given a module's name.
    """
    loops = [at for at, frame in enumerate(frames) if place_of(frame).is_serving]
    loop = loops[-1] if loops else len(frames)
    found = first_in(frames[:loop], pick)
    if found is None and loops:
        found = pick(_job_of(frames[loop], is_plugin))
    return found, first_in(frames[loop:], pick) if found is None else None


def first_in(frames: Sequence[FrameType], pick: Callable[[list[Any]], T | None]) -> T | None:
    picks = (pick(list(_variables(frame).values())) for frame in frames)
    return next((found for found in picks if found is not None), None)


def is_serving(frames: Sequence[FrameType]) -> bool:
    """Whether they may do one job after another."""
    return any(place_of(frame).is_serving for frame in frames)


def takes_jobs(frames: Sequence[FrameType]) -> bool:
    """Whether they surely do."""
    return any(place_of(frame).takes_jobs for frame in frames)


def task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # a thread
        return None


def task_root() -> list[FrameType]:
    """The outermost frame of the running task, if there is one. It may be a library's worker."""
    root = getattr(running.get_coro(), "cr_frame", None) if (running := task()) else None
    return [root] if root else []


def named_group(frames: Sequence[FrameType]) -> str:
    """The group's id in the innermost variable that is called `group_id` or the like. May be empty."""
    return _named(frames, _GROUP_NAMES)


def named_user(frames: Sequence[FrameType]) -> str:
    return _named(frames, _USER_NAMES)


def _named(frames: Sequence[FrameType], names: Sequence[str]) -> str:
    for frame in frames:
        known = _variables(frame)
        for name in names:
            if type(value := known.get(name)) in (int, str) and value:
                return str(value)
    return ""


def _variables(frame: FrameType) -> dict[str, object]:
    """Without those that a loop has left behind, such as the last of the groups that it went through."""
    if frame.f_code.co_name == "<module>":
        return {}
    leftovers = place_of(frame).leftovers
    return {name: value for name, value in frame.f_locals.items() if name not in leftovers}


def _job_of(frame: FrameType, is_plugin: Callable[[str], object]) -> list[Any]:
    """What a worker's loop has taken up: its variables other than its arguments, and their fields."""
    code = frame.f_code
    given = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *code.co_freevars}
    values = [value for name, value in _variables(frame).items() if name not in given]
    return [*values, *(field for value in values for field in _fields(value, is_plugin))]


def _fields(value: Any, is_plugin: Callable[[str], object]) -> list[Any]:
    kind = type(value)
    if not issubclass(kind, tuple | dict):
        value = getattr(value, "__dict__", ()) if is_plugin(kind.__module__) else ()
    if len(value) > _LARGEST_JOB:
        return []
    return list(value.values() if isinstance(value, dict) else value)
