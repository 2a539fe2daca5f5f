"""Tells a handler's work from workers and scheduled jobs, which merely inherit its context."""

import asyncio
import sys
import time
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from nonebot.matcher import Matcher, current_matcher

from ...host import AFTERLIFE_SECONDS


class ScheduledJob(NamedTuple):
    module: str  # of its function
    inherited: Matcher | None


current_job: ContextVar[ScheduledJob | None] = ContextVar("botweir_job", default=None)
_ended: WeakKeyDictionary[Matcher, float] = WeakKeyDictionary()


def starting_matcher() -> Matcher | None:
    """The matcher that runs this code or started its task, however long ago."""
    matcher, job = current_matcher.get(None), current_job.get()
    return None if job and matcher is job.inherited else matcher


def has_ended(matcher: Matcher) -> bool:
    return matcher in _ended


def running_matcher() -> Matcher | None:
    """The same, if that matcher still runs or has only just ended."""
    matcher = starting_matcher()
    ended = _ended.get(matcher) if matcher else None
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
    def submit_job(executor: Any, job: Any, *args: Any, **kwargs: Any) -> Any:
        context = copy_context()
        name = getattr(job.func, "__module__", None) or ""
        context.run(current_job.set, ScheduledJob(name, current_matcher.get(None)))
        return context.run(submit, executor, job, *args, **kwargs)

    module.BaseExecutor.submit_job = submit_job
