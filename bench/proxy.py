"""The LLM proxy's CPU time a call, memory and start-up, beside LiteLLM's proxy.

Each proxy is a process of its own in front of one mock vendor, and they take turns under the same
calls. Both check a client key and hold the vendor's. Ours has its ledger on and a group and a member
budget in force; LiteLLM has no database, so it keeps no accounts. CPU time is the whole process's.
"""

import asyncio
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil
from aiohttp import web

from bench.report import table
from tests.support.gateway import ADMIN_TOKEN, COMMAND, environment
from tests.support.programs import free_port

ROUNDS = 3
CALLERS = 32
CHUNKS, PACE = 50, 0.005
USAGE = {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}
HEAD = {"id": "chatcmpl-1", "created": 1_800_000_000, "model": "main", "system_fingerprint": "fp_1"}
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
    turns: int
    words: int  # in each message
    stream: bool
    callers: int
    calls: dict  # a round, for each proxy


WORKS = (
    Work("Plain call", 2, 20, False, CALLERS, {"botweir": 2000, "LiteLLM": 160}),
    Work("Plain call, one caller", 2, 20, False, 1, {"botweir": 400, "LiteLLM": 40}),
    Work(
        f"Stream of {CHUNKS} chunks, {PACE * 1000:.0f} ms apart",
        2,
        20,
        True,
        CALLERS,
        {"botweir": 192, "LiteLLM": 32},
    ),
    Work("100 kB prompt, 100 messages", 50, 200, False, 4, {"botweir": 300, "LiteLLM": 40}),
    Work("1 MB prompt, 1,000 messages", 500, 200, False, 4, {"botweir": 60, "LiteLLM": 12}),
)


async def answer(request):
    body = await request.read()
    if b'"stream":true' not in body[-200:].replace(b" ", b""):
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


def commands(folder, vendor_url):
    """Each proxy's command, but for its port, and its environment."""
    limits = {"daily_token_limit": 10**12, "user_daily_token_limit": 10**12}
    (folder / "botweir.yaml").write_text(json.dumps(limits))
    model = {"model": "openai/main", "api_base": vendor_url, "api_key": "sk-vendor"}
    config = {
        "model_list": [{"model_name": "main", "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    offline = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_TABLES}
    offline |= {"LITELLM_TELEMETRY": "False", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    litellm = Path(sys.executable).with_name("litellm")
    return {
        "botweir": (
            [*COMMAND, "serve", "--llm", vendor_url],
            environment({"BOTWEIR_CLIENT_KEY": KEY, "BOTWEIR_LLM_KEY": "sk-vendor"}),
        ),
        "LiteLLM": ([litellm, "--config", "litellm.yaml", "--host", "127.0.0.1"], environment(offline)),
    }


def start(stack, command, port, **arguments):
    """The process, once it listens."""
    process = psutil.Popen([*command, str(port)], stdout=subprocess.DEVNULL, **arguments)
    stack.callback(process.wait)
    stack.callback(process.kill)
    while not any(link.status == "LISTEN" for link in process.net_connections()):
        assert process.poll() is None, f"{command[0]} did not start"
        time.sleep(0.02)
    return process


def cpu(process):
    return sum(process.cpu_times()[:2])


def request_body(work):
    draw = random.Random(work.name)
    vocabulary = ["the", "budget", "群", "holds", "today", "模型", "and", "a"]
    messages = [
        {"role": role, "content": " ".join(draw.choices(vocabulary, k=work.words))}
        for _ in range(work.turns)
        for role in ("assistant", "user")
    ]
    body = {"model": "main", "messages": [{"role": "system", "content": "Be brief."}, *messages]}
    return json.dumps({**body, "stream": work.stream}, ensure_ascii=False).encode()


async def call(session, url, work, count):
    body, numbers = request_body(work), iter(range(count))

    async def caller():
        for number in numbers:
            headers = {
                "Authorization": f"Bearer {KEY}",
                "Content-Type": "application/json",
                "X-Botweir-Group": str(900_000 + number % 20),
                "X-Botweir-User": str(10_000 + number % 200),
            }
            async with session.post(f"{url}/v1/chat/completions", data=body, headers=headers) as response:
                text = await response.read()
                assert response.status == 200, text
                assert not work.stream or text.count(b'"content"') >= CHUNKS, text

    await asyncio.gather(*(caller() for _ in range(work.callers)))


async def measure(proxies):
    """Milliseconds of CPU a call, and each proxy's memory before the large prompts."""
    costs, memory, booked = defaultdict(list), {}, 0
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(keepalive_timeout=2)) as session:
        for work in WORKS:
            for turn in range(ROUNDS + 1):
                for name, (process, url) in proxies.items():
                    count, before = work.calls[name] // (1 if turn else 2), cpu(process)
                    await call(session, url, work, count)
                    await asyncio.sleep(0.2)  # both leave some of a call's work for later
                    booked += count * (name == "botweir")
                    if turn:  # the first only warms up
                        costs[work.name, name].append((cpu(process) - before) * 1000 / count)
            if work.stream:
                memory = {name: process.memory_info().rss for name, (process, _) in proxies.items()}
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        async with session.get(f"{proxies['botweir'][1]}/api/usage", headers=headers) as response:
            assert (await response.json())["total"]["used_tokens"] == booked * USAGE["total_tokens"]
    return {key: statistics.median(values) for key, values in costs.items()}, memory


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


def row(name, ours, theirs, digits):
    return name, f"{ours:.{digits}f}", f"{theirs:.{digits}f}", f"{theirs / ours:.1f}x"


def main():
    with ExitStack() as stack:
        folder, vendor_port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        start(stack, [sys.executable, "-m", "bench.proxy"], vendor_port)
        proxies, start_up = {}, {}
        for name, (command, env) in commands(folder, f"http://127.0.0.1:{vendor_port}/v1").items():
            port = free_port()
            with ExitStack() as first:  # it may have to compile its imports
                start(first, [*command, "--port"], free_port(), cwd=folder, env=env)
            process = start(stack, [*command, "--port"], port, cwd=folder, env=env)
            proxies[name], start_up[name] = (process, f"http://127.0.0.1:{port}"), cpu(process)
        costs, memory = asyncio.run(measure(proxies))
        rows = [row(f"{w.name} (CPU ms)", *(costs[w.name, name] for name in proxies), 2) for w in WORKS]
        rows.append(row("Memory (MB)", *(size / 10**6 for size in memory.values()), 0))
        rows.append(row("Start-up (CPU s)", *start_up.values(), 2))
        table("LLM proxy", ["Work", *proxies, "Less by"], rows)
        table("Command line", ["Command", "ms"], list(command_times(folder)))


if __name__ == "__main__":
    if sys.argv[1:]:
        run_vendor(int(sys.argv[1]))
    else:
        main()
