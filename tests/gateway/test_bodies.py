"""The memory that bodies take. The gateway runs in this process, so that its total can be small."""

import asyncio
import gc
import gzip
import json
import tracemalloc
from io import BytesIO

import aiohttp
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from botweir.common.text import Text
from botweir.hosts.gateway.proxy import room
from botweir.hosts.gateway.proxy.client import Client
from botweir.hosts.gateway.proxy.errors import Rejection
from botweir.hosts.gateway.server import Gateway
from tests.support.llm import Answer
from tests.support.qq import until
from tests.support.vendor import Vendor

MIB = 1 << 20


def chat(text):
    return json.dumps({"model": "main", "messages": [{"role": "user", "content": text}]}).encode()


@pytest_asyncio.fixture
async def rig(tmp_path):
    (config := tmp_path / "botweir.yaml").write_text("enabled: false\n")
    async with (
        Vendor() as vendor,
        Gateway(config, tmp_path, {"port": 0, "llm": vendor.base_url}) as gateway,
        aiohttp.ClientSession() as http,
    ):

        async def post(data, **headers):
            url = f"{gateway.url}/v1/chat/completions"
            async with http.post(url, data=BytesIO(data), headers=headers) as response:
                return response.status, await response.text()

        yield vendor, post


async def test_large_bodies_take_turns_and_ordinary_talk_goes_past_them(rig, monkeypatch):
    monkeypatch.setattr(room, "MOST_BYTES_IN_FLIGHT", 6 * MIB)
    monkeypatch.setattr(room, "_KEPT_FOR_SMALL", MIB)
    (vendor, post), gate, large = rig, asyncio.Event(), chat("a" * 2 * MIB)
    vendor.script = lambda body: Answer(gate=gate if len(body["messages"][0]["content"]) > 5 else None)
    first = [asyncio.create_task(post(large)) for _ in range(2)]
    await until(lambda: len(vendor.calls) == 2)
    first.pop().cancel()  # the gateway keeps its body until the vendor answers

    with monkeypatch.context() as patch:
        patch.setattr(room, "_WAIT_SECONDS", 0.05)
        for status, text in (
            await post(large),
            await post(gzip.compress(large), **{"Content-Encoding": "gzip"}),
        ):
            assert (status, "in flight" in text) == (503, True)
    waiting = [asyncio.create_task(post(large)) for _ in range(4)]
    assert ((await post(chat("hello")))[0], len(vendor.calls)) == (200, 3)
    gate.set()
    assert [status for status, _ in await asyncio.gather(*first, *waiting)] == [200] * 5


async def test_a_body_of_countless_values_is_refused_but_not_a_text_that_looks_like_one(rig):
    vendor, post = rig
    for value in (b"{},", b'"",', b'{"a":"b"},'):
        status, text = await post(b'{"model": "main", "messages": [%b{}]}' % (value * 600_000))
        assert (status, "500,000 JSON values" in text) == (413, True)
    assert not vendor.calls
    assert (await post(chat('{"\\":[],' * 300_000)))[0] == 200


async def twenty_with_no_collector(post, data):
    """Their statuses, and the bytes that they leave behind."""
    gc.disable()
    tracemalloc.start()
    try:
        return {(await post(data))[0] for _ in range(20)}, tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()


async def test_the_bodies_of_failed_calls_do_not_pile_up(rig, monkeypatch):
    monkeypatch.setattr(room, "_MOST_LEFT_BEHIND", 3 * MIB)
    (vendor, post), large = rig, chat("a" * MIB)

    async def unreachable(*_):
        raise Rejection(502, "upstream_unreachable", Text("gone", "不在"))

    monkeypatch.setattr(Client, "send", unreachable)
    statuses, kept = await twenty_with_no_collector(post, large)
    assert (statuses, vendor.calls) == ({502}, [])
    assert kept < 12 * MIB


async def test_nor_do_those_of_streams_that_broke_off(tmp_path):
    async def break_off(request):
        while await request.content.readany():
            pass
        await (stream := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
        await stream.write(b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n')
        request.transport.close()
        return stream

    (config := tmp_path / "botweir.yaml").write_text("enabled: false\n")
    async with (
        RawTestServer(break_off) as vendor,
        Gateway(config, tmp_path, {"port": 0, "llm": str(vendor.make_url("/v1"))}) as gateway,
        aiohttp.ClientSession() as http,
    ):

        async def post(data):
            async with http.post(f"{gateway.url}/v1/chat/completions", data=BytesIO(data)) as response:
                return response.status, await response.read()

        statuses, kept = await twenty_with_no_collector(post, b'{"stream": true, ' + chat("a" * MIB)[1:])
    assert statuses == {200}
    assert kept < 12 * MIB
