"""Floods, repeats and loops in real AstrBot."""

import pytest
import pytest_asyncio

from tests.support.astrbot import BOTWEIR, HOST, PLUGIN, PROBE, VERSIONS, Rig
from tests.support.floods import OTHER_BOT, DeclaredLimitCases, FloodCases, RunningChats, message
from tests.support.llm import Answer
from tests.support.qq import MockQQ

pytestmark = pytest.mark.asyncio(loop_scope="module")

MODERATOR = f"""
from astrbot.api.event import filter
from astrbot.api.star import Star
from data.plugins.{PLUGIN}.src.botweir import rate_limit


class Moderator(Star):
    @filter.command("dice")
    @rate_limit(1, 1, 3600, "channel")
    async def dice(self, event):
        yield event.plain_result("done")

    @filter.event_message_type(filter.EventMessageType.ALL)
    async def watch(self, event):
        if event.message_obj.raw_message.get("post_type") == "notice":
            yield event.plain_result("noticed")
"""


class AstrBotChats(RunningChats):
    def heard(self, group, *bot):
        return [text.removeprefix("bp ") for text in super().heard(group, *bot)]


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def host(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moderator")
    (folder / "metadata.yaml").write_text("name: moderator\ndesc: moderator\nversion: 1.0.0\nauthor: rig\n")
    (folder / "main.py").write_text(MODERATOR)
    plugins = {BOTWEIR: None, PROBE: None, folder: None}
    async with Rig(plugins, version=request.param) as rig, MockQQ(OTHER_BOT) as other:
        await other.dial(f"ws://{HOST}:{rig.onebot_port}/ws")
        rig.llm.script = lambda body: Answer("done")
        yield AstrBotChats(rig, other, lambda settings: rig.configure(**settings))


class TestAstrBot(FloodCases, DeclaredLimitCases):
    async def test_a_question_that_astrbot_queues_again_after_a_bare_mention_is_no_repeat(self, host):
        group = await host.begin()
        bare = message(group, 7, "", at=True)
        await host._accounts[bare["self_id"]].post(**bare | {"message": bare["message"][:1]})
        await host._bot.until(lambda: host.heard(group))
        await host.post(message(group, 7, "talk"))
        await host._bot.until(lambda: len(host.heard(group)) == 2)
        host._bot.qq.posted += 1  # the queued copy
