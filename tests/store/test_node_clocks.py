from botweir import Caller, Weir
from botweir.testing import ManualClock
from tests.support.weirs import spend


async def test_a_starting_node_keeps_its_own_day_beside_a_node_that_runs_ahead(redis_server, tmp_path):
    settings = {"store": redis_server.fresh_url(), "timezone": "UTC", "daily_token_limit": 1000}
    fast = ManualClock()
    async with Weir(settings, tmp_path / "ahead", clock=fast) as ahead:
        await spend(ahead)
        fast.advance(86_400)
        await spend(ahead, Caller(2, 7))
        async with Weir(settings, tmp_path / "right", clock=ManualClock()) as right:
            assert await spend(right) == "spent"
