"""The ledger equals the vendor's bill, however usage is reported and however a call ends."""

import asyncio
import gzip
import json
import random

import openai
import pytest

from tests.support.llm import Answer
from tests.support.proxy import APIS, HELLO, SDK_ERRORS
from tests.support.qq import until
from tests.support.vendor import DROP, SSE, Raw, event, plain

pytestmark = pytest.mark.asyncio(loop_scope="module")

DONE = b"data: [DONE]\n\n"
COUNTS = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
USAGE = {**COUNTS, "prompt_tokens_details": {"cached_tokens": 900}}
FAULT = {"error": {"message": "overloaded", "type": "server_error"}}


def chunk(text=None, finish=None, index=0, choice=None, **fields):
    delta = {} if text is None else {"content": text}
    return event(
        {"choices": [{"index": index, "delta": delta, "finish_reason": finish, **(choice or {})}], **fields}
    )


def last(usage=USAGE):
    return event({"choices": [], "usage": usage})


def completion(**fields):
    return {"choices": [{"index": 0, "message": {"role": "assistant", "content": "你好"}}], **fields}


async def booked(rig):
    (line,) = await rig.lines()
    return line["input_tokens"], line["cached_tokens"], line["output_tokens"], line["estimated"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_each_api_is_booked_as_billed(rig, api, stream):
    rig.vendor.script = lambda body: Answer("你好", prompt_tokens=1000, cached_tokens=900)
    assert "你好" in str(await rig.ask(api, stream=stream))
    assert await booked(rig) == (100, 900, 100, False)
    assert await rig.used() == rig.vendor.billed()


async def test_embeddings(rig):
    assert (await rig.ask("embeddings")).data[0].embedding == [0.25, 0.5]
    (line,) = await rig.lines()
    assert (line["used_tokens"], line["purpose"], line["excerpt"]) == (900, "embedding", "")


SPELLINGS = {
    "openai": {**USAGE, "completion_tokens_details": {"reasoning_tokens": 60}},
    "deepseek": {**COUNTS, "prompt_cache_hit_tokens": 900, "prompt_cache_miss_tokens": 100},
    "gemini": {**USAGE, "completion_tokens": 30},
    "moonshot": {**COUNTS, "cached_tokens": 900},
}


@pytest.mark.parametrize("usage", SPELLINGS.values(), ids=SPELLINGS)
async def test_every_spelling_of_usage(rig, usage):
    rig.vendor.raw = [plain(completion(usage=usage)), Raw([chunk("hi", "stop"), last(usage), DONE])]
    await rig.ask()
    await rig.ask(stream=True)
    kinds = [(c["input_tokens"], c["cached_tokens"], c["output_tokens"]) for c in await rig.lines()]
    assert kinds == [(100, 900, 100)] * 2


EARLY = {**USAGE, "completion_tokens": 1, "total_tokens": 1001}
HALF = {**USAGE, "completion_tokens": 50, "total_tokens": 1050}
ORDINARY = chunk("你") + chunk("好", "stop") + last() + DONE
STREAMS = {
    "ordinary": ORDINARY,
    "crlf": ORDINARY.replace(b"\n", b"\r\n"),
    "cr": ORDINARY.replace(b"\n", b"\r"),
    "no space": ORDINARY.replace(b"data: ", b"data:"),
    "keep-alives": b": keep-alive\n\n\n\n: keep-alive\n" + ORDINARY,
    "data on several lines": ORDINARY.replace(b'"usage"', b'\ndata: "usage"').replace(b"\n", b"\r\n"),
    "no done": ORDINARY.removesuffix(b"\n\n" + DONE),
    "on every chunk": chunk("你", usage=EARLY) + chunk("好", "stop", usage=USAGE) + DONE,
    "in the choice": chunk("你好") + chunk(None, "stop", choice={"usage": USAGE}) + DONE,
    "in each choice": b"".join(chunk("hi", "stop", n, {"usage": HALF}) for n in (0, 1)) + DONE,
    "null choices": chunk("你好", "stop") + event({"choices": None, "usage": USAGE}) + DONE,
    "a filter report first": event({"choices": [], "prompt_filter_results": []}) + ORDINARY,
    "half a character": b'data: {"choices":[{"delta":{"content":"\\ud83d"}}],"usage":%b}\n\n'
    % json.dumps(USAGE).encode()
    + DONE,
}


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
async def test_a_stream_passes_unchanged_and_is_booked_however_it_is_cut(rig, stream):
    dice = random.Random(1)
    cuts = [[], range(1, len(stream))] + [sorted(dice.sample(range(1, len(stream)), 6)) for _ in range(4)]
    for at in cuts:
        rig.vendor.raw = [Raw([stream[a:b] for a, b in zip([0, *at], [*at, len(stream)], strict=True)])]
        asked = {"stream": True, "stream_options": {"include_usage": True}}
        assert await rig.post(json=asked) == (200, stream)
    assert [(line["used_tokens"], line["estimated"]) for line in await rig.lines()] == [(1100, False)] * 6


@pytest.mark.parametrize("name", ["ordinary", "crlf", "on every chunk"])
@pytest.mark.parametrize("options", [openai.omit, {"include_usage": False}])
async def test_usage_is_asked_for_and_hidden_from_a_client_that_did_not_ask(rig, name, options):
    rig.vendor.raw = [Raw([STREAMS[name]])]
    chunks = await rig.ask(stream=True, stream_options=options)
    assert json.loads(rig.vendor.requests[0][3])["stream_options"] == {"include_usage": True}
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["你", "好"]
    assert await booked(rig) == (100, 900, 100, False)


async def test_a_plain_call_gets_no_stream_options(rig):
    await rig.ask(temperature=0.5, extra_body={"vendor_option": {"深": [1, 2.5, None]}})
    sent = {"model": "main", "messages": HELLO, "temperature": 0.5, "vendor_option": {"深": [1, 2.5, None]}}
    assert rig.vendor.calls[0].body == sent


async def test_a_vendor_that_refuses_stream_options_is_asked_again_without(rig):
    rig.vendor.raw = [plain({"error": {"message": "unknown field stream_options"}}, 400)]
    assert (await rig.ask(stream=True))[0].choices[0].delta.content == "ok"
    assert "stream_options" not in rig.vendor.calls[0].body
    assert (await booked(rig))[3]


async def test_blank_lines_before_the_json_and_compression_both_ways(rig):
    answer = b"\n\n\n" + json.dumps(completion(usage=USAGE)).encode()
    rig.vendor.raw = [plain(gzip.compress(answer), **{"Content-Encoding": "gzip"})]
    headers = {"Content-Encoding": "gzip", "X-Botweir-Group": rig.group}
    data = gzip.compress(json.dumps({"model": "main", "messages": HELLO}).encode())
    assert await rig.post(data=data, headers=headers) == (200, answer)
    assert json.loads(rig.vendor.requests[0][3])["messages"] == HELLO

    rig.vendor.raw = [Raw([gzip.compress(ORDINARY)], {**SSE, "Content-Encoding": "gzip"})]
    assert len(await rig.ask(stream=True)) == 2
    assert await rig.used() == 2200


async def test_anthropic_counts_are_overwritten_and_never_added(rig):
    first = {
        "input_tokens": 40,
        "cache_creation_input_tokens": 60,
        "cache_read_input_tokens": 900,
        "output_tokens": 1,
    }
    events = [
        {"type": "message_start", "message": {"usage": first}},
        {"type": "ping"},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 50, "input_tokens": 45}},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 100, "input_tokens": None}},
        {"type": "message_stop"},
    ]
    rig.vendor.raw = [Raw([*map(event, events)])]
    await rig.ask("messages", stream=True)
    assert await booked(rig) == (105, 900, 100, False)


@pytest.mark.parametrize("end", ["completed", "incomplete", "failed"])
async def test_every_end_of_a_response(rig, end):
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    stream = [event({"type": f"response.{end}", "response": {"status": end, "usage": usage}}), DONE]
    rig.vendor.raw = [Raw(stream)]
    assert await rig.post("responses", json={"stream": True}) == (200, b"".join(stream))
    assert await booked(rig) == (1000, 0, 100, False)


@pytest.mark.parametrize("stream", [False, True])
async def test_missing_usage_is_estimated_and_marked(rig, stream):
    rig.vendor.script = lambda body: Answer("word " * 400, report_usage=False)
    await rig.ask(stream=stream, messages=[{"role": "user", "content": "word " * 800}])
    prompt, _, output, estimated = await booked(rig)
    assert (prompt, output, estimated) == (pytest.approx(1000, rel=0.05), pytest.approx(500, rel=0.05), True)


async def test_chunks_pass_as_they_come_and_the_call_is_booked_before_the_last(rig):
    more, never = asyncio.Event(), asyncio.Event()
    rig.vendor.raw = [Raw([chunk("first"), more, last(), DONE, never])]
    body = {"model": "main", "messages": HELLO, "stream": True}
    url = f"{rig.gateway.base_url}/groups/{rig.group}/chat/completions"
    async with rig.gateway.http.post(url, json=body) as response:
        assert await response.content.readuntil(b"\n\n") == chunk("first")
        assert not await rig.lines()
        more.set()
        assert await response.content.readuntil(b"\n\n") == DONE
        assert await rig.used() == 1100


SO_FAR = {
    "chat": chunk("word " * 400),
    "responses": event({"type": "response.output_text.delta", "delta": "word " * 400}),
    "messages": event(
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "word " * 400}}
    ),
}


@pytest.mark.parametrize("api", APIS)
async def test_a_hang_up_is_charged_so_far_and_closes_the_upstream(rig, api):
    rig.vendor.raw = [raw := Raw([SO_FAR[api], asyncio.Event()])]
    async with await rig.start(api, stream=True) as stream:
        await anext(stream)
    await until(lambda: raw.hung_up)
    await until(rig.is_idle)
    prompt, _, output, estimated = await booked(rig)
    assert (prompt > 0, output, estimated) == (True, 500, True)


async def test_a_hang_up_keeps_the_prompt_that_anthropic_reported(rig):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 7000, "output_tokens": 1}}}
    rig.vendor.raw = [Raw([event(start) + SO_FAR["messages"], asyncio.Event()])]
    async with await rig.start("messages", stream=True) as stream:
        await anext(stream)
        await anext(stream)
    await until(rig.is_idle)
    assert await booked(rig) == (7000, 0, 500, True)


async def test_a_client_that_leaves_at_the_finish_reason_is_still_booked_exactly(rig):
    rig.vendor.raw = [Raw([chunk("hi", "stop"), left := asyncio.Event(), last(), DONE])]
    async with await rig.start(stream=True) as stream:
        await anext(stream)
    left.set()
    await until(rig.is_idle)
    assert await booked(rig) == (100, 900, 100, False)


async def test_a_hang_up_before_a_stream_has_begun_is_estimated(rig):
    rig.vendor.raw = [raw := Raw([asyncio.Event()])]
    asking = asyncio.create_task(rig.ask(stream=True, model="never-seen"))
    await until(lambda: rig.vendor.requests)
    asking.cancel()
    await until(lambda: raw.hung_up)
    await until(rig.is_idle)
    prompt, _, output, estimated = await booked(rig)
    assert (prompt > 0, output, estimated) == (True, 0, True)


@pytest.mark.parametrize("api", APIS)
async def test_a_stream_that_breaks_off_is_an_error_and_is_charged_so_far(rig, api):
    rig.vendor.raw = [Raw([SO_FAR[api], b'data: {"half', DROP])]
    with pytest.raises(SDK_ERRORS, match="broke off"):
        await rig.ask(api, stream=True)
    assert (await booked(rig))[2:] == (500, True)


async def test_a_connection_that_breaks_after_a_whole_stream_loses_nothing(rig):
    rig.vendor.raw = [Raw([ORDINARY, DROP])]
    assert len(await rig.ask(stream=True)) == 2
    assert await booked(rig) == (100, 900, 100, False)


@pytest.mark.parametrize("api", APIS)
async def test_an_error_inside_a_stream_costs_only_what_came_before(rig, api):
    fault = event({"type": "error", **FAULT} if api == "messages" else FAULT)
    rig.vendor.raw = [Raw([fault]), Raw([SO_FAR[api], fault])]
    for _ in range(2):
        with pytest.raises(SDK_ERRORS, match="overloaded"):
            await rig.ask(api, stream=True)
        await until(rig.is_idle)
    assert (await booked(rig))[2:] == (500, True)


@pytest.mark.parametrize(
    ("raw", "status"),
    [
        (plain(FAULT, 500), 500),
        (plain(FAULT, 429), 429),
        (plain(FAULT, 200), 200),
        (Raw([b"<h1>Welcome</h1>"], {"Content-Type": "text/html"}), 200),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
async def test_a_failed_call_costs_nothing(rig, raw, status, stream):
    rig.vendor.raw = [raw]
    got, body = await rig.post(json={"stream": stream})
    assert got == status
    assert body == raw.packets[0]
    assert await rig.is_idle()
    assert not await rig.lines()


@pytest.mark.parametrize("label", ["text/html", "application/json", "text/event-stream"])
@pytest.mark.parametrize(("asked", "streamed"), [(False, False), (True, True), (True, False)])
async def test_a_mislabelled_answer_is_booked_as_billed(rig, label, asked, streamed):
    whole = json.dumps(completion(usage=USAGE), indent=2).encode()
    packets = [chunk("hi"), last(), DONE] if streamed else [b"\n\n", whole[:50], whole[50:]]
    rig.vendor.raw = [Raw(packets, {"Content-Type": label})]
    options = {"stream": asked, "stream_options": {"include_usage": True}}
    assert await rig.post(json=options) == (200, b"".join(packets))
    assert await booked(rig) == (100, 900, 100, False)


async def test_the_vendors_headers_reach_the_client(rig):
    rig.vendor.raw = [plain(FAULT, 429, **{"Retry-After": "7", "X-Request-Id": "req_1"})]
    with pytest.raises(openai.RateLimitError) as caught:
        await rig.ask()
    assert (caught.value.response.headers["retry-after"], caught.value.request_id) == ("7", "req_1")


async def test_a_background_response_is_held_until_the_vendor_has_finished(rig):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    rig.vendor.raw = [
        plain({"id": "resp_bg", "status": "queued", "usage": None}),
        plain(FAULT, 500),
        Raw(
            [
                finished := asyncio.Event(),
                *plain({"id": "resp_bg", "status": "completed", "usage": usage}).packets,
            ]
        ),
    ]
    assert (await rig.ask("responses", background=True)).status == "queued"
    await until(lambda: len(rig.vendor.requests) == 3)
    assert not await rig.is_idle()
    finished.set()
    await until(rig.is_idle)
    assert rig.vendor.requests[-1][:2] == ("GET", "/v1/responses/resp_bg")
    assert await booked(rig) == (1000, 0, 100, False)


async def test_a_background_stream_is_followed_after_a_hang_up(rig):
    created = {"type": "response.created", "response": {"id": "resp_bg", "status": "queued"}}
    done = {"id": "resp_bg", "status": "completed", "usage": {"input_tokens": 1000, "output_tokens": 100}}
    rig.vendor.raw = [Raw([event(created), asyncio.Event()]), plain(done)]
    async with await rig.start("responses", background=True, stream=True) as stream:
        await anext(stream)
    await until(rig.is_idle)
    assert await booked(rig) == (1000, 0, 100, False)
