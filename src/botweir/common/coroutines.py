"""Lets code that is written once, as coroutines, serve callers that have no event loop."""

from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def finish(steps: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that may block, but never suspends."""
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a synchronous caller had to wait for an event loop")
