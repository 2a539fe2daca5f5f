"""A metered block hands its place to the HTTP requests inside it."""

import asyncio

import openai
import pytest

from botweir import Caller, Refused, Usage
from tests.support.http_clients import CLIENTS, booked, chat
from tests.support.llm import Answer
from tests.support.weirs import LADDER, spend, spent

LONG = [{"role": role, "content": "word " * 400} for role in ("user", "assistant") * 20 + ("user",)]


async def test_each_try_is_booked_and_the_block_is_not(weir, watch, vendor, post):
    weir.configure({"groups": [{"group_id": "1", "daily_token_limit": 400_000, "context_limit_05": True}]})
    async with weir.meter(Caller(1, 7), "main", messages=LONG, purpose="cron") as call:
        for _ in range(2):
            await post(f"{vendor.base_url}/chat/completions", {"model": "main", "messages": call.messages})
        call.report(Usage(5, 0, 5))
    lines = [(line.tokens, line.purpose, line.user, line.trimmed) for line in await booked(weir)]
    assert lines == [(1000, "cron", "7", call.trimmed)] * 2 and call.trimmed
    assert not weir.store.holds.held and not weir.metering.open_calls


async def test_a_block_books_itself_if_only_other_work_was_seen(weir, watch, vendor):
    async with weir.meter(Caller(1, 7), "main", "hello") as call:
        await CLIENTS["httpx"](f"{vendor.base_url}/embeddings", {"model": "vectors", "input": "hello"})
        call.report(Usage(5, 0, 5))
    assert await spent(weir, "purpose", "1") == {"embedding": 900, "chat": 10}


async def test_a_try_for_another_model_replaces_the_block(weir, watch, vendor):
    weir.configure({"daily_token_limit": 500})
    async with weir.meter(Caller(1, 7), "deployment", "hello"):
        await CLIENTS["httpx"](f"{vendor.base_url}/chat/completions", chat())
    assert await spent(weir, "model", "1") == {"main": 1000}


async def test_the_tries_of_a_moved_call_stay_on_the_fallback_model(weir, watch, vendor):
    weir.configure({"daily_token_limit": 1000, "over_limit_policy": LADDER})
    await spend(weir)
    async with weir.meter(Caller(1, 7), "main", "hello") as call:
        for _ in range(2):
            await CLIENTS["aiohttp"](f"{vendor.base_url}/chat/completions", chat(model=call.model))
    assert await spent(weir, "model", "1") == {"main": 1000, "cheap": 2000}
    assert len(vendor.requests) == 2


async def test_tries_that_time_out_are_billed_and_end_at_the_cap(weir, watch, vendor):
    weir.configure({"daily_token_limit": 8000})
    vendor.script = lambda body: Answer(prompt_tokens=4000, completion_tokens=0, gate=asyncio.Event())
    async with openai.AsyncOpenAI(base_url=vendor.base_url, api_key="k", timeout=0.3, max_retries=9) as sdk:
        with pytest.raises(Refused):
            async with weir.meter(Caller(1, 7), "main", "hello"):
                await sdk.chat.completions.create(**chat("word " * 3400))
    assert len(vendor.calls) == len(await booked(weir)) == 2


async def test_a_task_that_outlives_the_block_is_no_try_of_it(weir, watch, vendor):
    async with weir.meter(Caller(1, 7), "main", "hello") as call:
        call.report(Usage(5, 0, 5))
        later = asyncio.Event()

        async def work():
            await later.wait()
            await CLIENTS["httpx"](f"{vendor.base_url}/chat/completions", chat())

        task = asyncio.create_task(work())
    later.set()
    await task
    assert await spent(weir) == {"1": 10, "@unattributed": 1000}
