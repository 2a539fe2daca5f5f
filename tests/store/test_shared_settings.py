"""Limits changed on one node's dashboard reach the others."""

from contextlib import AsyncExitStack

import pytest

from botweir import Weir
from tests.support.qq import until
from tests.support.redis import RedisServer
from tests.support.weirs import RecordingHost


@pytest.fixture
def server():
    with RedisServer() as server:
        yield server


@pytest.fixture
async def start(server, tmp_path):
    async with AsyncExitStack() as stack:

        async def start(name, **settings):
            weir = Weir({"store": server.url, **settings}, tmp_path / name, host=RecordingHost())
            return await stack.enter_async_context(weir)

        yield start


def limit_group(group_id, limit):
    return lambda values: values["groups"].append({"group_id": group_id, "daily_token_limit": limit})


def limits(weir):
    return {row.group_id: row.daily_token_limit for row in weir.settings.groups}


async def test_edits_on_two_nodes_at_once_both_stand(start):
    a, b = await start("a"), await start("b")
    await a.change_settings(limit_group("1", 111))
    await b.change_settings(limit_group("2", 222))
    await a.change_settings(lambda values: values["event_limit"].update(rate=3))
    await b.change_settings(lambda values: values["event_limit"].update(capacity=7))
    nodes = a, b, await start("new")
    await until(lambda: all(limits(weir) == {"1": 111, "2": 222} for weir in nodes))
    await until(
        lambda: {(w.settings.event_limit.rate, w.settings.event_limit.capacity) for w in nodes} == {(3, 7)}
    )
    await b.change_settings(lambda values: values.update(groups=[]))
    await until(lambda: not any(map(limits, nodes)))


async def test_edits_made_in_an_outage_meet_afterwards(start, server):
    a, b = await start("a"), await start("b")
    server.kill()
    await a.change_settings(lambda values: values.update(daily_token_limit=333, refresh_time="01:00"))
    await b.change_settings(lambda values: values.update(user_daily_token_limit=444, refresh_time="02:00"))
    await a.close()
    a = await start("a", **a.host.saved)
    server.start()
    await until(lambda: a.settings == b.settings)
    assert (b.settings.daily_token_limit, b.settings.user_daily_token_limit) == (333, 444)


async def test_an_edit_is_taken_once_so_the_file_can_change_it_later(start):
    a, b = await start("a"), await start("b")
    await a.change_settings(lambda values: values.update(daily_token_limit=333))
    await until(lambda: b.settings.daily_token_limit == 333)
    await b.close()
    b = await start("b", daily_token_limit=5)
    await a.change_settings(limit_group("1", 111))
    await until(lambda: limits(b))
    assert b.settings.daily_token_limit == 5
