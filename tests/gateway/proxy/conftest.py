import pytest_asyncio

from tests.support.proxy import running


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared():
    async with running() as rig:
        yield rig


@pytest_asyncio.fixture(loop_scope="module")
async def rig(shared):
    shared.vendor.reset()
    shared.group = str(int(shared.group) + 1)
    logged = len(shared.gateway.log())
    yield shared
    assert "Traceback" not in shared.gateway.log()[logged:]
