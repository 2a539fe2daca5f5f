"""Unedited bots behind `/key/…/to/…`, and what the operator is told on the way there."""

import pytest

from tests.support.gateway import Gateway
from tests.support.qq import MockQQ, until
from tests.support.real_plugins import NAMES, RealPlugin, answer
from tests.support.vendor import Vendor

KEY = "the-client-key"


@pytest.mark.parametrize("name", NAMES)
async def test_a_real_bot_needs_only_two_addresses(name):
    async with Vendor() as home, Vendor() as other, MockQQ() as qq:
        other.script = answer
        settings = {"providers": [{"id": "other", "base_url": other.base_url}]}
        gateway = Gateway(settings, llm=home.base_url, env={"BOTWEIR_CLIENT_KEY": KEY})
        bot = RealPlugin(name, f"{gateway.url}/key/{KEY}/to/other", api_key="sk-for-the-other")
        gateway.arguments += ["--bot", bot.ws_url]

        async def missing():
            return [step["key"] for step in (await gateway.admin("status"))["set_up"] if not step["done"]]

        async with gateway, bot:
            assert await missing() == ["calls", "relay", "callers"]
            await qq.dial(gateway.ws_url.replace("/ws", f"/key/{KEY}/ws"))
            await bot.ask(qq, 1001, 7, "what is a weir?")
            await until(lambda: qq.replies and other.calls)

            async def is_booked():
                return (await gateway.admin("usage"))["total"]["used_tokens"] == other.billed()

            await until(is_booked)
            assert not await missing()
            assert {call.headers["Authorization"] for call in other.calls} == {"Bearer sk-for-the-other"}
            assert not home.requests
            assert KEY not in f"{other.requests} {gateway.log()}"
