"""Installing 0.1.0 from a Git URL, and pressing Update while it is at work."""

import asyncio

import pytest

from tests.support.astrbot import BOTWEIR, OLDEST, PLUGIN, PROBE, VERSIONS, Rig
from tests.support.llm import Answer
from tests.support.releases import first_release
from tests.support.repository import ON_GITHUB, Repository

# The oldest AstrBot takes only GitHub's addresses.
WAYS = [(version, "github" if version == OLDEST else "clone") for version in VERSIONS]


@pytest.mark.parametrize(("version", "way"), WAYS)
async def test_an_update_keeps_settings_spend_and_the_call_in_flight(version, way, tmp_path):
    repository = Repository(tmp_path / "repository")
    settings = {"daily_token_limit": "4K", "block_message": "stop"}
    async with repository.served() as origin, Rig({PROBE: None}, version=version) as rig:
        url, mirror = (ON_GITHUB, origin) if way == "github" else (f"{origin}/owner/botweir.git", "")
        repository.publish(first_release(tmp_path / "first"), url)
        installed = await rig.api("/api/plugin/install", {"url": url, "proxy": mirror})
        assert installed["status"] == "ok", (installed, rig.log()[-3000:])
        saved = await rig.api("/api/config/plugin/update", rig.form() | settings, plugin_name=PLUGIN)
        assert saved["status"] == "ok", saved
        assert await rig.tell(1001, 7, "before") == ["ok"]

        gate = asyncio.Event()
        rig.llm.script = lambda body: Answer(gate=gate)
        await rig.qq.say(1001, 8, "meanwhile")
        await rig.until(lambda: rig.llm.in_flight)
        repository.publish(BOTWEIR, url)
        loads = rig.log().count("Loading plugin " + PLUGIN)
        updating = asyncio.create_task(rig.api("/api/plugin/update", {"name": PLUGIN, "proxy": mirror}))
        await rig.until(lambda: rig.log().count("Loading plugin " + PLUGIN) > loads)
        gate.set()
        assert (await updating)["status"] == "ok", (updating.result(), rig.log()[-3000:])
        await rig.drain()

        assert [await rig.tell(1001, user, "after") for user in (9, 10, 11)] == [["ok"], ["ok"], ["stop"]]
        calls = await rig.ledger(1001)
        assert [call["user_id"] for call in calls] == ["7", "8", "9", "10"]
        assert rig.llm.billed() == sum(call["used_tokens"] for call in calls) == 4000
        assert "inferred" in calls[0], "the new code answers"
        assert await rig.faults() == {}
        assert "Traceback" not in rig.log()
