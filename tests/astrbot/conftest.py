"""Each module shares its AstrBots. A test takes a fresh group and saves the settings that it needs."""

import itertools

import pytest
import pytest_asyncio

from tests.support.astrbot import BOTWEIR, PROBE, VERSIONS, Rig
from tests.support.llm import Answer

_groups = itertools.count(100_001)


@pytest.fixture
def group():
    return next(_groups)


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def shared_rig(request):
    options = getattr(request.module, "RIG", {})
    async with Rig({BOTWEIR: None, PROBE: None}, version=request.param, **options) as rig:
        yield rig


@pytest_asyncio.fixture(loop_scope="module")
async def rig(shared_rig):
    shared_rig.llm.script = lambda body: Answer()
    shared_rig.llm.calls.clear()
    shared_rig.qq.on_reply = None
    await shared_rig.revive()
    first = len(shared_rig.log())
    yield shared_rig
    print(shared_rig.log()[first:][-8000:])
