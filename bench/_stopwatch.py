"""Runs inside AstrBot for bench.astrbot. After each event it writes a line: botweir's CPU nanoseconds.

The clock runs inside every function that botweir wraps, stops inside AstrBot's original, and adds the
ledger's thread while the event lasts.
Part of its own cost falls to botweir; `hollow` empties the hooks, to show how much.
"""

import functools
import inspect
import operator
import types
from contextlib import aclosing
from pathlib import Path
from time import thread_time_ns

import astrbot.api  # noqa: F401 (AstrBot's modules import in only one order)
from astrbot.core.pipeline.scheduler import PipelineScheduler

running = False
since = on_loop = in_thread = 0


def switch(wanted):
    global running, since, on_loop
    now, before = thread_time_ns(), running
    if running:
        on_loop += now - since
    running, since = wanted, now
    return before


def call(is_ours, function, *args, **kwargs):
    before = switch(is_ours)
    try:
        return function(*args, **kwargs)
    finally:
        switch(before)


@types.coroutine
def step_through(is_ours, awaitable):
    """Time a coroutine only while it runs, since other tasks run while it waits."""
    resume, value = awaitable.send, None
    while True:
        try:
            waiting_for = call(is_ours, resume, value)
        except StopIteration as end:
            return end.value
        try:
            resume, value = awaitable.send, (yield waiting_for)
        except BaseException as error:  # it belongs to the coroutine
            resume, value = awaitable.throw, error


async def iterate(is_ours, items):
    async with aclosing(items):
        while (item := await step_through(is_ours, anext(items, items))) is not items:
            yield item


def timed(is_ours, function):
    async def coroutine(*args, **kwargs):
        return await step_through(is_ours, function(*args, **kwargs))

    def plain(*args, **kwargs):
        result = call(is_ours, function, *args, **kwargs)
        return iterate(is_ours, result) if inspect.isasyncgen(result) else result

    return functools.wraps(function)(coroutine if inspect.iscoroutinefunction(function) else plain)


def time_botweir(hollow):
    from data.plugins.astrbot_plugin_botweir.src.botweir.hosts.astrbot.patches import Patches
    from data.plugins.astrbot_plugin_botweir.src.botweir.store.sqlite.writer import Writer

    wrapper, carry_out = Patches._wrapper, Writer._carry_out

    def wrap(patches, original, hook, attempt):
        hook = operator.call if hollow else hook
        return timed(True, wrapper(patches, timed(False, original), hook, attempt))

    def write(writer, batches):
        global in_thread
        began = thread_time_ns()
        carry_out(writer, batches)
        in_thread += thread_time_ns() - began

    Patches._wrapper = wrap
    Writer._send, Writer._finish = timed(True, Writer._send), timed(True, Writer._finish)
    Writer._carry_out = write


def report_each_event():
    execute, laps = PipelineScheduler.execute, Path("laps").open("w", buffering=1)  # noqa: SIM115

    async def execute_and_report(scheduler, event):
        before = on_loop + in_thread
        await execute(scheduler, event)
        print(on_loop + in_thread - before, file=laps)

    PipelineScheduler.execute = execute_and_report


def start(hollow):
    if Path("data/plugins/astrbot_plugin_botweir").exists():
        time_botweir(hollow)
    report_each_event()
