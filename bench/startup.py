"""What the price tables add to a start: a new process, from its first import to its first answer.

The library meters one call. The gateway listens, and meters the same call. Each figure is the lowest of five
starts, which take turns. Python's compiled files are in place; the very first start also has to write them.
A stall is the longest step of the event loop. The tables are read in `Weir(...)`, which these programs call
on their loop, as a plugin that is installed in a running bot does.
"""

import json
import subprocess
import sys
import tempfile

from tests.support.gateway import environment
from tests.support.programs import free_port

from .report import table

STARTS = 5
PROGRAM = """
import asyncio, json, sys, time, psutil
from contextlib import AsyncExitStack
from pathlib import Path

wall, cpu, stalls, run = time.perf_counter(), time.process_time(), [], asyncio.Handle._run
host, tables = sys.argv[1:]
from botweir import Caller, Usage, Weir
if host == "Gateway":
    from botweir.hosts.gateway.server import Gateway
if tables == "Without":
    sys.modules["botweir.budget.prices.tables"].TABLES.clear()

def timed(handle):
    began = time.perf_counter()
    run(handle)
    stalls.append(time.perf_counter() - began)

async def main():
    async with AsyncExitStack() as stack:
        if host == "Gateway":
            weir = (await stack.enter_async_context(Gateway(None, Path("data"), {"port": PORT}))).weir
        else:
            weir = await stack.enter_async_context(Weir({}, "data"))
        async with weir.meter(Caller(1, 1), "deepseek-chat", "hello") as call:
            call.report(Usage(10, 0, 10))
        times = time.process_time() - cpu, time.perf_counter() - wall, max(stalls)
        print(json.dumps([*(each * 1000 for each in times), psutil.Process().memory_info().rss / 1e6]))

asyncio.Handle._run = timed
asyncio.run(main())
"""


def start(host, tables):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", PROGRAM.replace("PORT", str(free_port())), host, tables]
        done = subprocess.run(command, cwd=folder, env=environment(), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    runs = {(host, tables): [] for host in ("Library", "Gateway") for tables in ("With", "Without")}
    for _ in range(STARTS):
        for case, figures in runs.items():
            figures.append(start(*case))
    rows = [(*case, *(f"{min(each):.0f}" for each in zip(*runs[case], strict=True))) for case in runs]
    table("Start-up", ("Program", "Tables", "CPU (ms)", "Wall (ms)", "Longest stall (ms)", "MB"), rows)


if __name__ == "__main__":
    main()
