"""Release 0.1.0 really runs, spends and grants. Then this one starts in its place."""

import shutil
import time
from datetime import UTC, datetime

import pytest

from botweir.hosts.astrbot.schema import to_form
from tests.support.astrbot import BOTWEIR, NOT_INSTALLED, PLUGIN, Rig
from tests.support.proxy import running
from tests.support.releases import first_release

BUDGETS = [
    {"name": "daily", "scope": "group", "limit": 1000},
    {"name": "weekly", "scope": "group", "period": "week", "limit": 1000},
    {"name": "monthly", "scope": "group", "period": "month", "unit": "calls", "limit": 1},
    {"name": "monthly too", "scope": "group", "period": "month", "unit": "calls", "limit": 1},
]
GRANTS = [{"group_id": "100000", "amount": 2000}, {"group_id": "100000", "amount": 2, "unit": "calls"}]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if datetime.now(UTC).strftime("%H%M") > "2356":
        time.sleep(190)  # or the day would turn over in mid-test
    return first_release(tmp_path_factory.mktemp("release"))


async def test_the_gateway_goes_on_with_its_spend_and_grants(release):
    settings = {"timezone": "UTC", "budgets": BUDGETS}
    async with running(settings, env={"PYTHONPATH": str(release / "src")}) as rig:
        assert [await rig.status() for _ in range(2)] == [200, 402]
        for grant in GRANTS:
            await rig.gateway.post_admin("grant", grant)
        assert await rig.status() == 200
        await rig.gateway.stop()
        assert not (rig.gateway.data / "ledger.floors").exists(), "that was the first release"
        del rig.gateway.env["PYTHONPATH"]
        await rig.gateway.start()
        assert [await rig.status() for _ in range(2)] == [200, 402]
        assert await rig.used() == rig.vendor.billed() == 3000


async def test_astrbot_goes_on_with_them_although_its_zone_now_counts(release):
    plugins = {release: to_form({"budgets": BUDGETS, "language": "en"})}
    async with Rig(plugins, config={"timezone": "Asia/Shanghai"}) as rig:
        assert await rig.ask(100000, 7, "one") == ["ok"]
        for grant in GRANTS:
            await rig.admin("grant", grant)
        assert await rig.ask(100000, 7, "two") == ["ok"]
        await rig.stop()
        shutil.rmtree(installed := rig.data / "plugins" / PLUGIN)
        shutil.copytree(BOTWEIR, installed, ignore=NOT_INSTALLED)
        await rig.start()
        assert await rig.ask(100000, 7, "three") == ["ok"]
        assert await rig.ask(100000, 7, "four") != ["ok"]
        assert sum(call["used_tokens"] for call in await rig.ledger("100000")) == rig.llm.billed() == 3000
        assert not await rig.faults()
