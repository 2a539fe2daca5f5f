"""Tells a scheduled job from the work of a handler.

APScheduler, the usual scheduler of NoneBot plugins, runs every job in the context of whoever last added
or changed one. Left at that, a daily digest would be charged to the last member who set a reminder.
"""

import sys
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any

from nonebot.matcher import Matcher, current_matcher

_inherited: ContextVar[Matcher | None] = ContextVar("botweir_inherited", default=None)


def running_matcher() -> Matcher | None:
    """The matcher that this code works for, if any."""
    matcher = current_matcher.get(None)
    return None if matcher is _inherited.get() else matcher


def watch_scheduler() -> None:
    """Call it once the plugins are loaded."""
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
