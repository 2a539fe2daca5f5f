"""What a failed call costs inside `weir.meter`, with real clients."""

import asyncio
import shutil
from contextlib import suppress

import aiohttp
import httpx
import openai
import pytest

from botweir import Caller, Usage, Weir
from botweir.llm.usage import parse_usage
from tests.support.failures import BAD_KEY, BILLED, FREE, NO_BALANCE
from tests.support.llm import Answer, MockLLM
from tests.support.programs import free_port
from tests.support.qq import until
from tests.support.weirs import spend, spent

BODY = {"model": "main", "messages": [{"role": "user", "content": "p" * 400}]}


async def by_openai(url, seconds):
    async with openai.AsyncOpenAI(base_url=url, api_key="mock", max_retries=0, timeout=seconds) as client:
        return await client.chat.completions.create(**BODY)


async def by_httpx(url, seconds):
    async with httpx.AsyncClient(timeout=seconds, verify=False) as client:
        return (await client.post(f"{url}/chat/completions", json=BODY)).raise_for_status().json()


async def by_aiohttp(url, seconds):
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds), raise_for_status=True) as client:
        return await (await client.post(f"{url}/chat/completions", json=BODY)).json()


clients = pytest.mark.parametrize("client", [by_openai, by_httpx, by_aiohttp])


@pytest.fixture
async def llm():
    async with MockLLM() as llm:
        yield llm


async def booked(weir, client, url, seconds=30):
    """Make one call, and give its line in the ledger if it has one."""
    caller = Caller(1, user := str(len(await spent(weir, "user", "1"))))
    with suppress(openai.APIError, httpx.HTTPError, aiohttp.ClientError, TimeoutError):
        async with weir.meter(caller, "main", BODY["messages"]) as call:
            call.report(await client(url, seconds))
    return next(iter(await weir.store.reports.calls("1", user, 0)), None)


@clients
async def test_only_what_the_vendor_surely_did_not_bill_is_free(start, llm, client):
    weir = await start()
    for name, answer in (FREE | BILLED).items():
        llm.script = lambda body, answer=answer: answer
        line = await booked(weir, client, llm.base_url)
        assert bool(line and line.estimated and line.input >= 100) == (name in BILLED), name
    assert not await booked(weir, client, f"http://127.0.0.1:{free_port()}/v1")
    assert not weir.problems.current


@clients
async def test_a_timeout_is_booked_as_a_usual_answer_of_that_model(start, llm, client):
    weir = await start()
    llm.script = lambda body: Answer(completion_tokens=5000)
    assert not (await booked(weir, client, llm.base_url)).estimated
    llm.script = lambda body: Answer(gate=gate)
    gate = asyncio.Event()
    line = await booked(weir, client, llm.base_url, 0.5)
    gate.set()
    assert (line.estimated, line.output) == (True, 5000)


async def test_an_earlier_error_does_not_make_a_later_timeout_free(start, llm):
    weir = await start()
    llm.script = lambda body: BILLED["cut"]
    try:
        await by_openai(f"http://127.0.0.1:{free_port()}/v1", 30)
    except openai.APIConnectionError:
        assert await booked(weir, by_openai, llm.base_url)


async def test_no_balance_is_a_problem_until_a_call_goes_through_and_one_alert(start, llm):
    weir = await start(language="en")
    for name, answer in [*NO_BALANCE.items(), ("key", BAD_KEY)]:
        llm.script = lambda body, answer=answer: answer
        assert not await booked(weir, by_openai, llm.base_url)
        [problem] = weir.problems.current.values()
        assert ("API key" if name == "key" else "out of money") in problem.en, name
        await until(lambda: weir.host.told)
        await spend(weir, Caller(2, 7))
        assert not weir.problems.current
    assert len(weir.host.told) == 1


async def test_a_call_that_has_no_output_yet_is_booked_after_a_crash(start, tmp_path, clock):
    weir = await start()
    async with weir.meter(Caller(1, 7), "main", "p" * 400):
        await asyncio.sleep(0.1)
        await weir.store.flush()
        locked = shutil.ignore_patterns("*.lock", "*-shm")
        left_behind = shutil.copytree(tmp_path, tmp_path / "crashed", ignore=locked)
    async with Weir({}, left_behind, clock=clock) as restarted:
        assert await spent(restarted) == {"1": 100}


@pytest.mark.parametrize(("purpose", "is_cut"), [("chat", True), ("compression", False)])
async def test_messages_are_kept_within_the_context_cap(start, purpose, is_cut):
    weir = await start(groups=[{"group_id": 1, "context_limit_05": True}])
    history = [{"role": role, "content": "x" * 2000} for _ in range(20) for role in ("user", "assistant")]
    async with weir.meter(Caller(1, 7), "main", messages=history, purpose=purpose) as call:
        assert (len(call.messages) < len(history) == 40) == is_cut


def test_geminis_usage_is_read_in_both_spellings():
    sdk = {"prompt_token_count": 1000, "cached_content_token_count": 900, "total_token_count": 1600}
    wire = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "totalTokenCount": 1600}
    assert parse_usage(sdk) == parse_usage(wire | {"candidatesTokenCount": 100}) == Usage(100, 900, 600)


async def test_a_timeout_inside_a_task_group_is_not_free(start):
    weir = await start()

    async def time_out():
        raise httpx.ReadTimeout("slow")

    with pytest.raises(ExceptionGroup):
        async with weir.meter(Caller(1, 7), "main", "hello"), asyncio.TaskGroup() as tasks:
            tasks.create_task(time_out())
    assert (await spent(weir))["1"] > 0
