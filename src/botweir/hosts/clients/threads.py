"""A thread knows nothing of the context that gave it work, so that is kept aside for it.

The work does not run in that context, which would change how other programs behave.
"""

import threading
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any

_ORIGIN = "botweir_origin"


def requester_context() -> Context:
    """The current context, over that of whoever gave this thread its work."""
    own, origin = copy_context(), getattr(threading.current_thread(), _ORIGIN, None)
    if origin is None:
        return own
    both: Context = origin.copy()
    for variable, value in own.items():
        both.run(variable.set, value)
    return both


def start(original: Callable[..., Any], thread: threading.Thread, args: Any, kwargs: Any) -> Any:
    setattr(thread, _ORIGIN, requester_context())
    return original(*args, **kwargs)


def submit(original: Callable[..., Any], _pool: object, args: Any, kwargs: Any) -> Any:
    return original(_work, requester_context(), *args, **kwargs)


def _work(origin: Context, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    thread = threading.current_thread()
    setattr(thread, _ORIGIN, origin)
    try:
        return job(*args, **kwargs)
    finally:
        setattr(thread, _ORIGIN, None)
