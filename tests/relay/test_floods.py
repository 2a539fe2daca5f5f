"""Floods, repeats and loops through the relay."""

import asyncio

import pytest

from tests.relay.station import ADMIN, like_qq, passed
from tests.support.floods import OTHER_BOT, Chats, FloodCases, message
from tests.support.qq import BOT_ID, until


class RelayedChats(Chats):
    def __init__(self, station, links):
        self._station, self._links = station, links

    async def _configure(self, settings):
        self._station.configure(**settings)

    async def post(self, *frames):
        for self_id, (qq, bot) in self._links.items():
            before, end = len(bot.frames), message(frames[0]["group_id"], ADMIN, "the end", bot=self_id)
            await qq.post(*(frame for frame in frames if frame["self_id"] == self_id), end)
            await until(lambda: end in bot.got)  # noqa: B023
            for frame in bot.got[before:]:
                is_asked = frame.get("raw_message", "").startswith(("/bp", "talk"))
                if is_asked or frame.get("post_type") == "notice":
                    params = {"group_id": frame["group_id"], "message": "done" if is_asked else "noticed"}
                    await bot.post({"action": "send_group_msg", "params": params})
            await asyncio.sleep(0.05)
            await bot.post(last := {"action": "get_status", "echo": end["message_id"]})
            await until(lambda: last in qq.got)  # noqa: B023

    def heard(self, group, bot=BOT_ID):
        return self._links[bot][0].said

    async def lines(self, group):
        lines = await self._station.weir.activity.recent(account=str(group))
        return [{"kind": line.kind, "user_id": line.user} for line in lines]


@pytest.fixture
async def host(station):
    return RelayedChats(station, {self_id: await station.connect(self_id) for self_id in (BOT_ID, OTHER_BOT)})


class TestRelay(FloodCases):
    async def test_two_bots_that_dial_one_account_both_get_its_messages(self, station):
        station.configure(gateway={"bot": "", "qq": [f"{station.far_url}/qq"]})
        station.far_answers, frame = like_qq, message(1, 7, "hello")
        for bot, qq in [await station.dial() for _ in range(2)]:
            assert await passed(qq, bot, frame, frame) == [frame]
