"""Real AstrBot, without botweir's plugin, behind both the relay and the LLM proxy."""

from types import SimpleNamespace

import pytest
import pytest_asyncio

from tests.support.astrbot import ADMIN, Rig
from tests.support.failures import NO_BALANCE
from tests.support.gateway import Gateway
from tests.support.llm import Answer, MockLLM
from tests.support.programs import free_port
from tests.support.qq import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

GROUP, QUIET_GROUP, OTHER_GROUP = 1001, 1002, 1003
SETTINGS = {
    "language": "en",
    "admins": [ADMIN],
    "daily_token_limit": 2000,
    "over_limit_policy": {
        "action": "fallback_provider",
        "fallback_provider_id": "cheap",
        "fallback_token_limit": 1000,
    },
    "providers": [{"id": "cheap", "model": "cheap"}],
    "block_message": "stopped at {used}",
    "commands": [{"name": "sid", "capacity": 1, "refill_period": 600, "scope": "user"}],
    "wake_words": ["/"],
    "groups": [{"group_id": QUIET_GROUP, "only_at_bot_llm": True}],
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world():
    port = free_port()
    async with (
        MockLLM() as llm,
        Gateway(SETTINGS, llm=llm.base_url, bot=f"ws://127.0.0.1:{port}/ws") as gateway,
    ):
        # AstrBot names no caller, so its provider gets the group's own base URL.
        api_base = f"{gateway.base_url}/groups/{GROUP}"
        async with Rig({}, llm=llm, api_base=api_base, onebot_port=port, dial=gateway.ws_url) as rig:
            yield SimpleNamespace(gateway=gateway, rig=rig)


async def test_commands_and_wake_words(world):
    rig = world.rig
    await rig.qq.say(QUIET_GROUP, 7, "/tell me a story", at=False)
    [reply] = await rig.ask(QUIET_GROUP, 7, "/sid", at=False)
    assert "UID" in reply
    [notice] = await rig.ask(QUIET_GROUP, 7, "sid")
    assert notice.startswith("sid is cooling down")
    await rig.settle()
    assert (rig.qq.heard(QUIET_GROUP), rig.llm.calls) == ([reply, notice], [])


async def test_a_vendor_with_no_balance_makes_one_notice_and_one_alert(world):
    rig = world.rig
    rig.llm.script = lambda body: NO_BALANCE["deepseek"]
    for user in range(20, 30):
        await rig.qq.say(OTHER_GROUP, user, "hello")
    await until(lambda: rig.log().count("All chat models failed") >= 10)
    await until(lambda: rig.qq.heard(OTHER_GROUP) and rig.qq.heard(None, ADMIN))
    await rig.settle()
    rig.llm.script = lambda body: Answer()
    [notice], [alert] = rig.qq.heard(OTHER_GROUP), rig.qq.heard(None, ADMIN)
    assert "not available" in notice and "out of money" in alert


async def test_the_ladder_the_stop_message_and_the_alerts(world):
    rig = world.rig
    for user in (11, 12, 13):
        assert await rig.ask(GROUP, user, "hello") == ["ok"]
    failed = rig.log().count("All chat models failed")
    for user in (14, 15):
        await rig.qq.say(GROUP, user, "hello")
    await until(lambda: rig.log().count("All chat models failed") >= failed + 2)
    await until(lambda: "stopped at 3000" in rig.qq.heard(GROUP))
    await rig.qq.say(GROUP, 14, "/sid", at=False)
    await until(lambda: any("UID" in reply for reply in rig.qq.heard(GROUP)))
    await rig.settle()
    # AstrBot's own report of each 402 stays out of the chat.
    assert [reply for reply in rig.qq.heard(GROUP) if "UID" not in reply] == ["ok"] * 3 + ["stopped at 3000"]
    assert (rig.llm.billed("main"), rig.llm.billed("cheap")) == (2000, 1000)
    [group] = [g for g in (await world.gateway.admin("usage"))["groups"] if g["group_id"] == str(GROUP)]
    assert (group["used_tokens"], group["state"], group["name"]) == (3000, "stopped", f"group{GROUP}")
    await until(lambda: "3,000" in "".join(rig.qq.heard(None, ADMIN)))


async def test_the_link_comes_back_after_the_gateway_restarts(world):
    assert await world.gateway.stop() == 0
    await world.gateway.start()
    await world.rig.qq.dial(world.gateway.ws_url)
    [reply] = await world.rig.ask(QUIET_GROUP, 8, "/sid", at=False)
    assert "UID" in reply
    await world.rig.qq.say(QUIET_GROUP, 7, "/sid", at=False)
    [why] = await world.rig.ask(QUIET_GROUP, ADMIN, "/quota why 7", at=False)
    assert "sid was cooling down" in why
    assert "Traceback" not in world.gateway.log()
