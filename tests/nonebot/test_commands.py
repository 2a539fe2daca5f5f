"""Command limits and /quota in real NoneBot2."""

import pytest

from tests.support.nonebot import SUPERUSER

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROWS = [
    {"name": name, "capacity": 1, "refill_period": 600, "scope": "user"}
    for name in ("best", "math", "both", "sign", "运势")
]
SETTINGS = {"language": "en", "commands": ROWS, "cooldown_message": "wait: {command}"}


async def test_with_no_settings_file_commands_run(bot):
    assert await bot.tell(1, 1, "/math.add", at=False) == ["sum"]
    assert not bot.config.exists()


async def test_aliases_share_a_bucket_and_a_refusal_does_not_fall_through(bot):
    await bot.configure(SETTINGS)
    assert await bot.tell(2, 2, "/bp", at=False) == ["scores", "fell through"]
    assert await bot.tell(2, 2, "/最佳", at=False) == ["wait: best"]
    assert await bot.tell(2, 2, "/best") == []
    assert await bot.tell(2, 3, "/best", at=False) == ["scores", "fell through"]
    assert bot.llm.calls == []


@pytest.mark.parametrize(
    ("first", "second", "replies", "row"),
    [
        ("/math.add 1", "/math.add", ["sum"], "math"),
        ("/both", "/both", ["first", "second"], "both"),
        ("sign", "sign", ["signed"], "sign"),
        ("fortune", "运势", ["lucky"], "运势"),
    ],
)
async def test_every_kind_of_matcher_is_charged_once_a_message(bot, first, second, replies, row):
    await bot.configure(SETTINGS)
    assert sorted(await bot.tell(3, 4, first)) == replies
    assert await bot.tell(3, 4, second) == [f"wait: {row}"]


@pytest.mark.parametrize(
    ("row", "typed", "reply"),
    [
        ("math.add", "/math.add", "sum"),
        ("!math add", "/math.add", "sum"),
        ("/ping", "/ping", "pong"),
        ("#paint", "#paint a fox", "painted"),
        ("paint", "#paint a fox", "painted"),
        ("weather", "Oslo weather", "sunny"),
        ("kitten", "one kitten please", "meow"),
    ],
)
async def test_a_row_may_name_a_command_as_it_is_typed(bot, row, typed, reply):
    await bot.configure(SETTINGS | {"commands": [ROWS[0] | {"name": row}], "cooldown_message": "wait"})
    assert [await bot.tell(11, 14, typed, at=False) for _ in range(2)] == [[reply], ["wait"]]


async def test_a_row_for_no_command_is_reported_until_it_is_mended(bot):
    for rows, is_reported in (([*ROWS, ROWS[0] | {"name": "bset"}], True), (ROWS, False)):
        await bot.configure(SETTINGS | {"commands": rows})
        await bot.tell(12, 15, "hello", at=False)
        shown = str((await bot.admin("status"))["problems"])
        assert ("limit nothing" in shown, "command: bset'" in shown) == (is_reported, is_reported)


async def test_a_command_that_another_plugin_vetoes_costs_nothing(bot):
    await bot.configure(SETTINGS)
    assert [await bot.tell(667, 13, "/math.add") for _ in range(2)] == [[], []]
    assert await bot.tell(10, 13, "/math.add") == ["sum"]


async def test_the_decorator(bot):
    await bot.configure(SETTINGS)
    assert await bot.tell(4, 5, "/roll d6", at=False) == ["rolled d6", "again?", "fell through"]
    assert await bot.tell(4, 5, "/dice", at=False) == ["wait: dice"]
    assert await bot.tell(4, 5, "/roll") == []
    # Its handler has the same name and the same limit.
    assert await bot.tell(4, 5, "/flip") == ["heads"]


async def test_the_dependency(bot):
    await bot.configure(SETTINGS)
    assert await bot.tell(5, 6, "/draw", at=False) == ["drawn", "fell through"]
    assert await bot.tell(5, 6, "/card") == ["wait: card"]
    assert await bot.tell(5, 7, "/card", at=False) == ["drawn", "fell through"]


async def test_a_dialogue_is_one_use(bot):
    await bot.configure(SETTINGS)
    heard = [await bot.tell(6, 8, text, at=False) for text in ("/guess", "1", "3", "/guess", "3")]
    assert heard == [["which?"], ["wrong"], ["right"], ["which?"], ["wait: guess"]]


async def test_a_notice_stays_text(bot):
    await bot.configure(SETTINGS | {"cooldown_message": "[CQ:at,qq=all]"})
    await bot.tell(7, 10, "/flip")
    assert await bot.tell(7, 10, "/flip") == ["[CQ:at,qq=all]"]
    assert [part["type"] for part in bot.qq.replies[-1].params["message"]] == ["text"]


async def test_quota(bot):
    await bot.configure(SETTINGS | {"user_daily_token_limit": 1000})
    await bot.tell(8, 11, "hello")
    [status] = await bot.tell(8, 11, "/额度", at=False)
    assert "This group" in status
    assert await bot.tell(8, 11, "/quota set 5k") == ["Only the bot's admins can do that."]
    assert await bot.tell(8, 11, "hello") == []

    mention = {"type": "at", "data": {"qq": "11"}}
    await bot.tell(8, SUPERUSER, "/quota grant 1000 ", extra=[mention])
    assert await bot.tell(8, 11, "hello") == ["ok"]
    await bot.tell(8, SUPERUSER, "/quota set 5k")
    assert "5000" in bot.config.read_text("utf-8")


async def test_quota_respects_other_plugins_and_its_switch(bot):
    await bot.configure(SETTINGS)
    assert await bot.tell(9, 666, "/quota") == []
    assert await bot.tell(9, 12, "/quotation", at=False) == ["fell through"]
    await bot.configure(SETTINGS | {"quota_command": False})
    assert await bot.tell(9, 12, "/quota", at=False) == ["fell through"]
