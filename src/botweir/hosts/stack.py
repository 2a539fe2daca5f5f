"""What the stack says of the code that makes a call: whose it is, and what it has in hand.

Context variables only say who started a task. A worker or a scheduled job shows whom it serves now in
its own variables.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

_GROUP_NAMES = ("group_id", "gid", "groupid", "group_num", "group")
_USER_NAMES = ("user_id", "uid")
_LOOP = "asyncio.events"


def plugin_frames(plugin_of: Callable[[str], str]) -> list[tuple[str, FrameType]]:
    """The plugins' frames of this task or thread, innermost first. `plugin_of` is given a module's name."""
    return [(plugin, frame) for module, frame in _frames() if (plugin := plugin_of(module))]


def held(frames: Sequence[FrameType], kind: type[T]) -> T | None:
    """The value of this kind that the outermost frame with just one has.

    Inner frames may have gone through many, as a loop over a chat's history does.
    """
    for frame in reversed(frames):
        # Not `isinstance`, which would wake lazy proxies.
        found = {id(value): value for value in variables(frame).values() if issubclass(type(value), kind)}
        if len(found) == 1:
            return found.popitem()[1]  # type: ignore[return-value]
    return None


def named_group(frames: Sequence[FrameType]) -> str:
    """The group's id in the innermost variable that is called `group_id` or the like. May be empty."""
    return _named(frames, _GROUP_NAMES)


def named_user(frames: Sequence[FrameType]) -> str:
    return _named(frames, _USER_NAMES)


def _named(frames: Sequence[FrameType], names: Sequence[str]) -> str:
    for frame in frames:
        known = variables(frame)
        for name in names:
            if type(value := known.get(name)) in (int, str) and value:
                return str(value)
    return ""


def variables(frame: FrameType) -> dict[str, object]:
    return {} if frame.f_code.co_name == "<module>" else dict(frame.f_locals)


def _frames() -> Iterator[tuple[str, FrameType]]:
    frame: FrameType | None = sys._getframe(1)
    while frame and (module := frame.f_globals.get("__name__") or "") != _LOOP:
        yield module, frame
        frame = frame.f_back
