"""Settings as AstrBot keeps them: its form, its config file and its time zone."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.astrbot import ADMIN, PLUGIN

pytestmark = pytest.mark.asyncio(loop_scope="module")

RIG = {"config": {"timezone": "Asia/Shanghai"}}  # the process runs in UTC


async def test_an_empty_timezone_follows_astrbots(rig, group):
    await rig.tell(group, 1, "hi")
    assert (await rig.admin("status"))["timezone"] == "Asia/Shanghai"
    end = (await rig.admin("usage"))["window_end"]
    assert f"{datetime.fromtimestamp(end / 1000, ZoneInfo('Asia/Shanghai')):%H:%M}" == "00:00"


async def test_a_remark_saved_on_the_dashboard_deletes_no_row_of_a_mistyped_form(rig, group):
    rows = [{"group_id": n, "daily_token_limit": limit} for n, limit in enumerate(("1M", "lots", "3M"), 1)]
    await rig.configure(groups=rows)
    answer = await rig.admin("group", {"group_id": str(group), "set": {"remark": "friends"}})
    assert "groups" in str(answer) and not answer.get("saved")
    assert [row["daily_token_limit"] for row in rig.form()["groups"]] == ["1M", "lots", "3M"]
    assert "groups[1].daily_token_limit" in (await rig.problems())["settings"]


async def test_a_config_file_that_is_not_json_switches_no_limit_off(rig, group):
    await rig.configure(daily_token_limit="1K", block_message="stop")
    path = rig.data / "config" / f"{PLUGIN}_config.json"
    path.write_text(typed := '{"daily_token_limit": "2K",}')
    await rig.stop()
    await rig.start()
    assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]
    assert path.with_suffix(".broken").read_text() == typed
    await rig.until(lambda: ".broken" in "".join(rig.qq.heard(None, ADMIN)))
    await rig.configure()
    assert await rig.faults() == {}
