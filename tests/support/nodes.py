"""Steps for tests of several nodes on one Redis."""

import asyncio

from botweir.budget.meters import Claim, Level
from botweir.store.base import Retention, Value
from tests.support.qq import until
from tests.support.stores import DAY, FOREVER, call, meter, tokens, used

GROUP = meter()


def add_one(values, now):
    count = int(values[0] or 0) + 1
    return [Value(str(count), now + DAY)] * len(values), count


async def agree(nodes, amount):
    async with asyncio.timeout(60):
        while not all([node.healthy and await used(node) == amount for node in nodes]):
            await asyncio.sleep(0.05)
    for node in nodes:
        assert (await node.levels([GROUP]))[0].held == 0
        assert await tokens(node) == amount


async def share_everything(stores):
    a, b = await stores.open("a"), await stores.open("b")
    await a.settle(call(10), [])
    assert await b.hold("x", [Claim(GROUP, 1, 10)]) == (False, [Level(10)])
    assert [await node.update(["k"], add_one) for node in (a, b, a)] == [1, 2, 3]
    await a.close()
    await b.close()


async def cut_the_log(node):
    """Leave only a snapshot, in Redis and in this node's journal."""
    now = await node.server.time()
    await until(lambda: node.shared_values.now() > now + 1)
    await node.purge(Retention(FOREVER, 0))
