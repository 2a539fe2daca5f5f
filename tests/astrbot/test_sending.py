"""Every way to send is paced once, and alerts reach the admin, in real AstrBot."""

from pathlib import Path

import pytest
import pytest_asyncio

from tests.support.astrbot import ADMIN, BOTWEIR, HOST, PROBE, VERSIONS, Rig
from tests.support.qq import MockQQ

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def shared_rig(request):
    plugins = {BOTWEIR: None, PROBE: None, Path(__file__).with_name("sender_plugin"): None}
    async with Rig(plugins, version=request.param) as rig:
        yield rig


async def test_each_way_to_send_takes_one_turn(rig, group):
    # Of five at once to one chat, three fit. A way that paid twice would get fewer through.
    await rig.configure(send_limit={"rate": 4, "capacity": 3, "max_wait_seconds": 0})
    assert await rig.tell(group, 1, "/ways 700", at=False) == ["12 on paper"]
    notes = [note for note in (await rig.admin("activity"))["notes"] if note["kind"] == "send"]
    chats = [*map(str, range(700, 706)), *(f"paper:{n}" for n in range(706, 710))]
    assert {note["group_id"]: note["times"] for note in notes} == dict.fromkeys(chats, 2)
    assert [len(rig.qq.heard(chat)) for chat in (700, 701, 705)] == [3, 3, 3]


async def test_a_reply_overtakes_a_broadcast_of_which_nothing_is_lost(rig, group):
    def reached():
        return [reply.group for reply in rig.qq.replies if reply.group in range(1000, 1500)]

    await rig.configure(send_limit={"rate": 2, "capacity": 1})
    await rig.qq.say(group, 1, "/broadcast 1000", at=False)
    await rig.until(reached)
    assert await rig.ask(group, 2, "/bp", at=False) == ["bp done"]
    assert len(reached()) < 100
    await rig.configure(send_limit={"rate": 1000})
    await rig.drain()
    assert sorted(reached()) == list(range(1000, 1500))


async def test_an_alert_arrives_once_when_an_adapter_has_two_accounts(rig, group):
    await rig.configure(daily_token_limit=1000, language="en")
    async with MockQQ(20000) as second:
        await second.dial(f"ws://{HOST}:{rig.onebot_port}/ws")
        await rig.tell(group, 1, "hi")
        [alert] = await rig.until(lambda: rig.qq.heard(None, ADMIN) + second.heard(None, ADMIN))
    assert str(group) in alert and not await rig.faults()
