"""The gateway shows admission all that makes a request dear, and nothing that does not."""

import asyncio

import pytest
import pytest_asyncio

from tests.support.llm import Answer
from tests.support.proxy import running
from tests.support.qq import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

LIMIT = 1_000_000


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared():
    async with running() as rig:
        yield rig


@pytest.fixture
def rig(shared):
    shared.vendor.reset()
    shared.group = str(int(shared.group) + 1)
    return shared


def said(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


def picture(length):
    return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * length}}


DEAR = {
    "long answers": ({}, 50, 60_000),
    "several choices": ({"n": 3}, 50, 180_000),
    "pictures": (said(*[picture(2000)] * 4), 160_000, 100),
    "a picture billed as text": (said(picture(600_000)), 300_000, 100),
    "typed base64": (
        said({"type": "text", "text": "data:text/plain;base64," + "Q0" * 100_000}),
        150_000,
        100,
    ),
    "search": ({"enable_search": True}, 150_000, 100),
}


@pytest.mark.parametrize("kind", DEAR)
async def test_a_burst_of_dear_calls_passes_the_limit_by_one_at_most(rig, kind):
    body, prompt, output = DEAR[kind]
    rig.vendor.script = lambda _: Answer(prompt_tokens=prompt, completion_tokens=output, delay=0.2)
    await asyncio.gather(*(rig.post(json={**body, "model": kind}) for _ in range(24)))
    assert LIMIT <= rig.vendor.billed() < LIMIT + prompt + output


@pytest.mark.parametrize("asks", [{"enable_search": True}, {"max_tokens": 128_000}])
async def test_calls_that_might_be_dear_still_go_several_at_a_time(rig, asks):
    gate = asyncio.Event()
    rig.vendor.script = lambda _: Answer(gate=gate)
    burst = asyncio.gather(*(rig.post(json=asks) for _ in range(20)))
    await until(lambda: rig.vendor.in_flight >= 6)
    gate.set()
    assert {status for status, _ in await burst} == {200}


async def test_a_slow_document_keeps_no_small_call_waiting(rig):
    gate = asyncio.Event()
    pdf = {"type": "file", "file": {"file_data": "data:application/pdf;base64," + "A" * 6_700_000}}
    rig.vendor.script = lambda body: Answer(gate=gate if body["model"] == "reader" else None)
    slow = asyncio.create_task(rig.post(json={**said(pdf), "model": "reader"}))
    await until(lambda: rig.vendor.in_flight)
    assert await asyncio.gather(*(rig.status() for _ in range(5))) == [200] * 5
    gate.set()
    assert (await slow)[0] == 200
