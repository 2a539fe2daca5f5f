"""The old plugin's settings mean the same after the switch."""

import asyncio
import json

import pytest

from botweir import Caller
from tests.importers.files import CONFIG, OLD, add_runs, old_plugin, snapshot
from tests.support.qq import until
from tests.support.weirs import spend, spent

LISTED = {"limited_groups": ["1", "2", "3"], "daily_token_limit": 5000}


def limits(weir, *groups):
    budgets = (weir.rules.group_budget(str(group), weir.clock.now()) for group in groups)
    return [budget and budget.limit for budget in budgets]


async def test_every_key_is_taken_and_the_files_stay_as_they_were(bot, said):
    config = LISTED | {
        "enabled": True,
        "user_daily_token_limit": 700,
        "over_limit_policy": {
            "action": "fallback_provider",
            "fallback_provider_id": "cheap",
            "fallback_token_limit": 900,
            "block_wake_words_after_limit": True,
        },
        "refresh_time": "04:30",
        "qq_platform_names": ["aiocqhttp"],
        "match_unique_session": False,
        "block_message": "{used} of {limit}",
        "send_block_message": False,
    }
    options = {"daily_token_limit": 9000, "only_at_bot_llm": True, "context_limit_05": True}
    old_plugin(bot.data, config, group_limits={"1": options}, group_remarks={"1": "水群", "8": "quiet"})
    before = snapshot(bot.data)
    async with bot.running() as weir:
        taken = weir.settings.model_dump(mode="json", exclude_none=True)
        assert {key: taken[key] for key in config} == config
        assert taken["groups"] == [
            {"group_id": "1", "remark": "水群", **options},
            {"group_id": "8", "remark": "quiet"},
        ]
        assert "daily_token_limit = 5000" in await said(weir)
        assert "private chats" in await said(weir)
    assert before.items() <= snapshot(bot.data).items()


@pytest.mark.parametrize("entry", [lambda n: n, lambda n: {"daily_token_limit": n}], ids=["bare", "options"])
async def test_both_formats_of_group_limits(bot, entry):
    own = {"1": 300, "2": 0, "3": -5, "4": None, "5.0": "70", "9": 100}
    config = {"limited_groups": [1, "2, 3；4 5", 6.0], "daily_token_limit": 5000}
    old_plugin(bot.data, config, group_limits={group: entry(limit) for group, limit in own.items()})
    async with bot.running() as weir:
        assert limits(weir, 1, 2, 3, 4, 5, 6, 7, 9) == [300, None, None, None, 70, 5000, None, None]


async def test_an_unlisted_group_keeps_only_its_remark(bot, said):
    options = {"daily_token_limit": 100, "only_at_bot_llm": True}
    config = LISTED | {"user_daily_token_limit": 0}
    old_plugin(bot.data, config, group_limits={"9": options}, group_remarks={"9": "left"})
    async with bot.running() as weir:
        assert [await spend(weir, Caller(9, 7)) for _ in range(2)] == ["main", "main"]
        assert await spend(weir, Caller(1, 7)) == "spent"
        assert (weir.rules.group("9").remark, weir.rules.group("9").only_at_bot_llm) == ("left", None)
        assert "no effect and are left out: 9" in await said(weir)


@pytest.mark.parametrize(
    ("config", "own"),
    [
        ({"limited_groups": [], "daily_token_limit": 500, "user_daily_token_limit": 500}, 100),
        ({"daily_token_limit": 500}, 100),
        (LISTED | {"enabled": False}, 100),
        (LISTED | {"daily_token_limit": 0}, 0),
        (None, 0),
    ],
)
async def test_an_old_plugin_that_limited_nothing_leaves_our_defaults(bot, said, config, own):
    old_plugin(bot.data, config, group_limits={"1": own}, group_remarks={"1": "kept"})
    async with bot.running() as weir:
        assert (limits(weir, 1, 9), weir.rules.group("1").remark) == ([1_000_000] * 2, "kept")
        assert list(bot.host.saved) == ["groups"]
        assert "limited nothing" in await said(weir)


async def test_an_import_does_not_lift_the_limit_of_groups_chosen_in_botweir(bot):
    bot.settings["limited_groups"] = ["4"]
    old_plugin(bot.data, LISTED | {"daily_token_limit": 0, "user_daily_token_limit": 500})
    async with bot.running() as weir:
        assert limits(weir, 4, 5) == [1_000_000, None]


@pytest.mark.parametrize("limit", [0, -3, None])
async def test_no_global_limit_leaves_own_and_member_limits(bot, limit):
    config = LISTED | {"daily_token_limit": limit, "user_daily_token_limit": 1000}
    old_plugin(bot.data, config, group_limits={"2": 400})
    async with bot.running() as weir:
        assert limits(weir, 1, 2) == [None, 400]
        assert [await spend(weir, Caller(1, 7)) for _ in range(2)] == ["main", "spent"]


async def test_negative_numbers_and_empty_lists(bot):
    policy = {"action": "fallback_provider", "fallback_provider_id": "cheap", "fallback_token_limit": -1}
    odd = {"over_limit_policy": policy, "user_daily_token_limit": -7, "qq_platform_names": []}
    old_plugin(bot.data, LISTED | odd)
    async with bot.running() as weir:
        caller = Caller(1, 7, platform="telegram")
        assert [await spend(weir, caller, 5000) for _ in range(2)] == ["main", "spent"]


@pytest.mark.parametrize(
    ("message", "taken"),
    [("{usde} gone", ""), ("{used", ""), ("{used.x}", ""), ("{used:>5} {{!}}", "{used} {!}")],
)
async def test_a_broken_stop_message_costs_only_itself(bot, said, message, taken):
    old_plugin(bot.data, LISTED | {"block_message": message})
    async with bot.running() as weir:
        assert (weir.settings.block_message, limits(weir, 1)) == (taken, [5000])
        assert ("stop message" in await said(weir)) == (not taken)


async def test_what_the_operator_set_stays(bot, said):
    bot.settings |= {
        "daily_token_limit": 777,
        "over_limit_policy": {"fallback_token_limit": 5},
        "groups": [{"group_id": "1", "daily_token_limit": 0}],
    }
    policy = {"action": "fallback_provider", "fallback_token_limit": 900}
    old_plugin(
        bot.data, LISTED | {"over_limit_policy": policy}, group_limits={"1": 300}, group_remarks={"1": "old"}
    )
    async with bot.running() as weir:
        assert limits(weir, 1, 2, 4) == [0, 777, None]
        assert weir.rules.group("1").remark == "old"
        policy = weir.settings.over_limit_policy
        assert (policy.action, policy.fallback_token_limit) == ("fallback_provider", 5)
        kept = "daily_token_limit, over_limit_policy.fallback_token_limit, groups[1].daily_token_limit"
        assert kept in await said(weir)


async def test_settings_are_imported_once(bot):
    old_plugin(bot.data, LISTED)
    async with bot.running() as weir:
        await weir.change_settings(lambda values: values.update(daily_token_limit=1_000_000))
    async with bot.running() as weir:
        assert limits(weir, 1) == [1_000_000]


async def test_an_old_plugin_installed_later_lifts_no_limit(bot):
    async with bot.running():
        old_plugin(bot.data, {"limited_groups": []})
    async with bot.running() as weir:
        assert limits(weir, 1) == [1_000_000]


async def test_the_later_name_of_the_plugin_wins(bot):
    old_plugin(bot.data, LISTED, group_remarks={"1": "kept"})
    newer = bot.data / "config" / CONFIG.replace(OLD, "astrbot_plugin_token_controller")
    newer.write_text(json.dumps(LISTED | {"daily_token_limit": 42}))
    async with bot.running() as weir:
        assert (limits(weir, 1), weir.rules.group("1").remark) == ([42], "kept")


async def test_a_damaged_file_is_named_and_taken_once_it_is_mended(bot):
    old_plugin(bot.data, LISTED, group_limits=b'{"1": 30')
    add_runs(bot.data, [("2027-03-10 11:00", 1, 100)])
    async with bot.starting() as (weir, startup):
        task = asyncio.create_task(startup.run())
        await startup.ready.wait()
        assert "group_limits.json" in weir.problems.current["import/settings"].en
        assert (bot.host.saved, await spent(weir)) == ({}, {"1": 100})
        old_plugin(bot.data, group_limits={"1": 300})
        await task
        assert (limits(weir, 1, 2), weir.problems.current) == ([300, 5000], {})


async def test_a_mistake_in_botweirs_own_form_puts_the_import_off(bot):
    old_plugin(bot.data, LISTED)
    async with bot.starting() as (weir, startup):
        weir.problems.current["settings"] = None
        task = asyncio.create_task(startup.run())
        await until(lambda: "import/settings" in weir.problems.current)
        assert bot.host.saved == {}
        weir.problems.clear("settings")
        await task
        assert limits(weir, 1) == [5000]
