"""The switch in real AstrBot: one bot, followed from the old plugin's last day onwards."""

import time

import pytest

from tests.importers.files import OLD, add_runs, history, members, old_plugin, snapshot
from tests.support.astrbot import BOTWEIR, NEWEST, OLDEST, PLUGIN, PROBE, Rig
from tests.support.qq import until

HOUR = 3600
OLD_ROWS = 30_000
STAND_IN = "from astrbot.api.star import Star\n\n\nclass Main(Star):\n    pass\n"


def last_day_of_the_old_plugin(data):
    now = time.time()
    reset = (now - 6 * HOUR) // HOUR * HOUR + 1800  # half past an hour
    config = {
        "limited_groups": ["1", "2", "3", "12"],
        "daily_token_limit": 5000,
        "user_daily_token_limit": 3000,
        "refresh_time": time.strftime("%H:%M", time.gmtime(reset)),
        "block_message": "{used} of {limit}",
    }
    hours = {reset - 1800: 6000, reset - 1800 - 400 * 24 * HOUR: 11}
    old_plugin(
        data,
        config,
        group_limits={"1": 2000, "3": 0, "9": {"daily_token_limit": 1}},
        group_remarks={"1": "水群"},
        history_usage=history({2: hours}, reset + 600),
        user_usage_48h=members(2, 7, [(reset - 60, 2000), (reset + 60, 4000)], reset + 600),
    )
    add_runs(data, ((reset - 3 * HOUR - 60 * n, 5, 10) for n in range(OLD_ROWS, 0, -1)))
    today = [(reset + 60, 2, 4000), (now - 60, "8_1", 2000), (now - 60, 123, 9000), (now - 60, 3, 9000)]
    add_runs(data, [(reset - 60, 2, 2000), *today])


def stand_in(folder):
    folder.mkdir()
    (folder / "metadata.yaml").write_text(f"name: {OLD}\ndesc: A stand-in\nversion: v1\nauthor: botweir\n")
    (folder / "main.py").write_text(STAND_IN)
    return folder


async def total(rig, group):
    return (await rig.admin("history", group_id=group, range="all"))["total_tokens"]


async def until_total(rig, group, tokens):
    async def is_there():
        return await total(rig, group) >= tokens

    await until(is_there, timeout=120)
    assert await total(rig, group) == tokens


async def call(rig, group):
    """One served message, once AstrBot has recorded it too."""
    count = "SELECT count(*) AS n FROM provider_stats WHERE token_output"
    before = rig.sql(count)
    assert await rig.tell(group, 7, "hello") == ["ok"]
    await until(lambda: rig.sql(count) != before)


@pytest.mark.parametrize("version", [NEWEST, OLDEST])
async def test_the_switch_loses_nothing_and_counts_nothing_twice(tmp_path, version):
    data = tmp_path / "bot" / "data"
    last_day_of_the_old_plugin(data)
    files = snapshot(data / "plugin_data") | snapshot(data / "config")
    plugins = {BOTWEIR: None, PROBE: None, stand_in(tmp_path / "old"): None}
    async with Rig(plugins, version=version, root=tmp_path / "bot") as rig:
        assert await rig.tell(1, 7, "hello") == ["2000 of 2000"]
        await call(rig, 2)  # the old plugin had charged this member 4,000 today
        assert await rig.tell(2, 6, "hello") == ["5000 of 5000"]
        for unlimited_or_unspent in (3, 9, 12):
            await call(rig, unlimited_or_unspent)
        form = rig.form()
        assert (form["daily_token_limit"], form["groups"][0]["remark"]) == ("5000", "水群")
        assert "Imported the settings" in rig.log()

        await until(lambda: "is still enabled" in rig.log())
        await rig.api("/api/plugin/off", {"name": OLD})

        async def has_no_problem():
            return not await rig.faults()

        await until(has_no_problem)
        await until_total(rig, 2, 7011)
        assert await total(rig, 5) == 10 * OLD_ROWS
        reasons = [
            note["reason"] for note in (await rig.admin("activity"))["notes"] if note["kind"] == "import"
        ]
        assert any("daily_token_limit = 5000" in reason for reason in reasons)

        await rig.admin("settings", {"set": {"daily_token_limit": "1M"}})
        await rig.api("/api/plugin/off", {"name": PLUGIN})
        await call(rig, 9)
        await rig.api("/api/plugin/on", {"name": PLUGIN})
        await call(rig, 9)
        assert await total(rig, 9) == 3000
        await call(rig, 2)  # the old limit did not come back

        if version == NEWEST:
            await rig.kill()
            add_runs(data, [(time.time(), 9, 500)])  # as if AstrBot had run without botweir since
            await rig.start()
            assert [await total(rig, group) for group in (9, 2, 5)] == [3500, 8011, 10 * OLD_ROWS]
    assert files.items() <= snapshot(data).items()
