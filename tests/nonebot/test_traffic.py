"""The flood limit, send pacing, the loop breaker and the settings file in real NoneBot2."""

import time

import pytest

from tests.support.nonebot import SUPERUSER
from tests.support.qq import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

TIGHT = {"event_limit": {"rate": 0.001, "capacity": 3}}


async def test_a_flood_is_dropped_but_not_admins_heartbeats_or_other_groups(bot):
    await bot.configure(TIGHT)
    for user in range(20, 40):
        await bot.qq.say(1, user, "spam", at=False)
    poke = {"post_type": "notice", "notice_type": "notify", "sub_type": "poke", "target_id": 1}
    await bot.qq.post(**poke, group_id=1, user_id=1)
    await bot.drain()
    assert bot.qq.heard(1) == ["fell through"] * 3
    assert await bot.tell(1, SUPERUSER, "/math.add") == ["sum"]
    await bot.qq.post(**poke, group_id=2, user_id=1)
    status = {"online": True, "good": True}
    for _ in range(10):
        await bot.qq.post(post_type="meta_event", meta_event_type="heartbeat", status=status, interval=1)
    await bot.drain()
    assert bot.qq.heard(2) == ["noticed"]
    assert bot.log().count("a heartbeat") == 10


async def test_an_event_of_an_unknown_kind_passes(bot):
    await bot.qq.post(post_type="notice", notice_type="something_new", group_id=3, user_id=1)
    await bot.drain()
    assert bot.qq.heard(3) == ["noticed"]


async def test_a_bad_edit_keeps_the_limits(bot):
    await bot.configure(TIGHT)
    bot.write("event_limit:\n  capacity: lots\n")
    await until(lambda: "event_limit.capacity" in bot.log())
    assert [await bot.tell(4, 1, "spam", at=False) for _ in range(4)] == [["fell through"]] * 3 + [[]]


async def test_sends_wait_in_order(bot):
    await bot.configure({"send_limit": {"rate": 10, "capacity": 2}})
    began = time.monotonic()
    assert await bot.tell(5, 1, "/count 12") == [str(number) for number in range(12)]
    assert bot.qq.replies[-1].at - began >= 0.99


async def test_a_dropped_send_fails_in_the_plugin(bot):
    await bot.configure({"send_limit": {"rate": 0.001, "capacity": 2}})
    assert await bot.tell(6, 1, "/count 3") == ["0", "1"]
    assert bot.log().count("send failed with 1429") == 1


async def test_an_exchange_with_another_bot_ends(bot):
    await bot.configure({"loop_breaker": {"fast_turns": 5}})
    # Far more than anyone could type in the time, however slow this machine is.
    answers = [await bot.tell(7, 1, "/math.add " + "word " * 400) for _ in range(8)]
    assert (answers[:4], answers[-1]) == ([["sum"]] * 4, [])
    assert await bot.tell(7, 2, "/math.add") == ["sum"]
