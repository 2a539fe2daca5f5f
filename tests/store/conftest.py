import pytest

from botweir.store.redis import server, store
from tests.support.redis import RedisServer, any_redis
from tests.support.stores import Stores


def pytest_itemcollected(item):
    if {"own_server", "server", "release"} & set(item.fixturenames):
        item.add_marker("starts_programs")


@pytest.fixture(scope="session")
def redis_server():
    with any_redis() as running:
        yield running


@pytest.fixture(scope="session")
def valkey_server():
    with RedisServer(program="valkey-server") as running:
        yield running


@pytest.fixture(autouse=True)
def patience():
    """A busy machine must not pass for an outage. Tests of the deadline itself call `patience.undo()`."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (server, store):
            patch.setattr(module, "DEADLINE_S", 30)
        yield patch


@pytest.fixture
async def stores(tmp_path):
    async with Stores(tmp_path) as stores:
        yield stores
