"""Who pays for calls that a plugin makes with its own client, and what a refusal leaves behind."""

from pathlib import Path

import pytest
import pytest_asyncio

from tests.support.llm import Answer
from tests.support.nonebot import NoneBot
from tests.support.qq import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

HELPER = """
from nonebot.plugin import PluginMetadata

__plugin_meta__ = PluginMetadata("helper", "", "", type="library")


async def ask(client, body):
    return await client.chat.completions.create(**body)
"""
SETTINGS = {
    "language": "en",
    "block_message": "stopped",
    "user_daily_token_limit": 5000,
    "groups": [
        *({"group_id": group, "daily_token_limit": 0} for group in (42, 51, 61)),
        {"group_id": 22, "only_at_bot_llm": True},
    ],
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running():
    plugins = {"spender": Path(__file__).with_name("spender_plugin.py"), "helper": HELPER}
    async with NoneBot(SETTINGS, plugins=plugins) as bot:
        yield bot


async def payers(bot, account):
    lines = (await bot.admin("calls", group_id=str(account), ascending="true"))["calls"]
    assert {line["plugin"] for line in lines} <= {"spender"}
    return [line["user_id"] for line in lines]


async def test_tasks_threads_and_helpers_work_for_the_asker(bot):
    await bot.tell(11, 7, "/ways")
    assert await payers(bot, 11) == ["7"] * 5


async def test_overheard_talk_is_the_chats_and_needs_its_leave(bot):
    for _ in range(6):
        assert await bot.tell(21, 7, "some talk", at=False) == ["ok"]
    assert await bot.tell(21, 7, "a question") == ["ok"]
    assert await payers(bot, 21) == [""] * 6 + ["7"]
    calls = len(bot.llm.calls)
    assert await bot.tell(22, 7, "some talk", at=False) == []
    assert len(bot.llm.calls) == calls
    assert await bot.tell(22, 7, "a question") == ["ok"]


async def test_a_worker_for_all_groups_is_not_charged_to_whoever_woke_it(bot):
    orders = [(31, 1, ""), (32, 2, ""), (31, 3, "a poem"), (32, 4, "a song"), (31, 5, "")]
    for group, user, text in orders:
        before = len(bot.qq.heard(group))
        await bot.qq.say(group, user, f"/queue {text}")
        await until(lambda group=group, before=before: len(bot.qq.heard(group)) > before)
    assert (await payers(bot, 31), await payers(bot, 32)) == (["1", "3", "5"], ["2", "4"])


async def test_a_scheduled_job_is_charged_to_each_group_that_it_serves(bot):
    await bot.tell(40, 7, "/digests")
    await until(lambda: bot.qq.heard(43))
    assert [await payers(bot, group) for group in (40, 41, 42, 43)] == [[], ["", ""], [], ["", ""]]
    assert [bot.qq.heard(group) for group in (41, 42, 43)] == [["ok"], ["stopped"], ["ok"]]


async def test_work_for_no_chat_is_still_the_plugins(bot):
    await bot.tell(45, 7, "/chore")
    assert await until(lambda: payers(bot, "@unattributed")) == [""]


async def test_one_call_for_several_groups_is_charged_to_none(bot):
    await bot.tell(80, 7, "/overview")
    await until(lambda: bot.qq.heard(81))
    assert [await payers(bot, group) for group in (80, 81, 82)] == [[], [], []]


async def test_a_worker_that_shows_no_chat_is_charged_to_none(bot):
    for group in (83, 84):
        await bot.qq.say(group, 7, "/paint")
        await until(lambda group=group: bot.qq.heard(group))
    await bot.drain()
    assert [await payers(bot, group) for group in (83, 84)] == [[], []]


async def test_a_task_that_a_command_leaves_behind_is_the_askers(bot):
    await bot.tell(85, 7, "/later")
    assert await until(lambda: payers(bot, 85)) == ["7"]


async def test_a_summary_is_not_refused_by_the_last_speakers_cap(bot):
    bot.llm.script = lambda body: Answer(prompt_tokens=5000)
    assert await bot.tell(86, 7, "remember") == ["ok"]
    assert await payers(bot, 86) == ["7", ""]


async def test_a_stopped_group_does_not_trip_a_breaker_for_the_others(bot):
    assert [await bot.tell(51, user, "/report") for user in range(1, 6)] == [["stopped"], [], [], [], []]
    assert await bot.tell(52, 1, "/report") == ["ok"]


async def test_a_result_that_needs_no_model_still_arrives(bot):
    assert await bot.tell(61, 1, "/weather") == ["stopped", "sunny"]
    assert await bot.tell(61, 2, "/weather") == ["sunny"]
    assert await bot.tell(61, 2, "a question") == []


async def test_a_plugin_has_a_budget_and_the_watch_can_be_switched_off(bot):
    await bot.configure(SETTINGS | {"budgets": [{"scope": "plugin", "limit": 0, "plugins": ["spender"]}]})
    [notice] = await bot.tell(71, 1, "a question")
    assert notice == "This plugin's LLM allowance (spender) is set to zero."
    assert await bot.tell(71, 1, "/patched") == ["3"]
    await bot.configure(SETTINGS | {"watch_clients": False})
    assert await bot.tell(71, 1, "/patched") == ["0"]
    assert await bot.tell(71, 1, "a question") == ["ok"]
    assert await payers(bot, 71) == []
