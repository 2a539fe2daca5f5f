import pytest

from botweir import Weir
from botweir.testing import ManualClock
from tests.store.conftest import patience, redis_server
from tests.support.weirs import RecordingHost

__all__ = ["patience", "redis_server"]


@pytest.fixture
def clock():
    return ManualClock("2027-03-10T12:10:00+08:00")  # a Wednesday


@pytest.fixture
async def start(tmp_path, clock):
    """Opens one more node, with these settings."""
    running = []

    async def start(host=None, **settings):
        settings = {"timezone": "Asia/Shanghai", "language": "en"} | settings
        folder = tmp_path / str(len(running))
        running.append(Weir(settings, folder, host=host or RecordingHost(), clock=clock))
        await running[-1].open()
        return running[-1]

    yield start
    for weir in running:
        await weir.close()
