import asyncio
import functools
import gc
import gzip
import io
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx
import httpx2
import pytest
import requests
import wrapt

from botweir import Caller, calls_for, watch_clients
from botweir.llm.api import Api
from botweir.llm.apis.chat import ChatReader
from tests.support.examples import wav
from tests.support.http_clients import CLIENTS, JSON, booked, chat, until
from tests.support.llm import Answer
from tests.support.vendor import DROP, SSE, Raw, event, plain
from tests.support.weirs import spent

USAGE = {"prompt_tokens": 900, "completion_tokens": 100}
WHOLE = {"choices": [{"message": {"content": "ok"}}], "usage": USAGE}
WORD = event({"choices": [{"delta": {"content": "word"}}]})
STOP = event({"choices": [{"delta": {}, "finish_reason": "stop"}]})
USED = event({"choices": [], "usage": USAGE})
DONE = b"data: [DONE]\n\n"
NOBODY = "@unattributed"


def url(vendor):
    return f"{vendor.base_url}/chat/completions"


def hooked():
    return [
        vars(owner)[name]
        for owner, name in [
            *((kind, "_send_single_request") for kind in (httpx.Client, httpx2.AsyncClient)),
            (aiohttp.ClientSession, "_request"),
            (requests.Session, "get_adapter"),
            (threading.Thread, "start"),
            (ThreadPoolExecutor, "submit"),
        ]
    ]


async def test_request_and_answer_pass_byte_for_byte(weir, watch, vendor, post):
    data, answer = json.dumps(chat("你好"), indent=3).encode(), json.dumps(WHOLE, indent=1).encode()
    vendor.raw = [plain(answer), plain(answer)]
    assert await post(f"{url(vendor)}?a=%20b", data) == (200, answer)
    watch.close()
    await post(f"{url(vendor)}?a=%20b", data)
    assert vendor.requests[0] == vendor.requests[1]
    assert await spent(weir) == {NOBODY: 1000}


async def test_other_requests_are_not_read_or_stopped(weir, watch, vendor, post):
    weir.configure({"budgets": [{"scope": "global", "limit": 0}]})
    vendor.raw = [plain({}), plain({})]
    assert (await post(f"{vendor.origin}/send_group_msg", chat()))[0] == 200
    assert (await post(f"{vendor.base_url}/messages", {"to": "7", "text": "hello"}))[0] == 200
    assert not weir.problems.current


@pytest.mark.parametrize("path", ["upload", "api/generate"])
async def test_an_upload_to_another_service_stays_a_stream(watch, vendor, path):
    async def pieces():
        yield b"first"
        await until(lambda: started)
        yield b"second"

    started, vendor.raw = [], [plain({})]

    async def trace(name, _):
        started.append(name) if "send_request_body" in name else None

    async with httpx2.AsyncClient(verify=False) as client:
        await client.post(
            f"{vendor.origin}/{path}",
            content=pieces(),
            headers={"Content-Type": "video/mp4"},
            extensions={"trace": trace},
        )
    assert vendor.requests[0][3] == b"firstsecond"


async def test_a_stream_stays_a_stream_without_the_usage_that_we_asked_for(weir, watch, vendor, post):
    go_on, loop = asyncio.Event(), asyncio.get_running_loop()
    vendor.raw = [Raw([WORD, go_on, STOP, USED, DONE])]
    answer = await post(
        url(vendor), chat(stream=True), each=lambda _: not loop.call_soon_threadsafe(go_on.set)
    )
    assert answer == (200, WORD + STOP + DONE)
    assert await spent(weir) == {NOBODY: 1000}


async def test_a_vendor_that_will_not_be_asked_for_usage_is_asked_without(weir, watch, vendor, post):
    vendor.raw = [plain({"error": "unknown field stream_options"}, 400), Raw([WORD, STOP, DONE])]
    assert await post(url(vendor), chat(stream=True)) == (200, WORD + STOP + DONE)
    vendor.raw = [plain(b'{"error": "no such model"}', 400)]
    assert await post(url(vendor), chat(stream=True)) == (400, b'{"error": "no such model"}')
    assert [call.estimated for call in await booked(weir, NOBODY)] == [True]


@pytest.mark.parametrize("stream", [False, True])
async def test_compressed_answers(weir, watch, vendor, post, stream):
    packed = gzip.compress(WORD + STOP + USED + DONE if stream else json.dumps(WHOLE).encode())
    headers = {**(SSE if stream else JSON), "Content-Encoding": "gzip", "Content-Length": str(len(packed))}
    vendor.raw = [Raw([packed[:20], packed[20:]], headers)]
    _, body = await post(url(vendor), chat(stream=stream))
    assert body == (WORD + STOP + DONE if stream else json.dumps(WHOLE).encode())
    assert await spent(weir) == {NOBODY: 1000}


@pytest.mark.parametrize("first", ["/old/v1/chat/completions", "/elsewhere"])
async def test_a_redirected_call_is_booked_once(weir, watch, vendor, post, first):
    vendor.raw = [plain({}, 307, Location=url(vendor))]
    status, body = await post(vendor.origin + first, chat(stream=True))
    assert status == 200 and b"usage" not in body
    assert await spent(weir) == {NOBODY: 1000}


async def test_uploads_of_files_that_can_be_read_once(weir, watch, any_vendor):
    target, sound = f"{any_vendor.base_url}/audio/transcriptions", wav(2)
    fields = {"model": "whisper-1"}
    async with aiohttp.ClientSession() as session, httpx.AsyncClient(verify=False) as client:
        form = aiohttp.FormData(fields)
        form.add_field("file", io.BytesIO(sound), filename="a.wav")
        assert (await (await session.post(target, data=form)).json())["text"]
        await client.post(target, data=fields, files={"file": io.BytesIO(sound)})
    await asyncio.to_thread(requests.post, target, data=fields, files={"file": io.BytesIO(sound)})
    await asyncio.to_thread(requests.post, url(any_vendor), iter([json.dumps(chat()).encode()]), headers=JSON)
    assert [line.body.get("file") for line in any_vendor.bill] == [sound] * 3 + [None]
    assert len(await booked(weir, NOBODY)) == 4


async def test_clients_made_earlier_keep_their_transports_and_options(weir, vendor):
    mock = httpx.MockTransport(lambda request: httpx.Response(200, json=WHOLE, headers={"Set-Cookie": "a=b"}))
    seen = []

    async def middleware(request, handler):
        seen.append(request.url.path)
        return await handler(request)

    async with (
        httpx.AsyncClient(mounts={"all://": mock}, verify=False) as client,
        aiohttp.ClientSession(vendor.origin, middlewares=[middleware], raise_for_status=True) as session,
    ):
        watch_clients(weir)
        response = await client.post(url(vendor), json=chat())
        assert response.json() == WHOLE and response.elapsed and client.cookies["a"] == "b"
        async with session.post("/v1/chat/completions", json=chat()) as response:
            assert (await response.json())["choices"] and seen
        weir.configure({"budgets": [{"scope": "global", "limit": 0}]})
        with pytest.raises(aiohttp.ClientResponseError, match="402"):
            await session.post("/v1/chat/completions", json=chat())
    assert await spent(weir) == {NOBODY: 2000}


async def test_a_signed_request_is_never_changed(weir, watch, vendor):
    data = json.dumps(chat(stream=True)).encode()
    await CLIENTS["httpx"](url(vendor), data, {**JSON, "Authorization": "HMAC-SHA256 Signature=abc"})
    assert vendor.requests[0][3] == data and len(await booked(weir, NOBODY)) == 1


async def test_a_client_that_hangs_up_before_the_usage_is_booked_exactly(weir, watch, vendor, post):
    go_on, loop = asyncio.Event(), asyncio.get_running_loop()
    vendor.raw = [Raw([WORD + STOP, go_on, USED, DONE])]
    await post(url(vendor), chat(stream=True), each=lambda _: loop.call_soon_threadsafe(go_on.set))
    await until(lambda: not weir.metering.open_calls)
    assert await spent(weir) == {NOBODY: 1000}


async def test_a_client_that_hangs_up_midway_stops_the_vendor(weir, watch, vendor, post):
    vendor.raw = [raw := Raw([WORD, asyncio.Event()])]
    await post(url(vendor), chat(stream=True), each=lambda _: True)
    await until(lambda: raw.hung_up and not weir.metering.open_calls)
    assert [call.estimated for call in await booked(weir, NOBODY)] == [True]


async def test_dropping_an_aiohttp_stream_stops_the_vendor(weir, watch, vendor):
    vendor.raw = [raw := Raw([WORD, asyncio.Event()])]
    async with aiohttp.ClientSession() as session:
        response = await session.post(url(vendor), json=chat(stream=True))
        await response.content.readline()
        del response
        await until(lambda: raw.hung_up and not weir.metering.open_calls)


async def test_a_broken_answer_raises_the_clients_own_error_and_is_not_free(weir, watch, vendor, post):
    vendor.raw = [Raw([WORD, DROP])]
    own = (httpx.TransportError, httpx2.TransportError, aiohttp.ClientPayloadError, requests.RequestException)
    with pytest.raises(own):
        await post(url(vendor), chat(stream=True))
    assert [call.estimated for call in await booked(weir, NOBODY)] == [True]


async def test_a_vendor_that_cannot_be_reached_costs_nothing(weir, watch, vendor, post):
    await vendor.__aexit__()
    with pytest.raises((httpx.ConnectError, httpx2.ConnectError, OSError)):
        await post(url(vendor), chat())
    assert not await spent(weir) and not weir.metering.open_calls


@pytest.mark.parametrize("kind", [httpx2.AsyncClient, aiohttp.ClientSession])
async def test_a_cancelled_call_is_read_to_its_end(weir, watch, vendor, kind):
    gate = asyncio.Event()
    vendor.script = lambda body: Answer(gate=gate)
    async with kind() as client:

        async def ask():
            await client.post(url(vendor), json=chat())

        task = asyncio.create_task(ask())
        await until(lambda: vendor.calls)
        task.cancel()
        await asyncio.wait([task])
        gate.set()
        await until(lambda: not weir.metering.open_calls)
    assert task.cancelled() and await spent(weir) == {NOBODY: 1000}


@pytest.mark.parametrize("packets", [[], [WORD]])
async def test_aiohttps_timeout_still_ends_a_call(weir, watch, vendor, packets):
    vendor.raw = [Raw([*packets, asyncio.Event()])]
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(0.3)) as session:
        with pytest.raises(TimeoutError):
            await (await session.post(url(vendor), json=chat(stream=True))).read()
    await until(lambda: not weir.metering.open_calls)
    assert [call.estimated for call in await booked(weir, NOBODY)] == [True]


async def test_an_answer_that_nobody_reads_is_booked(weir, watch, vendor):
    async with aiohttp.ClientSession() as session:
        await session.post(url(vendor), json=chat())
        await asyncio.to_thread(lambda: requests.post(url(vendor), json=chat(), stream=True).status_code)
        gc.collect()
        await until(lambda: not weir.metering.open_calls)
    assert await spent(weir) == {NOBODY: 2000}


async def test_a_background_answer_is_followed_to_its_end(weir, watch, vendor):
    queued = {"id": "r", "object": "response", "status": "queued", "output": []}
    vendor.raw = [plain(queued), plain({**queued, "status": "completed", "usage": USAGE})]
    async with httpx2.AsyncClient(verify=False) as client:
        body = {"model": "main", "input": "hello", "background": True}
        assert (await client.post(f"{vendor.base_url}/responses", json=body)).json() == queued
        await until(lambda: not weir.metering.open_calls)
    assert await spent(weir) == {NOBODY: 1000}


@pytest.mark.parametrize("broken", [(Api, "read"), (Api, "write"), (ChatReader, "read_event")])
async def test_a_fault_in_our_reading_books_an_estimate(weir, watch, vendor, post, monkeypatch, broken):
    monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    vendor.raw = [Raw([WORD[:9], WORD[9:], STOP, DONE])]
    with calls_for(Caller(1, 7)):
        assert await post(url(vendor), chat(stream=True)) == (200, WORD + STOP + DONE)
    assert [(call.model, call.estimated) for call in await booked(weir)] == [("main", True)]
    assert list(weir.problems.current) == [f"clients/{vendor.origin}"]


async def test_the_setting_and_closing_restore_everything(weir):
    def is_restored():
        return all(now is then for now, then in zip(hooked(), before, strict=True))

    before = hooked()
    watch_clients(weir)
    assert not any(now is then for now, then in zip(hooked(), before, strict=True))
    weir.configure({"watch_clients": False})
    assert is_restored()
    weir.configure({})
    assert not is_restored()
    await weir.close()
    assert is_restored()


@pytest.mark.parametrize("with_wrapt", [False, True])
async def test_another_tools_wrapper_outlives_ours(weir, watch, vendor, with_wrapt):
    ours, seen = vars(httpx.AsyncClient)["_send_single_request"], []

    @functools.wraps(ours)
    def theirs(client, request):
        seen.append(request)
        return ours(client, request)

    def their_hook(original, client, args, kwargs):
        seen.append(args)
        return original(*args, **kwargs)

    httpx.AsyncClient._send_single_request = wrapt.FunctionWrapper(ours, their_hook) if with_wrapt else theirs
    try:
        await CLIENTS["httpx"](url(vendor), chat())
        watch.close()
        await CLIENTS["httpx"](url(vendor), chat())
        with watch_clients(weir):
            await CLIENTS["httpx"](url(vendor), chat())
    finally:
        httpx.AsyncClient._send_single_request = ours.__wrapped__
    assert len(seen) == 3 and await spent(weir) == {NOBODY: 2000}


PROGRAM = """
import asyncio, sys
sys.modules["httpx2"] = sys.modules[sys.argv[1]] = None
from botweir import Weir, watch_clients

async def main():
    async with Weir({}, sys.argv[2]) as weir:
        watch_clients(weir)
        assert not {"httpx", "requests", "aiohttp"} & set(filter(sys.modules.get, sys.modules))
        import aiohttp, requests
        weir.on_booked(lambda call: print(call.tokens))
        requests.post(sys.argv[3], json={"model": "main", "messages": []})
        print(*weir.problems.current, end="")

asyncio.run(main())
"""


@pytest.mark.parametrize(("absent", "printed"), [("httpx", "1000"), ("wrapt", "clients/wrapt")])
async def test_libraries_that_are_imported_later_or_absent(vendor, tmp_path, absent, printed):
    command = [sys.executable, "-c", PROGRAM, absent, tmp_path, url(vendor)]
    assert (await asyncio.to_thread(subprocess.check_output, command, text=True)).strip() == printed
