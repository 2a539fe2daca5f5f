"""Every API through the gateway: the ledger against the vendor's own bill."""

import itertools
from contextlib import asynccontextmanager

import aiohttp
import anthropic
import ollama
import openai
import pytest
import pytest_asyncio
from google import genai
from yarl import URL

from botweir.hosts.gateway.proxy.upstreams import Upstream
from tests.support.answers import SOUND, TEXT
from tests.support.any_vendor import AnyVendor, Mishap
from tests.support.examples import EXAMPLES, HELLO, PNG, wav
from tests.support.gateway import Gateway
from tests.support.proxy import BOT_KEY, who

pytestmark = pytest.mark.asyncio(loop_scope="module")

STOPPED = "666"
GROUPS = map(str, itertools.count(1000))


class Rig:
    def __init__(self, gateway, vendor):
        self.gateway, self.vendor, self.group = gateway, vendor, next(GROUPS)

    async def send(self, example, group=None, **headers):
        # Cohere's own version belongs to the upstream's base URL.
        url = self.gateway.url + example.target.replace("/v2/", "/v1/")
        headers = example.headers | who(group or self.group) | headers
        async with self.gateway.http.post(url, data=example.data, headers=headers) as response:
            return response.status, await response.read()

    async def lines(self):
        return (await self.gateway.admin("calls", group_id=self.group, limit=1000, ascending="true"))["calls"]

    async def assert_ledger_is_bill(self):
        lines = await self.lines()
        assert [line["estimated"] for line in lines] == [not line.is_reported for line in self.vendor.bill]
        for line, billed in zip(lines, self.vendor.bill, strict=True):
            counts = (line["input_tokens"], line["cached_tokens"], line["output_tokens"])
            assert counts == billed.usage[:3] or line["estimated"]
        return lines


@asynccontextmanager
async def running(settings, **arguments):
    async with AnyVendor() as vendor, Gateway(settings, llm=vendor.base_url, **arguments) as gateway:
        yield Rig(gateway, vendor)
        assert "Traceback" not in gateway.log()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared():
    async with running({"groups": [{"group_id": STOPPED, "daily_token_limit": 0}]}) as rig:
        yield rig


@pytest.fixture
def rig(shared):
    shared.vendor.bill.clear()
    shared.vendor.free.clear()
    shared.group = next(GROUPS)
    return shared


def gemini_client(base_url, group, **options):
    return genai.Client(
        api_key=BOT_KEY, http_options={"base_url": base_url, "headers": who(group)}, **options
    ).aio


async def test_each_api_is_passed_on_and_booked(rig):
    for name, example in EXAMPLES.items():
        assert (await rig.send(example))[0] == 200, name
        sent = rig.vendor.bill[-1]
        assert sent.target == example.target.replace("/v2/", "/v1/")
        assert sent.body.items() >= example.body.items()
    lines = await rig.assert_ledger_is_bill()
    named = [(example.model, example.purpose) for example in EXAMPLES.values()]
    assert [(line["model"], line["purpose"]) for line in lines] == named


async def test_a_stopped_group_can_use_none_of_them(rig):
    for name, example in EXAMPLES.items():
        status, body = await rig.send(example, STOPPED)
        assert (status, b"botweir: " in body) == (402, True), name
    assert not rig.vendor.bill


async def test_a_broken_answer_is_booked_and_an_error_is_not(rig):
    for example in EXAMPLES.values():
        rig.vendor.mishaps = [Mishap.OVERLOADED, Mishap.BREAKS]
        assert (await rig.send(example))[0] == 503
        try:
            status, body = await rig.send(example)
        except aiohttp.ClientPayloadError:
            continue
        assert b"botweir: " in body, (status, example.target)
    assert len(await rig.lines()) == len(rig.vendor.bill) == len(EXAMPLES)


@pytest.mark.filterwarnings("ignore:deprecated")
async def test_openai_s_sdk(rig):
    url = f"{rig.gateway.base_url}/groups/{rig.group}"
    async with openai.AsyncOpenAI(base_url=url, api_key=BOT_KEY, max_retries=0) as client:
        stream = await client.completions.create(model="main", prompt="hello", stream=True)
        assert "".join([chunk.choices[0].text async for chunk in stream]) == TEXT
        assert len((await client.images.generate(prompt="a weir", n=2)).data) == 2
        drawing = await client.images.generate(model="gpt-image-1", prompt="a weir", stream=True)
        assert len([event async for event in drawing]) == 2
        await client.images.create_variation(image=("a.png", PNG))
        await client.images.edit(
            model="gpt-image-1", image=("猫.png", PNG), prompt="猫", user=f"{rig.group}:5"
        )
        assert rig.vendor.bill[-1].body == {"model": "gpt-image-1", "image": PNG, "prompt": "猫"}
        assert (await client.audio.speech.create(model="tts-1", voice="alloy", input="你好")).content == SOUND
        heard = {"model": "whisper-1", "file": ("a.wav", wav(2))}
        assert (await client.audio.transcriptions.create(**heard)).text == TEXT
        assert await client.audio.translations.create(**heard, response_format="text") == TEXT
    lines = await rig.assert_ledger_is_bill()
    assert lines[4]["user_id"] == "5"


async def test_azure_s_sdk(rig):
    options = {"api_key": BOT_KEY, "api_version": "2024-10-21", "default_headers": who(rig.group)}
    async with openai.AsyncAzureOpenAI(azure_endpoint=rig.gateway.url, **options) as client:
        stream = await client.chat.completions.create(model="mine", messages=HELLO, stream=True)
        assert "".join([chunk.choices[0].delta.content async for chunk in stream]) == TEXT
        await client.audio.transcriptions.create(model="whisper-1", file=("a.wav", wav(2)))
    assert rig.vendor.bill[0].target == "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    await rig.assert_ledger_is_bill()


async def test_anthropic_s_sdk(rig):
    options = {"base_url": rig.gateway.url, "api_key": BOT_KEY, "default_headers": who(rig.group)}
    client = anthropic.AsyncAnthropic(**options)
    async with client, client.messages.stream(model="main", messages=HELLO, max_tokens=500) as stream:
        assert await stream.get_final_text() == TEXT
    await rig.assert_ledger_is_bill()


@pytest.mark.parametrize("path", ["", "/v1"])
async def test_google_s_sdk(rig, path):
    async with gemini_client(rig.gateway.url + path, rig.group) as client:
        models = client.models
        assert (await models.generate_content(model="main", contents="hello")).text == TEXT
        stream = await models.generate_content_stream(model="main", contents="hello")
        assert "".join([chunk.text or "" async for chunk in stream]) == TEXT
        assert len((await models.embed_content(model="main", contents="hello")).embeddings) == 1
        assert (await models.count_tokens(model="main", contents="hello")).total_tokens == 3
    async with gemini_client(rig.gateway.url + path, rig.group, vertexai=True) as client:
        assert (await client.models.generate_content(model="main", contents="hello")).text == TEXT
    assert rig.vendor.bill[0].target.endswith("/models/main:generateContent")
    assert rig.vendor.bill[0].headers["X-Goog-Api-Key"] == BOT_KEY
    assert (await rig.assert_ledger_is_bill())[0]["excerpt"] == "hello"


async def test_ollama_s_sdk(rig):
    async with ollama.AsyncClient(rig.gateway.url, headers=who(rig.group)) as client:
        assert (await client.chat("main", HELLO)).message.content == TEXT
        stream = await client.generate("main", "hello", stream=True)
        assert "".join([line.response async for line in stream]) == TEXT
        await client.embed("main", "hello")
        assert (await client.list()).models == []
    assert len(await rig.assert_ledger_is_bill()) == 3


async def test_each_sdk_understands_a_refusal(rig):
    async with gemini_client(rig.gateway.url, STOPPED) as client:
        with pytest.raises(genai.errors.ClientError) as refusal:
            await client.models.generate_content(model="main", contents="hello")
    assert (refusal.value.code, refusal.value.message[:9]) == (402, "botweir: ")
    async with ollama.AsyncClient(rig.gateway.url, headers=who(STOPPED)) as client:
        with pytest.raises(ollama.ResponseError, match=r"^botweir: "):
            await client.chat("main", HELLO)


async def test_a_local_server_s_connection_is_not_used_again_after_a_stream(rig):
    await rig.send(EXAMPLES["chat"])
    await rig.send(EXAMPLES["chat stream"])
    assert [line.headers.get("Connection") for line in rig.vendor.bill] == [None, "close"]


async def test_a_balance_is_free(rig):
    async with rig.gateway.http.get(f"{rig.gateway.base_url}/user/balance") as response:
        assert response.status == 200
    assert [request[:2] for request in rig.vendor.free] == [("GET", "/v1/user/balance")]


async def test_talk_falls_back_in_any_api_and_no_key_goes_astray():
    async with AnyVendor() as other:
        settings = {
            "daily_token_limit": 1,
            "over_limit_policy": {
                "action": "fallback_provider",
                "fallback_provider_id": "cheap",
                "fallback_token_limit": 100_000,
            },
            "providers": [
                {"id": "cheap", "model": "small", "base_url": other.base_url, "api_key_env": "CHEAP"}
            ],
        }
        env = {"BOTWEIR_CLIENT_KEY": "the-client-key", "CHEAP": "sk-cheap", "BOTWEIR_LLM_KEY": "sk-held"}
        async with running(settings, env=env) as rig:
            example = EXAMPLES["gemini events"]
            assert (await rig.send(example))[0] == 401
            for _ in range(2):
                assert (await rig.send(example._replace(target=f"{example.target}&key=the-client-key")))[
                    0
                ] == 200
            key = {"Authorization": "Bearer the-client-key"}
            assert (await rig.send(EXAMPLES["ollama chat"], **key))[0] == 200
            assert (await rig.send(EXAMPLES["pictures"], **key))[0] == 402
    (main,), (moved, chat) = rig.vendor.bill, other.bill
    assert (main.target, main.headers["X-Goog-Api-Key"]) == (example.target, "sk-held")
    assert (moved.target, moved.headers["X-Goog-Api-Key"]) == (
        example.target.replace("main", "small"),
        "sk-cheap",
    )
    assert chat.body["model"] == "small"


@pytest.mark.parametrize(
    ("base", "route", "path"),
    [
        ("/v1beta/openai", "v1beta/models", "/v1beta/models"),
        ("/v1beta/openai", "models/a:generateContent", "/v1beta/models/a:generateContent"),
        ("/gemini", "models/a:generateContent", "/gemini/v1/models/a:generateContent"),
        ("/compatible-mode/v1", "api/v1/tasks/1", "/api/v1/tasks/1"),
        ("/api/v1", "api/v1/tasks/1", "/api/v1/tasks/1"),
        ("/openai/v1", "openai/responses", "/openai/responses"),
        ("/ollama/v1", "api/chat", "/ollama/api/chat"),
        ("", "api/chat", "/api/chat"),
        ("/api/paas/v4", "images/generations", "/api/paas/v4/images/generations"),
    ],
)
async def test_one_base_url_serves_a_vendor_s_own_api_too(base, route, path):
    assert Upstream(URL(f"https://llm.example{base}"), "", True, None).url(route, "").path == path
