"""Tells a handler's work from workers and scheduled jobs, which merely inherit its context."""

import asyncio
import sys
import time
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from nonebot.matcher import Matcher, current_matcher

from ...host import AFTERLIFE_SECONDS

_ended: WeakKeyDictionary[Matcher, float] = WeakKeyDictionary()
_inherited: ContextVar[Matcher | None] = ContextVar("botweir_inherited", default=None)


def running_matcher() -> Matcher | None:
    """The matcher that this code works for, if any."""
    matcher = current_matcher.get(None)
    if matcher is None or matcher is _inherited.get():
        return None
    ended = _ended.get(matcher)
    return matcher if ended is None or time.monotonic() - ended < AFTERLIFE_SECONDS else None


def watch_matcher(matcher: Matcher) -> None:
    """Call it in the task that NoneBot runs the matcher in."""
    if task := asyncio.current_task():
        task.add_done_callback(lambda _: _ended.setdefault(matcher, time.monotonic()))


def watch_scheduler() -> None:
    """Call it once the plugins are loaded.

    APScheduler, the usual scheduler of NoneBot plugins, runs every job in the context of whoever last added
    or changed one. Left at that, a daily digest would be charged to the last member who set a reminder.
    """
    module = sys.modules.get("apscheduler.executors.base")
    if module is None:
        return
    submit = module.BaseExecutor.submit_job

    @wraps(submit)
    def submit_job(*args: Any, **kwargs: Any) -> Any:
        context = copy_context()
        context.run(_inherited.set, current_matcher.get(None))
        return context.run(submit, *args, **kwargs)

    module.BaseExecutor.submit_job = submit_job
