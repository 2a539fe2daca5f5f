import pytest

from botweir import Weir
from botweir.testing import ManualClock
from tests.support.weirs import RecordingHost


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def start(tmp_path, clock):
    """Opens a weir with these settings. Calling it again is a restart on the same data."""
    running = []

    async def start(**settings):
        if running:
            await running.pop().close()
        weir = Weir({"timezone": "UTC", **settings}, tmp_path, host=RecordingHost(), clock=clock)
        await weir.open()
        running.append(weir)
        return weir

    yield start
    if running:
        await running.pop().close()
