"""Command rows on the matchers of the real Alconna plugin."""

from tests.support.nonebot import NoneBot

PLUGIN = """
from nonebot import require
from nonebot.matcher import Matcher
require("nonebot_plugin_alconna")
from nonebot_plugin_alconna import Alconna, Subcommand, on_alconna

for matcher in (
    on_alconna(Alconna("bp"), aliases={"best"}, use_cmd_start=True),
    on_alconna(Alconna(["#"], "paint")),
    on_alconna(Alconna("shop", Subcommand("list"))).dispatch("list"),
):
    @matcher.handle()
    async def _(matcher: Matcher):
        await matcher.send("done")
"""


async def test_by_alias_by_prefix_and_through_a_dispatch():
    typed = {"best": "/bp", "#paint": "#paint", "shop": "shop list"}
    rows = [{"name": name, "capacity": 1, "refill_period": 600} for name in typed]
    async with NoneBot({"commands": rows, "cooldown_message": "wait"}, plugins={"alc": PLUGIN}) as bot:
        for text in typed.values():
            assert [await bot.tell(1, 1, text, at=False) for _ in range(2)] == [["done"], ["wait"]], text
