"""Who a call is for, which routes pass, and what bad input gets."""

import asyncio
import gzip
import json

import openai
import pytest
from yarl import URL

from tests.support.llm import Answer
from tests.support.proxy import APIS, HELLO, who
from tests.support.qq import until
from tests.support.vendor import plain

pytestmark = pytest.mark.asyncio(loop_scope="module")


def assert_upstream_never_saw(rig, *words):
    assert rig.vendor.requests
    seen = str(rig.vendor.requests).lower()
    assert not any(word in seen for word in (*words, "botweir"))


@pytest.mark.parametrize("api", [*APIS, "embeddings"])
async def test_three_ways_to_name_the_caller_and_none_goes_upstream(rig, api):
    group, named = rig.group, f"{rig.group}:alice"
    field = {"metadata": {"user_id": named}} if api == "messages" else {"user": named}
    await rig.ask(api, user="alice")
    await rig.ask(api, extra_headers={}, extra_body=field)
    await rig.ask(api, user="alice", extra_body=field)
    own = rig.openai, rig.anthropic
    rig.openai, rig.anthropic = (
        sdk.with_options(base_url=f"{rig.gateway.base_url}/groups/{group}") for sdk in own
    )
    try:
        await rig.ask(api, extra_headers=who(None, "alice"))
        await rig.ask(api, extra_headers={})
    finally:
        rig.openai, rig.anthropic = own
    assert [line["user_id"] for line in await rig.lines()] == ["alice"] * 4 + [""]
    assert_upstream_never_saw(rig, group, "alice")


@pytest.mark.parametrize("group", ["", "None", "undefined", "0"])
async def test_a_private_chat_has_no_group(rig, group):
    await rig.post(headers={}, json={"user": f"{group}:{rig.group}"})
    await rig.post(headers=who(group, rig.group))
    assert [line["user_id"] for line in await rig.lines("@private")][-2:] == [rig.group] * 2


async def test_a_user_field_in_another_form_is_the_bots_own(rig):
    before = await rig.used("@unattributed")
    await rig.post(headers={}, json={"user": "my-bot", "metadata": {"user_id": '{"device": "a"}'}})
    assert rig.vendor.calls[0].body["user"] == "my-bot"
    assert await rig.used("@unattributed") == before + 1000


async def test_an_openid_keeps_its_case(rig):
    openid = "9F2a" * 8
    await rig.post(headers=who(openid, "1"))
    assert await rig.used(openid) == 1000


@pytest.mark.parametrize("bad", ["@private", "@unattributed", "1" * 129, "a b", "群", "1.2e5", "<b>"])
async def test_bad_ids_are_refused(rig, bad):
    for arguments in (
        {"headers": who(bad, "1")},
        {"headers": who("1", bad)},
        {"headers": {}, "json": {"user": f"{bad}:1"}},
        {"headers": {}, "route": f"groups/{bad}/chat/completions"},
    ):
        status, body = await rig.post(**arguments)
        assert (status, "is not one id" in body.decode()) == (400, True)
    assert not rig.vendor.requests


SYSTEM = {"role": "system", "content": "secret rules"}
PARTS = [
    {"type": "text", "text": "<system_reminder>secret</system_reminder>"},
    {"type": "image_url", "image_url": {"url": "data:,"}},
    {"type": "text", "text": "what is this?"},
]


@pytest.mark.parametrize(
    ("api", "messages", "excerpt"),
    [
        ("chat", [SYSTEM, *HELLO, {"role": "user", "content": "今天" * 30}, SYSTEM], "今天" * 10),
        ("chat", [SYSTEM], ""),
        ("chat", [SYSTEM, {"role": "user", "content": PARTS}], "what is this?"),
        ("responses", "just text", "just text"),
        ("responses", [{"role": "developer", "content": "secret rules"}], ""),
        ("messages", [*HELLO, {"role": "assistant", "content": "Well,"}], "hello"),
        ("chat", [*HELLO, {"role": "tool", "content": "sent"}, {"role": "user", "content": "next"}], "next"),
    ],
)
async def test_the_excerpt_is_what_the_user_typed(rig, api, messages, excerpt):
    await rig.ask(api, messages=messages, extra_body={"system": "secret", "instructions": "secret"})
    (line,) = await rig.lines()
    assert (line["excerpt"], line["purpose"]) == (excerpt, "chat")


@pytest.mark.parametrize(
    ("method", "route"),
    [
        ("POST", "videos"),
        ("POST", "api/pull"),
        ("POST", "models/../batches/a:generateContent"),
        ("POST", "batches"),
        ("POST", "messages/batches"),
        ("POST", "models"),
        ("POST", "Chat/Completions"),
        ("PUT", "chat/completions"),
        ("GET", "realtime"),
        ("GET", "models/../files"),
        ("GET", "models/%2e%2e/files"),
        ("POST", "messages/count_tokens/../../completions"),
        ("GET", ""),
    ],
)
async def test_a_route_that_could_spend_unmetered_is_refused(rig, method, route):
    url = URL(f"{rig.gateway.base_url}/{route}", encoded=True)
    async with rig.gateway.http.request(method, url, json={"model": "main"}) as response:
        assert response.status == 404
        assert "chat/completions" in (await response.json())["error"]["message"]
    assert not rig.vendor.requests


async def test_a_base_url_without_v1_is_told_so(rig):
    client = rig.openai.with_options(base_url=rig.gateway.url)
    with pytest.raises(openai.NotFoundError, match="must end in /v1"):
        await client.chat.completions.create(model="main", messages=HELLO)


async def test_free_routes_pass_and_cost_nothing(rig):
    rig.vendor.raw = [
        plain({"data": [{"id": "main"}]}),
        plain({"id": "org/main"}),
        plain({"input_tokens": 3}),
    ]
    assert [model.id async for model in rig.openai.models.list(extra_query={"api-version": "1"})] == ["main"]
    assert (await rig.openai.models.retrieve("org/main")).id == "org/main"
    named = {"extra_headers": who(rig.group), "extra_body": {"metadata": {"user_id": f"{rig.group}:1"}}}
    assert (
        await rig.anthropic.messages.count_tokens(model="main", messages=HELLO, **named)
    ).input_tokens == 3
    paths = ["/v1/models?api-version=1", "/v1/models/org/main", "/v1/messages/count_tokens"]
    assert [request[1] for request in rig.vendor.requests] == paths
    assert_upstream_never_saw(rig, rig.group)
    assert not await rig.lines()


async def exchange(rig, data):
    """Send bytes as they are, and return the answer's status."""
    reader, writer = await asyncio.open_connection("127.0.0.1", rig.gateway.port)
    writer.write(data)
    line = await asyncio.wait_for(reader.readline(), 30)
    writer.close()
    return int(line.split()[1])


def wire(*headers, body=b'{"model": "main", "messages": []}', length=None):
    head = [
        b"POST /v1/chat/completions HTTP/1.1",
        b"Host: gateway",
        b"Content-Length: %d" % (length or len(body)),
    ]
    return b"\r\n".join([*head, *headers, b"", body])


BAD_BODIES = [
    (b"", "not a JSON object"),
    (b'{"model": "main", ', "not a JSON object"),
    (b"[]", "not a JSON object"),
    (b'{"model": "\xff"}', "not a JSON object"),
    (b'{"model": "main", "x": ' + b"[" * 100_000, "nested too deeply"),
    (b"{}", "`model`"),
    (b'{"model": {"a": 1}}', "`model`"),
    (b'{"model": "main", "messages": 5}', "`messages`"),
    (b'{"model": "main", "stream": "yes"}', "`stream`"),
    (b'{"model": "main", "stream": true, "stream_options": 1}', "`stream_options`"),
    (b'{"model": "main", "n": "9"}', "`n`"),
    (b'{"model": "main", "max_tokens": [1]}', "`max_tokens`"),
    (b'{"model": "main", "tools": 1}', "`tools`"),
]


async def test_bad_input_gets_a_clear_error_and_disturbs_nobody(rig):
    gate = asyncio.Event()
    rig.vendor.script = lambda body: Answer(gate=gate)
    bystander = asyncio.create_task(rig.status(stream=True))
    await until(lambda: rig.vendor.calls)

    for data, reason in BAD_BODIES:
        status, body = await rig.post(data=data)
        assert (status, reason in json.loads(body)["error"]["message"]) == (400, True), data[:60]
    bomb = gzip.compress(b" " * (65 << 20), 1)
    for data, status in [
        (wire(b"Authorization Bearer sk-secret"), 400),
        (wire(b"Authorization: Bearer sk-secret" + b"x" * 100_000), 400),
        (wire(b"Authorization: Bearer sk-secret\xff"), 400),
        (wire(b"X-Botweir-Group: \xff"), 400),
        (wire(b"X-Botweir-Group: 1", b"X-Botweir-Group: 2"), 400),
        (wire(b"Content-Encoding: gzip"), 400),
        (wire(length=65 << 20), 413),
        (wire(b"Content-Encoding: gzip", body=bomb), 413),
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
    ]:
        assert await exchange(rig, data) == status, data[:150]

    gate.set()
    assert await bystander == 200
    assert len(rig.vendor.requests) == 1
    assert await rig.used() == 1000
    assert "sk-secret" not in rig.gateway.log()


@pytest.mark.parametrize(
    "odd",
    [
        {
            "messages": [
                1,
                None,
                "a",
                [],
                {"role": []},
                {"role": "user", "content": [1, {"type": []}, {"text": 1}]},
            ]
        },
        {"max_tokens": 10**30, "n": 10**30, "tools": [1, {"type": {}}], "metadata": 1, "user": 1},
        {"max_tokens": -1, "n": 0, "stream": None, "conversation": [1]},
    ],
)
async def test_odd_values_are_left_to_the_vendor(rig, odd):
    assert (await rig.post(json=odd))[0] == 200
    assert await rig.used() == 1000


async def test_half_an_emoji_in_the_history_does_not_silence_the_chat(rig):
    cut = [{"role": "user", "content": "好\ud83d \\ud83d \ude00😀"}]  # as JavaScript's slice leaves it
    assert (await rig.post(json={"messages": cut}))[0] == 200
    assert rig.vendor.calls[0].body["messages"][0]["content"] == "好? \\ud83d ?😀"


async def test_a_large_prompt_after_expect_100_continue(rig):
    messages = [{"role": "user", "content": "长" * (1 << 20)}]
    assert (await rig.post(json={"messages": messages}, expect100=True))[0] == 200
    assert rig.vendor.calls[0].messages == messages
