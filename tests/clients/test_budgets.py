import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from aiohttp import web

from botweir import Caller, calls_for, watch_clients
from botweir.hosts.clients import Payer
from tests.support.http_clients import BLOCKING, CLIENTS, JSON, booked, chat, until
from tests.support.llm import Answer
from tests.support.vendor import Vendor
from tests.support.weirs import LADDER, spend, spent

LONG = [{"role": role, "content": "word " * 400} for role in ("user", "assistant") * 20 + ("user",)]


def url(vendor):
    return f"{vendor.base_url}/chat/completions"


async def test_a_burst_stops_at_the_cap_and_other_groups_go_on(weir, watch, vendor, post):
    weir.configure({"daily_token_limit": 3000})
    with calls_for(Caller(1, 7)):
        answers = await asyncio.gather(*(post(url(vendor), chat()) for _ in range(5)))
    assert sorted(status for status, _ in answers) == [200, 200, 200, 402, 402]
    assert json.loads(max(answers)[1])["error"]["message"].startswith("botweir: ")
    with calls_for(Caller(2, 7)):
        assert (await post(url(vendor), chat()))[0] == 200
    assert await spent(weir) == {"1": 3000, "2": 1000} and vendor.billed() == 4000


async def test_the_context_cap_shortens_what_is_sent(weir, watch, vendor, post):
    weir.configure({"groups": [{"group_id": "1", "daily_token_limit": 400_000, "context_limit_05": True}]})
    with calls_for(Caller(1, 7)):
        await post(url(vendor), {"model": "main", "messages": LONG})
    assert 0 < len(vendor.calls[0].messages) < 10
    assert (await booked(weir))[0].trimmed > 10_000


@pytest.mark.parametrize(
    ("main", "listed", "served"),
    [
        ("main", ["main", "cheap"], ["main", "cheap", "cheap"]),
        ("main", ["main", "cheaper"], ["main"]),
        ("main", None, ["main"]),
        ("cheap-pro", None, ["cheap-pro", "cheap", "cheap"]),
    ],
)
async def test_it_falls_back_only_where_the_vendor_has_the_model(weir, watch, post, main, listed, served):
    async def models(request):
        return web.json_response({"data": [{"id": name} for name in listed]})

    weir.configure({"daily_token_limit": 1000, "over_limit_policy": LADDER})
    vendor = Vendor()
    if listed:
        vendor.app.router.add_get("/v1/models", models)
    async with vendor:
        with calls_for(Caller(1, 7)):
            statuses = [(await post(url(vendor), chat(model=main)))[0] for _ in range(3)]
    assert [call.model for call in vendor.calls] == [call.model for call in await booked(weir)] == served
    assert statuses == [200] * len(served) + [402] * (3 - len(served))
    assert [method for method, *_ in vendor.requests].count("GET") == 1
    assert not weir.metering.open_calls and not weir.store.holds.held


async def test_a_host_says_whom_a_call_is_for_and_hears_of_refusals(weir, vendor, post):
    group, heard = ContextVar("group"), []

    class Member(Payer):
        async def admit(self):
            return group.get() != "asleep"

        async def refused(self, refused):
            heard.append((group.get(), refused.reason, threading.current_thread()))

    watch_clients(
        weir, lambda _: None if group.get() == "muted" else Member(Caller(group.get(), 7), "plugin")
    )
    weir.configure({"daily_token_limit": 1000})
    statuses = []
    for name in ("1", "1", "muted", "asleep", "2"):
        group.set(name)
        statuses.append((await post(url(vendor), chat()))[0])
    vendor.script = lambda body: Answer(status=401)
    group.set("3")
    statuses.append((await post(url(vendor), chat()))[0])
    assert statuses == [200, 402, 402, 402, 200, 401]
    assert heard == [
        ("1", "spent", threading.current_thread()),
        ("3", "unavailable", threading.current_thread()),
    ]
    assert await spent(weir, "purpose") == {"plugin": 2000}


async def test_a_pool_thread_works_for_each_submitter_in_turn(weir, watch, vendor):
    def ask():
        BLOCKING["requests"](url(vendor), json.dumps(chat()).encode(), JSON, lambda body: False)

    with ThreadPoolExecutor(1) as pool:
        for group in (1, 2):
            with calls_for(Caller(group, 7)):
                await asyncio.wrap_future(pool.submit(ask))
        await asyncio.wrap_future(pool.submit(ask))
    with calls_for(Caller(3, 7)):
        thread = threading.Thread(target=ask)
        thread.start()
    await until(lambda: not thread.is_alive())
    assert await spent(weir) == {"1": 1000, "2": 1000, "3": 1000, "@unattributed": 1000}


@pytest.fixture
def far_vendor():
    """On a loop of its own, so that it answers while the weir's stands still."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    vendor = asyncio.run_coroutine_threadsafe(Vendor().__aenter__(), loop).result()
    yield vendor
    asyncio.run_coroutine_threadsafe(vendor.__aexit__(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.mark.parametrize("library", BLOCKING)
@pytest.mark.parametrize("waits_for_a_thread", [False, True])
async def test_a_call_that_blocks_the_loop_is_stopped_too(
    weir, watch, far_vendor, library, waits_for_a_thread
):
    def ask(stream):
        data = json.dumps(chat(stream=stream)).encode()
        return BLOCKING[library](url(far_vendor), data, JSON, lambda body: False)[0]

    await spend(weir)
    weir.configure({"daily_token_limit": 3000})
    with calls_for(Caller(1, 7)), ThreadPoolExecutor(1) as pool:
        statuses = [pool.submit(ask, s).result() if waits_for_a_thread else ask(s) for s in (False, True) * 2]
    assert statuses == [200, 200, 402, 402]
    assert await spend(weir) == "spent"
    await until(lambda: weir.health().activity == {"spent": 3})
    assert await spent(weir) == {"1": 3000} and far_vendor.billed() == 2000
    assert not weir.problems.current and not weir.store.holds.held


async def test_a_blocking_call_inside_meter_is_booked_once(weir, watch, far_vendor):
    async with weir.meter(Caller(1, 7), "main", "hello") as call:
        _, body = BLOCKING["httpx2"](url(far_vendor), json.dumps(chat()).encode(), JSON, lambda body: False)
        call.report(json.loads(body))
    await until(lambda: not weir.metering.open_calls)
    assert await spent(weir) == {"1": 1000} and not weir.store.holds.held


async def test_a_call_given_up_while_it_waits_is_never_sent(weir, watch, vendor):
    weir.configure({"daily_token_limit": 3000})
    gate = asyncio.Event()
    vendor.script = lambda body: Answer(gate=gate)
    with calls_for(Caller(1, 7)):
        first, second = (asyncio.create_task(CLIENTS["httpx2"](url(vendor), chat())) for _ in range(2))
    await until(lambda: weir.admission.queues and vendor.calls)
    second.cancel()
    await until(lambda: not weir.admission.queues)
    gate.set()
    await first
    assert await spent(weir) == {"1": 1000} and len(vendor.calls) == 1
