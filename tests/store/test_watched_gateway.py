"""A bot whose clients are watched, and whose calls go through a real gateway."""

import pytest

from botweir import Caller, Weir, calls_for, watch_clients
from tests.support.gateway import Gateway
from tests.support.http_clients import CLIENTS, chat
from tests.support.llm import MockLLM
from tests.support.weirs import spent


@pytest.mark.parametrize("is_same_ledger", [True, False])
async def test_each_ledger_counts_a_call_once(redis_server, tmp_path, is_same_ledger):
    settings = {"store": redis_server.fresh_url(), "daily_token_limit": 3000}
    own = settings if is_same_ledger else {**settings, "store": redis_server.fresh_url()}
    async with MockLLM() as llm, Gateway(settings, llm=llm.base_url) as gateway, Weir(own, tmp_path) as weir:
        watch_clients(weir)
        url, headers = f"{gateway.base_url}/chat/completions", dict(gateway.http.headers)
        with calls_for(Caller(1, 7)):
            statuses = [
                (await CLIENTS[name](url, chat(stream=stream), headers))[0]
                for name in ("httpx2", "aiohttp", "requests in a thread")
                for stream in (False, True)
            ]
        # Only the first answer shows that it is a gateway, and may be told whom a call is for.
        expected = {"1": 3000, "@unattributed": 1000} if is_same_ledger else {"1": 3000}
        assert await spent(weir) == expected and llm.billed() == sum(expected.values())
        assert statuses[-2:] == [402, 402] and not weir.metering.open_calls
        assert "botweir" not in str([call.headers for call in llm.calls]).lower()
