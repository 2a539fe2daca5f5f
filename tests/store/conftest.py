import pytest

from tests.support.redis import RedisServer
from tests.support.stores import Stores


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def valkey_server():
    with RedisServer(program="valkey-server") as server:
        yield server


@pytest.fixture
async def stores(tmp_path):
    async with Stores(tmp_path) as stores:
        yield stores
