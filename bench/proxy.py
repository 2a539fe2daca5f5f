"""The LLM proxy's CPU time a call, memory and start-up, beside Portkey's gateway and LiteLLM's proxy.

Each proxy is a process of its own in front of one mock vendor, and they take turns under the same calls. CPU
time is the whole process's, once warm, and the median of the rounds counts. The calls come from many chats,
each with a mostly Chinese conversation that grows by a turn, so no proxy sees a body twice. A size is that of
the body as it is sent. An escaped body has \\u escapes in place of UTF-8. In the rows that say "all new",
each call brings a whole conversation that was never seen, as the first one after a restart does. So do all
calls once the chats that take turns hold over 25,000 to 50,000 messages, the most that botweir remembers the
sizes of. In the other rows they hold fewer, and no conversation's first call is timed.

botweir checks a client key, holds the vendor's, and has its ledger, prices and prompt breakdown on, with a
paced monthly budget and a group and a member limit in force. LiteLLM checks a key, but has no database and
so keeps no accounts. Portkey does neither. The floor is a bare aiohttp pass-through, which reads no JSON.
Portkey needs Node.js, and is installed in .venv-bench-npm. On Node.js 20 it answers every stream with an
error, so it is given none.
"""

import asyncio
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil
from aiohttp import web

from bench._conversations import MODEL, in_turn
from bench.report import table
from tests.support.gateway import ADMIN_TOKEN, COMMAND, environment
from tests.support.programs import free_port

ROUNDS = 3
CALLERS = 32
WARM_UP = 5000  # calls for Portkey, whose first ones cost twice as much, until Node has compiled its code
NAMES = ("Floor", "botweir", "Portkey", "LiteLLM")
PORTKEY = "@portkey-ai/gateway@1.15.2"
BENCH = Path(__file__).parent
NPM_FOLDER = BENCH.parent / ".venv-bench-npm"
CHUNKS, PACE = 50, 0.005
USAGE = {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}
HEAD = {"id": "chatcmpl-1", "created": 1_800_000_000, "model": MODEL, "system_fingerprint": "fp_1"}
KEY = "sk-bench-0123456789abcdef0123456789abcdef"
LITELLM_TABLES = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


class Work(NamedTuple):
    name: str
    size: int
    chats: int
    turns: int  # of each conversation
    calls: int  # in a round
    callers: int
    targets: tuple  # beside Portkey and LiteLLM
    style: dict = {}  # noqa: RUF012


SMALL, MIDDLE, LARGE, ESCAPED = (4, 20), (3, 15), (3, 8), {"escaped": True}
WORKS = (
    Work("2 kB", 1800, 80, 5, 800, CALLERS, SMALL),
    Work("2 kB, escaped", 1800, 80, 4, 800, CALLERS, SMALL, ESCAPED),
    Work("2 kB, one caller", 1800, 80, 5, 320, 1, SMALL),
    Work(f"A stream of {CHUNKS} chunks, 5 ms apart", 1800, 80, 5, 128, CALLERS, (0, 8), {"stream": True}),
    Work("100 kB", 100_000, 24, 40, 240, 4, MIDDLE),
    Work("100 kB, escaped", 100_000, 24, 40, 240, 4, MIDDLE, ESCAPED),
    Work("100 kB, all new", 100_000, 24, 1, 120, 4, MIDDLE),
    Work("1 MB of text", 1_000_000, 6, 40, 60, 4, LARGE),
    Work("1 MB of text, escaped", 1_000_000, 6, 40, 60, 4, LARGE, ESCAPED),
    Work("1 MB of text, all new", 1_000_000, 6, 1, 24, 4, LARGE),
    Work("1 MB, mostly a picture", 30_000, 8, 40, 80, 4, LARGE, {"picture": 970_000}),
)
SLOW_SHARE = 5  # LiteLLM gets one part in so many of each round


async def answer(request):
    body = await request.read()
    if len(body) > 10_000 or not json.loads(body).get("stream"):  # only small ones ask for a stream
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": "好的" * 50},
            "finish_reason": "stop",
        }
        return web.json_response({**HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE})

    def chunk(**fields):
        return f"data: {json.dumps({**HEAD, 'object': 'chat.completion.chunk', **fields})}\n\n".encode()

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    piece = chunk(choices=[{"index": 0, "delta": {"content": "好的"}, "finish_reason": None}])
    for _ in range(CHUNKS):
        await response.write(piece)
        await asyncio.sleep(PACE)
    await response.write(chunk(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}]))
    await response.write_eof(chunk(choices=[], usage=USAGE) + b"data: [DONE]\n\n")
    return response


def run_vendor(port):
    app = web.Application(client_max_size=64 << 20)
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


def run_bare(vendor_url, port):
    import uvloop

    async def pass_on(request):
        headers = {"Authorization": "Bearer sk-vendor", "Content-Type": "application/json"}
        data = await request.content.read()
        async with session.post(f"{vendor_url}/chat/completions", data=data, headers=headers) as answer:
            if answer.content_length:
                return web.Response(body=await answer.read(), content_type=answer.content_type)
            response = web.StreamResponse(headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for packet in answer.content.iter_any():
                await response.write(packet)
            return response

    async def serve():
        nonlocal session
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        await (runner := web.ServerRunner(web.Server(pass_on, access_log=None))).setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        await asyncio.Event().wait()

    session = None
    uvloop.run(serve())


def portkey_command():
    node, npm = shutil.which("node"), shutil.which("npm")
    if not (node and npm):
        sys.exit("Portkey's gateway needs Node.js and npm.")
    installed = NPM_FOLDER / "installed-from"
    if not installed.exists() or installed.read_text() != PORTKEY:
        quietly = ("--no-audit", "--no-fund", "--no-update-notifier", "--no-package-lock", "--silent")
        subprocess.run(
            [npm, "install", "--prefix", NPM_FOLDER, "--ignore-scripts", *quietly, PORTKEY], check=True
        )
        installed.write_text(PORTKEY)
    server = NPM_FOLDER / "node_modules/@portkey-ai/gateway/build/start-server.js"
    return [node, "--require", BENCH / "_loopback.cjs", server, "--headless"]


def commands(folder, vendor_url):
    """Each proxy's command, but for its port, and its environment."""
    limits = {"monthly_budget": 10**6, "daily_token_limit": 10**12, "user_daily_token_limit": 10**12}
    (folder / "botweir.yaml").write_text(json.dumps(limits))
    model = {"model": f"openai/{MODEL}", "api_base": vendor_url, "api_key": "sk-vendor"}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    offline = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_TABLES}
    offline |= {"LITELLM_TELEMETRY": "False", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    litellm = Path(sys.executable).with_name("litellm")
    return {
        "Floor": (
            [sys.executable, "-W", "ignore", "-m", "bench.proxy", vendor_url],
            environment({"PYTHONPATH": str(BENCH.parent)}),
        ),
        "botweir": (
            [*COMMAND, "serve", "--llm", vendor_url],
            environment({"BOTWEIR_CLIENT_KEY": KEY, "BOTWEIR_LLM_KEY": "sk-vendor"}),
        ),
        "Portkey": (portkey_command(), environment({"NODE_ENV": "production"})),
        "LiteLLM": ([litellm, "--config", "litellm.yaml", "--host", "127.0.0.1"], environment(offline)),
    }


def start(stack, command, **arguments):
    """The process and its address, once it listens."""
    port = free_port()
    process = psutil.Popen([*command, f"--port={port}"], stdout=subprocess.DEVNULL, **arguments)
    stack.callback(process.wait)
    stack.callback(process.kill)
    while not any(link.status == "LISTEN" for link in process.net_connections()):
        assert process.poll() is None, f"{command[0]} did not start"
        time.sleep(0.02)
    return process, f"http://127.0.0.1:{port}"


def cpu(process):
    return sum(process.cpu_times()[:2])


async def call(session, url, work, requests, headers):
    pending = iter(requests)

    async def caller():
        for chat, body in pending:
            ids = {"X-Botweir-Group": str(900_000 + chat), "X-Botweir-User": str(10_000 + len(body) % 5)}
            async with session.post(
                f"{url}/v1/chat/completions", data=body, headers=headers | ids
            ) as response:
                text = await response.read()
                assert response.status == 200, text
                assert "stream" not in work.style or text.count(b'"content"') >= CHUNKS, text

    await asyncio.gather(*(caller() for _ in range(work.callers)))


def headers_for(name, vendor_url):
    routing = {"X-Portkey-Provider": "openai", "X-Portkey-Custom-Host": vendor_url}
    return {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"} | (
        routing if name == "Portkey" else {}
    )


async def measure(proxies, vendor_url):
    """Milliseconds of CPU a call, and each proxy's memory before the large prompts."""
    costs, memory, booked = defaultdict(lambda: defaultdict(list)), {}, 0
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(keepalive_timeout=2)) as session:
        first = WORKS[0]
        warm_up = list(islice(in_turn("warm", first.chats, first.size, first.turns), WARM_UP))
        await call(session, proxies["Portkey"][1], first, warm_up, headers_for("Portkey", vendor_url))
        for work in WORKS:
            talk = in_turn(work.name, work.chats, work.size, work.turns, **work.style)
            for turn in range(ROUNDS + 1):
                every = list(islice(talk, work.calls))
                booked += len(every)
                for name, (process, url) in proxies.items():
                    if name == "Portkey" and "stream" in work.style:
                        continue
                    requests = every[: len(every) // SLOW_SHARE] if name == "LiteLLM" else every
                    before = cpu(process)
                    await call(session, url, work, requests, headers_for(name, vendor_url))
                    await asyncio.sleep(0.2)  # some leave a part of a call's work for later
                    if turn:  # the first only warms up
                        costs[work.name][name].append((cpu(process) - before) * 1000 / len(requests))
            if "stream" in work.style:
                memory = {name: process.memory_info().rss for name, (process, _) in proxies.items()}
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        async with session.get(f"{proxies['botweir'][1]}/api/usage", headers=headers) as response:
            assert (await response.json())["total"]["used_tokens"] == booked * USAGE["total_tokens"]
    return costs, memory


def command_times(folder):
    for arguments in (["--help"], ["check"], ["status"]):
        times = []
        for _ in range(5):
            began = time.perf_counter()
            subprocess.run(
                [*COMMAND, *arguments], cwd=folder, env=environment(), capture_output=True, check=True
            )
            times.append(time.perf_counter() - began)
        yield f"`botweir {arguments[0]}`", f"{min(times) * 1000:.0f}"


def row(name, figures, digits, targets=(0, 0)):
    """A missed target is bold."""
    ratios = []
    for peer, target in zip(("Portkey", "LiteLLM"), targets, strict=True):
        ratio = round(figures.get(peer, 0) / figures["botweir"], 1)
        shown = f"**{ratio}x**" if ratio < target else f"{ratio}x" if ratio else ""
        ratios.append(f"{shown} ({target}x)" if target else shown)
    return name, *(f"{figures[each]:.{digits}f}" if each in figures else "" for each in NAMES), *ratios


def medians(rounds):
    return {name: statistics.median(values) for name, values in rounds.items()}


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        vendor_url = start(stack, [sys.executable, "-m", "bench.proxy"])[1] + "/v1"
        proxies, start_up = {}, {}
        for name, (command, env) in commands(folder, vendor_url).items():
            with ExitStack() as first:  # it may have to compile its imports
                start(first, command, cwd=folder, env=env)
            proxies[name] = start(stack, command, cwd=folder, env=env)
            start_up[name] = cpu(proxies[name][0])
        costs, memory = asyncio.run(measure(proxies, vendor_url))
        rows = [row(w.name, medians(costs[w.name]), 2, w.targets) for w in WORKS]
        rows.append(row("Memory (MB)", {name: size / 10**6 for name, size in memory.items()}, 0, (0, 4)))
        rows.append(row("Start-up (CPU s)", start_up, 2))
        header = ["CPU ms a call", *NAMES, "Less than Portkey (target)", "Less than LiteLLM (target)"]
        table("LLM proxy", header, rows)
        table("Command line", ["Command", "ms"], list(command_times(folder)))


if __name__ == "__main__":
    match [argument.removeprefix("--port=") for argument in sys.argv[1:]]:
        case []:
            main()
        case [port]:
            run_vendor(int(port))
        case [vendor_url, port]:
            run_bare(vendor_url, int(port))
