from pathlib import Path

import pytest_asyncio

from tests.support.llm import Answer
from tests.support.nonebot import NoneBot


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running():
    plugins = {"sample": Path(__file__).with_name("sample_plugin.py")}
    dotenv = 'BOTWEIR_HTTP_EXEMPT=["assets"]\nCOMMAND_START=["/", "!"]'
    async with NoneBot(plugins=plugins, dotenv=dotenv) as bot:
        yield bot


@pytest_asyncio.fixture(loop_scope="module")
async def bot(running):
    """One bot for a module. A test that leaves a traceback in its log fails."""
    running.llm.script = lambda body: Answer()
    start = len(running.log())
    yield running
    assert "Traceback" not in running.log()[start:]
