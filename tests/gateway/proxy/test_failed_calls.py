"""Calls that the bot gives up on, and vendors that stall, fail or run out of money."""

import asyncio
import json

import aiohttp
import pytest

from tests.support.failures import BILLED, FREE, NO_BALANCE
from tests.support.llm import Answer
from tests.support.proxy import APIS, HELLO, running, who
from tests.support.qq import until
from tests.support.vendor import DROP, Raw, event

pytestmark = pytest.mark.asyncio(loop_scope="module")

JSON = {"Content-Type": "application/json"}
ANSWER = json.dumps({"choices": [{}], "usage": {"prompt_tokens": 900, "completion_tokens": 100}}).encode()


def post(rig):
    body = {"model": "main", "messages": HELLO}
    return rig.gateway.http.post(
        f"{rig.gateway.base_url}/chat/completions", json=body, headers=who(rig.group)
    )


async def test_answers_that_nobody_waits_for_are_read_to_their_end_and_booked(rig):
    gate = asyncio.Event()
    rig.vendor.script = lambda body: Answer(completion_tokens=8000, gate=gate)
    asking = [asyncio.create_task(rig.ask(api, user=user)) for api in APIS for user in range(1, 4)]
    await until(lambda: len(rig.vendor.calls) == 9)
    for task in asking:
        task.cancel()
    await asyncio.wait(asking)
    assert await rig.metric("llm_calls_in_flight") == 9
    gate.set()
    await until(rig.is_idle)
    assert await rig.used() == rig.vendor.billed() == 9 * 8900
    assert not any(line["estimated"] for line in await rig.lines())


@pytest.mark.parametrize("stream", [False, True])
async def test_only_what_the_vendor_surely_did_not_bill_is_free(rig, stream):
    for name, answer in (FREE | BILLED).items():
        rig.vendor.script = lambda body, answer=answer: answer
        status, _ = await rig.post(json={"stream": stream}, headers=who(rig.group, name.replace(" ", "-")))
        assert status == (502 if answer.hangs_up else answer.status)
    assert {line["user_id"]: line["estimated"] for line in await rig.lines()} == dict.fromkeys(BILLED, True)


async def test_a_proxys_own_502_may_hide_an_answer_that_was_billed(rig):
    rig.vendor.raw = [Raw([b"<h1>502 Bad Gateway</h1>"], {"Content-Type": "text/html"}, 502)]
    assert (await rig.post())[0] == 502
    assert [line["estimated"] for line in await rig.lines()] == [True]


async def test_blank_lines_before_a_plain_answer_pass_as_they_come(rig):
    more, done = asyncio.Event(), asyncio.Event()
    rig.vendor.raw = [Raw([b"\n", more, b"\r\n", done, ANSWER[:11], b" ", ANSWER[11:]], JSON)]
    async with asyncio.timeout(30), post(rig) as response:
        assert await response.content.readany() == b"\n"
        more.set()
        assert await response.content.readany() == b"\r\n"
        done.set()
        assert json.loads(await response.content.readany()) == json.loads(ANSWER)
        assert await rig.used() == 1000


async def test_an_answer_is_still_booked_if_the_bot_leaves_among_the_blank_lines(rig):
    rig.vendor.raw = [Raw([b"\n", left := asyncio.Event(), b"\n", ANSWER], JSON)]
    async with post(rig) as response:
        await response.content.readany()
        response.close()
    assert not await rig.is_idle()
    left.set()
    await until(rig.is_idle)
    assert await rig.used() == 1000


async def test_a_plain_answer_that_breaks_off_after_blank_lines_is_an_error_and_is_estimated(rig):
    rig.vendor.raw = [Raw([b"\n", begun := asyncio.Event(), ANSWER[:9], DROP], JSON)]
    async with post(rig) as response:
        assert await response.content.readany() == b"\n"
        begun.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    assert [line["estimated"] for line in await rig.lines()] == [True]


async def test_no_balance_reaches_the_bot_as_it_came_and_shows_until_a_call_goes_through(rig):
    for name, answer in NO_BALANCE.items():
        rig.vendor.script = lambda body, answer=answer: answer
        status, body = await rig.post()
        assert (status, json.loads(body)) == (answer.status, answer.error)
        assert "out of money" in (await rig.problems())["vendor/main"], name
        rig.vendor.script = lambda body: Answer()
        await rig.post()
        assert "vendor/main" not in await rig.problems()
    assert await rig.used() == rig.vendor.billed()


async def test_streams_are_booked_when_the_gateway_is_killed_at_their_first_output():
    words = event({"choices": [{"index": 0, "delta": {"content": "word " * 400}}]})
    async with running() as rig:
        rig.vendor.raw = [Raw([words, asyncio.Event()]) for _ in range(6)]
        streams = await asyncio.gather(*(rig.start(stream=True, user=user) for user in range(1, 7)))
        await asyncio.gather(*map(anext, streams))
        await rig.gateway.kill()
        await asyncio.gather(*(stream.close() for stream in streams))
        await rig.gateway.start()
        assert [line["output_tokens"] for line in await rig.lines()] == [500] * 6
