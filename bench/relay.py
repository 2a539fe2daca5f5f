"""The OneBot relay's CPU time a frame, beside a bare aiohttp relay.

Both relays are processes of their own on the same event loop library, and take turns under the same
frames. Ours is the whole gateway with its ledger on, and with limits so wide that nothing is dropped:
a dropped event is cheaper than a relayed one.
"""

import asyncio
import gc
import json
import random
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
from aiohttp import web

from bench.report import table

ROUNDS = 5
BOT_ID = 3012345678
WIDE = {"rate": 10**6, "capacity": 10**6}
CHAT = (
    "哈哈哈哈",
    "今天晚上有人一起打游戏吗，八点开始",
    "这个问题我昨天也遇到了，重启一下就好了",
    "ok",
    "[图片]",
)


def settings(rules):
    command = {"capacity": 10**6, "refill_period": 1, "scope": "user"}
    return {
        "event_limit": WIDE,
        "send_limit": WIDE,
        # The loop breaker watches every message, and must not trip on a benchmark's pace.
        "loop_breaker": {"fast_turns": 10**9, "tireless_turns": 10**9, "endless_turns": 10**9},
        "commands": [{"name": f"command{n}", **command} for n in range(rules)],
        "wake_words": ["小助手"],
        # With a vendor, which is never called, each message is also kept for finding callers.
        "gateway": {"probation_ms": 0, "llm": "http://127.0.0.1:9/v1"},
    }


def napcat_event(draw, number, *, commands=0.0, mentions=0.0):
    """A group message with the fields that NapCat sends, from one of 50 groups and 2,000 people."""
    user = 1_000_000_000 + draw.randrange(2000)
    group, words, roll = 700_000_000 + user % 50, draw.choice(CHAT), draw.random()
    if roll < commands:
        words = "/command0 argument"
    segments, raw = [{"type": "text", "data": {"text": words}}], words
    if words == "[图片]":
        image = {"file": f"{number:032X}.jpg", "sub_type": 0, "url": f"https://cdn.example/?{'k' * 240}"}
        segments, raw = (
            [{"type": "image", "data": image}],
            f"[CQ:image,file={image['file']},url={image['url']}]",
        )
    if roll > 1 - mentions:
        segments, raw = [{"type": "at", "data": {"qq": str(BOT_ID)}}, *segments], f"[CQ:at,qq={BOT_ID}]{raw}"
    return {
        "self_id": BOT_ID,
        "user_id": user,
        "time": 1_800_000_000 + number,
        "message_id": 10**9 + number,
        "message_seq": 10**9 + number,
        "real_id": 10**9 + number,
        "real_seq": str(number),
        "message_type": "group",
        "sender": {"user_id": user, "nickname": f"成员{user}", "card": "", "role": "member"},
        "raw_message": raw,
        "font": 14,
        "sub_type": "normal",
        "message": segments,
        "message_format": "array",
        "post_type": "message",
        "group_id": group,
        "group_name": f"示例群{group}",
    }


def send_call(number, segment):
    params = {"group_id": 700_000_000 + number % 50, "message": [segment]}
    return {"action": "send_group_msg", "params": params, "echo": {"seq": number}}


def encoded(frames):
    return [json.dumps(frame, ensure_ascii=False, separators=(",", ":")).encode() for frame in frames]


def workloads():
    """Title, frames, whether the QQ side sends them, and how many may be on their way at once."""
    draw = random.Random(1)
    mixed = encoded(napcat_event(draw, n, commands=0.02, mentions=0.03) for n in range(8000))
    chat = encoded(napcat_event(draw, n) for n in range(8000))
    commands = encoded(napcat_event(draw, n, commands=1) for n in range(300))
    replies = encoded(send_call(n, {"type": "text", "data": {"text": CHAT[1] * 4}}) for n in range(1000))

    def pictures(size, count):
        return encoded([send_call(0, {"type": "image", "data": {"file": "base64://" + "A" * size}})]) * count

    yield "events (2% commands, 3% mentions), one at a time", mixed[:1500], True, 1
    yield "the same, in bursts of 1,000", mixed, True, 1000
    yield "chat only, in bursts of 1,000", chat, True, 1000
    yield "limited commands only, one at a time", commands, True, 1
    yield "replies, one at a time", replies, False, 1
    yield "1 MiB pictures", pictures(1 << 20, 20), False, 1
    yield "60 MiB files", pictures(60 << 20, 1), False, 1


async def bare_relay(bot_url):
    async def pump(source, sink):
        async for message in source:
            await sink.send_str(message.data)

    async def handle(request):
        async with aiohttp.ClientSession() as http, http.ws_connect(bot_url, max_msg_size=0) as bot:
            qq = web.WebSocketResponse(max_msg_size=0, compress=False)
            await qq.prepare(request)
            await asyncio.gather(pump(qq, bot), pump(bot, qq))
        return qq

    await report_cpu(await listen(handle))


async def our_relay(bot_url, rules):
    from botweir.hosts.gateway.server import Gateway

    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "botweir.yaml")
        config.write_text(json.dumps(settings(rules)))
        async with Gateway(config, Path(folder, "data"), {"port": 0, "bot": bot_url}) as gateway:
            gc.freeze()  # as `botweir serve` does
            await report_cpu(gateway.url)


async def report_cpu(url):
    """Print the address, and then this process's CPU time, all threads, for each line of input."""
    print(url, flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(time.process_time(), flush=True)


async def listen(handler):
    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}"


class Contender:
    rounds = 0

    async def start(self, stack, *arguments):
        dialled, finished = asyncio.Future(), asyncio.Event()

        async def be_the_bot(request):
            socket = web.WebSocketResponse(max_msg_size=0, decode_text=False)
            await socket.prepare(request)
            dialled.set_result(socket)
            await finished.wait()
            return socket

        bot_url = (await listen(be_the_bot)).replace("http", "ws")
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        command = (sys.executable, "-m", "bench.relay", bot_url, *arguments)
        self.process = await asyncio.create_subprocess_exec(*command, **pipes)
        stack.push_async_callback(self.process.wait)
        stack.callback(self.process.stdin.close)
        url = (await self.process.stdout.readline()).decode().strip()
        http = await stack.enter_async_context(aiohttp.ClientSession())
        headers = {"X-Self-ID": str(BOT_ID), "X-Client-Role": "Universal"}
        self.qq = await http.ws_connect(f"{url}/ws", headers=headers, max_msg_size=0, decode_text=False)
        self.bot = await dialled
        stack.callback(finished.set)
        return self

    async def cpu(self):
        self.process.stdin.write(b"\n")
        return float(await self.process.stdout.readline())

    async def measure(self, frames, from_qq, window):
        """Microseconds of the relay's CPU time a frame."""
        source, sink = (self.qq, self.bot) if from_qq else (self.bot, self.qq)
        # The bot has just spoken in every group, so the loop breaker has work to do.
        await carry(self.bot, self.qq, encoded(send_call(n, "hello") for n in range(50)))
        # The relay drops a message that it has seen before.
        self.rounds += 1
        frames = [frame.replace(b'"message_id":', b'"message_id":%d' % self.rounds) for frame in frames]
        before = await self.cpu()
        for start in range(0, len(frames), window):
            await carry(source, sink, frames[start : start + window])
        return (await self.cpu() - before) / len(frames) * 1e6


async def carry(source, sink, frames):
    for frame in frames:
        await source.send_frame(frame, aiohttp.WSMsgType.TEXT)
    if sorted([(await sink.receive()).data for _ in frames]) != sorted(frames):
        raise AssertionError("frames were changed or lost")


async def main():
    async with AsyncExitStack() as stack:
        contenders = [await Contender().start(stack, *rules) for rules in ((), ("1",), ("500",))]
        rows = []
        for title, *work in workloads():
            rounds = [[await contender.measure(*work) for contender in contenders] for _ in range(ROUNDS)]
            times = [f"{statistics.median(column):,.1f}" for column in zip(*rounds, strict=True)]
            ratio = statistics.median(many / bare for bare, _, many in rounds)
            rows.append((title, *times, f"{ratio:.2f}x"))
    header = ("Frames", "bare aiohttp", "botweir, 1 command rule", "botweir, 500 rules", "500 rules / bare")
    table("OneBot relay: CPU µs a frame (target: at most 2x)", header, rows)


if __name__ == "__main__":
    if sys.platform == "win32":
        run = asyncio.run
    else:
        from uvloop import run

    match sys.argv[1:]:
        case [bot_url]:
            run(bare_relay(bot_url))
        case [bot_url, rules]:
            run(our_relay(bot_url, int(rules)))
        case _:
            run(main())
