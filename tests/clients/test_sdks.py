import asyncio

import anthropic
import openai
import pytest
from google import genai

from botweir import Caller, calls_for
from tests.support.examples import HELLO, wav
from tests.support.http_clients import booked
from tests.support.weirs import spent


def gemini(vendor):
    return genai.Client(api_key="k", http_options={"base_url": vendor.url, "retry_options": {"attempts": 3}})


async def openai_async(vendor, **options):
    async with openai.AsyncOpenAI(base_url=vendor.base_url, api_key="k", **options) as sdk:
        assert (await sdk.chat.completions.create(model="main", messages=HELLO)).choices[0].message.content
        chunks = [
            c async for c in await sdk.chat.completions.create(model="main", messages=HELLO, stream=True)
        ]
        assert all(chunk.choices and not chunk.usage for chunk in chunks)
        await sdk.audio.transcriptions.create(model="gpt-4o-transcribe", file=("a.wav", wav(1)))


async def openai_over_aiohttp(vendor):
    await openai_async(vendor, http_client=openai.DefaultAioHttpClient())


def openai_sync(vendor):
    with openai.OpenAI(base_url=vendor.base_url, api_key="k") as sdk:
        assert sdk.embeddings.create(model="main", input="hello", encoding_format="float").data
        assert list(sdk.responses.create(model="main", input="hello", stream=True))
        assert list(sdk.chat.completions.create(model="main", messages=HELLO, stream=True))


async def anthropic_async(vendor):
    async with anthropic.AsyncAnthropic(base_url=vendor.url, api_key="k") as sdk:
        for stream in (False, True, True):
            answer = await sdk.messages.create(model="main", messages=HELLO, max_tokens=500, stream=stream)
            assert [event async for event in answer] if stream else answer.content


def anthropic_sync(vendor):
    with anthropic.Anthropic(base_url=vendor.url, api_key="k") as sdk:
        for stream in (False, True, True):
            assert list(sdk.messages.create(model="main", messages=HELLO, max_tokens=500, stream=stream))


async def gemini_async(vendor):
    client = gemini(vendor)
    async with client.aio as sdk:
        assert (await sdk.models.generate_content(model="main", contents="hello")).text
        for _ in range(2):
            assert [
                part async for part in await sdk.models.generate_content_stream(model="main", contents="hi")
            ]


def gemini_sync(vendor):
    with gemini(vendor) as sdk:
        assert sdk.models.generate_content(model="main", contents="hello").text
        for _ in range(2):
            assert list(sdk.models.generate_content_stream(model="main", contents="hello"))


@pytest.fixture(
    params=[
        *(openai_async, openai_over_aiohttp, openai_sync),
        *(anthropic_async, anthropic_sync, gemini_async, gemini_sync),
    ]
)
def three_calls(request):
    use = request.param
    return use if asyncio.iscoroutinefunction(use) else lambda vendor: asyncio.to_thread(use, vendor)


async def test_the_ledger_equals_the_bill(weir, watch, any_vendor, three_calls):
    with calls_for(Caller(1, 7)):
        await three_calls(any_vendor)
    assert len(await booked(weir)) == len(any_vendor.bill) == 3
    assert await spent(weir) == {"1": any_vendor.total.tokens} and not weir.problems.current


async def test_a_refusal_is_the_sdks_own_error_and_is_not_tried_again(weir, watch, any_vendor, three_calls):
    weir.configure({"daily_token_limit": 0})
    with calls_for(Caller(1, 7)), pytest.raises(Exception, match="botweir: ") as caught:
        await three_calls(any_vendor)
    assert isinstance(
        caught.value, openai.APIStatusError | anthropic.APIStatusError | genai.errors.ClientError
    )
    assert weir.health().activity == {"spent": 1} and not any_vendor.bill
