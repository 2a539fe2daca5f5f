import json
from contextlib import asynccontextmanager

import pytest

from botweir import Weir
from botweir.importers.startup import Startup
from botweir.testing import ManualClock
from tests.support.weirs import RecordingHost


class Bot:
    """Starts as the AstrBot plugin does, on a clock that begins at noon on 10 March 2027, UTC."""

    def __init__(self, root):
        self.data = root / "data"
        self.data.mkdir()
        self.own = self.data / "plugin_data" / "botweir"
        self.clock, self.host = ManualClock(), RecordingHost()
        self.settings = {"timezone": "UTC"}

    @property
    def now(self):
        return self.clock.ns / 1e9

    @asynccontextmanager
    async def starting(self):
        self.clock.advance(1)
        async with Weir(self.settings | self.host.saved, self.own, host=self.host, clock=self.clock) as weir:
            yield weir, Startup(weir, self.data)

    @asynccontextmanager
    async def running(self):
        async with self.starting() as (weir, startup):
            await startup.run()
            self.clock.advance(1)
            yield weir


@pytest.fixture
def bot(tmp_path):
    return Bot(tmp_path)


@pytest.fixture
def said():
    async def said(weir):
        notes = await weir.activity.recent()
        return "\n".join(json.loads(note.detail)["en"] for note in notes if note.kind == "import")

    return said
