import pytest

from botweir import Usage, Weir
from botweir.llm.size import Size
from tests.support.qq import until
from tests.support.redis import any_redis


@pytest.fixture
def redis_server():
    with any_redis() as server:
        yield server


async def test_nodes_pool_what_models_bill_and_let_it_fade(redis_server, tmp_path):
    settings = {"store": redis_server.fresh_url()}
    async with Weir(settings, tmp_path / "a") as a, Weir(settings, tmp_path / "b") as b:
        nodes = a.admission.margins, b.admission.margins

        async def agree():
            for margins in nodes:
                await margins.sync()
            return nodes[0].of("main") == nodes[1].of("main")

        nodes[0].learn("main", Size(), Usage(10, 0, 100_000))
        nodes[1].learn("main", Size(), Usage(40_000, 0, 10))
        await until(agree)
        assert nodes[0].of("main").output >= 100_000
        assert nodes[0].of("main").hidden >= 40_000
        for _ in range(30):
            for margins in nodes:
                margins.learn("main", Size(), Usage(10, 0, 10))
            await until(agree)
        assert nodes[0].of("main").output < 2000
