"""Floods, repeats and loops in real NoneBot2."""

import pytest
import pytest_asyncio

from tests.support.floods import OTHER_BOT, DeclaredLimitCases, FloodCases, RunningChats, message
from tests.support.nonebot import TOKEN, NoneBot
from tests.support.qq import MockQQ

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLUGIN = """
from nonebot import on_command, on_message, on_notice
from nonebot.adapters import Bot, Event
from nonebot.matcher import Matcher
from nonebot.message import handle_event
from nonebot.rule import to_me

from nonebot_plugin_botweir import rate_limit


async def done(matcher: Matcher):
    await matcher.send("done")


async def noticed(matcher: Matcher):
    await matcher.send("noticed")


async def again(bot: Bot, event: Event):
    if not event.to_me:
        await handle_event(bot, event.model_copy(update={"to_me": True}))


on_command("dice", handlers=[rate_limit(1, 1, 3600, "channel")(done)])
on_command("bp", handlers=[done])
on_command("again", handlers=[again], block=False)
on_message(to_me(), handlers=[done], priority=9)
on_notice(handlers=[noticed])
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def host():
    async with NoneBot(plugins={"moderator": PLUGIN}) as bot, MockQQ(OTHER_BOT) as other:
        await other.dial(bot.ws_url, TOKEN)
        yield RunningChats(bot, other, bot.configure)
        assert "Traceback" not in bot.log()


class TestNoneBot(FloodCases, DeclaredLimitCases):
    async def test_a_message_that_a_plugin_hands_on_is_no_repeat(self, host):
        assert await host.tell(message(await host.begin(), 7, "/again")) == ["done"]
