"""Runs inside AstrBot for bench.astrbot. After each event it writes a line: the process's CPU nanoseconds.

botweir's hooks pass everything through for the events of one member, as they do once they are undone.
"""

import functools
import gc
import time
from pathlib import Path

import astrbot.api  # noqa: F401 (AstrBot's modules import in only one order)
from astrbot.core.pipeline.scheduler import PipelineScheduler


@functools.cache
def hooks():
    from data.plugins.astrbot_plugin_botweir.src.botweir.hosts.astrbot.patches import Patches
    from data.plugins.astrbot_plugin_botweir.src.botweir.hosts.clients.watch import _Hooks

    return [next(each for each in gc.get_objects() if type(each) is kind) for kind in (Patches, _Hooks)]


def start(unguarded):
    execute, laps = PipelineScheduler.execute, Path("laps").open("w", buffering=1)  # noqa: SIM115

    async def execute_and_report(scheduler, event):
        in_astrbot, in_clients = hooks()
        in_astrbot.is_live = in_clients._is_live = event.get_sender_id() != unguarded
        began = time.process_time_ns()
        await execute(scheduler, event)
        print(time.process_time_ns() - began, file=laps)

    PipelineScheduler.execute = execute_and_report
