"""The flood limit, send pacing and the loop breaker."""

import asyncio
import json
import time

import pytest

from botweir import Caller
from botweir.hosts.gateway.relay import backlog, link
from botweir.hosts.gateway.relay.frames import read_action
from tests.relay.station import ADMIN, GROUP, HEARTBEAT, at, event, passed, send, text
from tests.support.qq import BOT_ID, until


async def test_a_flood_is_dropped_while_everything_else_passes(station):
    station.configure(event_limit={"rate": 0.001, "capacity": 5})
    qq, bot = await station.connect()
    flood = [event("+1", user=100 + n) for n in range(100)]
    poke = {
        "post_type": "notice",
        "notice_type": "notify",
        "sub_type": "poke",
        "self_id": BOT_ID,
        "group_id": GROUP,
        "user_id": 1,
    }
    spared = [HEARTBEAT, {"retcode": 0, "echo": 1}, event("/stop", user=ADMIN), event("hi", 2002)]
    assert await passed(qq, bot, *flood, poke, *spared) == flood[:5] + spared
    assert station.weir.activity.counts["event"] == 96


async def test_a_waiting_event_holds_up_only_its_own_chat(station):
    station.configure(event_limit={"rate": 1, "capacity": 1, "timeout_ms": 2500})
    qq, bot = await station.connect()
    flood = [event(str(n)) for n in range(10)]
    others = [HEARTBEAT, {"retcode": 0, "echo": 1}, event("elsewhere", 2002)]
    await qq.post(*flood, *others)
    await until(lambda: len(bot.frames) == 6)
    assert bot.got == [flood[0], *others, *flood[1:3]]


async def test_sends_wait_in_order_and_other_calls_do_not(station):
    station.configure(send_limit={"rate": 5, "capacity": 2})
    qq, bot = await station.connect()
    other_qq, other_bot = await station.connect(20000)
    started = time.monotonic()
    await bot.post(*(send(str(n), n) for n in range(8)), {"action": "get_msg", "echo": "quick"})
    await other_bot.post(send("own bucket"))
    await until(lambda: len(qq.said) == 8)
    assert time.monotonic() - started > 1.1
    assert (qq.said, other_qq.said) == ([str(n) for n in range(8)], ["own bucket"])
    assert [call["action"] for call in qq.got].index("get_msg") < 6


async def test_a_send_that_would_wait_too_long_is_answered_with_its_echo(station):
    station.configure(send_limit={"rate": 0.001, "capacity": 1})
    qq, bot = await station.connect()
    echoes = ["first", {"seq": 2}, 2**70, "四", None, [1.5]]
    await bot.post(*(send("hi", echo) for echo in echoes))
    await until(lambda: len(bot.frames) == len(echoes))
    failed = [answer for answer in bot.got if answer["status"] == "failed"]
    assert [(answer["echo"], answer["retcode"]) for answer in failed] == [(echo, 1429) for echo in echoes[1:]]
    assert qq.said == ["hi"]


async def test_the_defaults_drop_no_reply_even_if_the_bot_leaves_at_once(station):
    qq, bot = await station.connect()
    await bot.post(*(send(str(n)) for n in range(40)))
    await bot.socket.close()
    await until(lambda: qq.closed)
    assert qq.said == [str(n) for n in range(40)]


async def test_paced_replies_still_leave_when_the_gateway_stops(station):
    station.configure(send_limit={"rate": 1, "capacity": 1})
    qq, bot = await station.connect()
    await bot.post(*(send(str(n)) for n in range(5)), {"action": "get_status"})
    await until(lambda: any(call["action"] == "get_status" for call in qq.got))
    await station.relay.close()
    await until(lambda: qq.closed)
    assert qq.said == [str(n) for n in range(5)]


@pytest.mark.parametrize(
    ("action", "params", "recipient"),
    [
        ("send_msg", {"group_id": 1, "user_id": 2}, ("1", "")),
        ("send_msg_async", {"message_type": "private", "group_id": 1, "user_id": "2"}, ("", "2")),
        ("send_private_msg", {"group_id": 1, "user_id": 2}, ("", "2")),
        ("send_group_forward_msg_rate_limited", {"group_id": "1", "messages": []}, ("1", "")),
        ("send_group_msg", None, ("", "")),
        (".handle_quick_operation", {"context": {"group_id": 1}, "operation": {"reply": "hi"}}, ("1", "")),
        (".handle_quick_operation", {"context": {"group_id": 1}, "operation": {"approve": True}}, None),
        (".handle_quick_operation", {"context": 1, "operation": "reply"}, None),
        ("upload_group_file", {"group_id": 1, "file": "a.txt"}, ("1", "")),
        ("_send_group_notice", {"group_id": 1, "content": "hi"}, ("1", "")),
        ("group_poke", {"group_id": 1, "user_id": 2}, ("1", "")),
        ("send_poke", {"group_id": 0, "user_id": 2}, ("", "2")),
        ("send_like", {"user_id": 2}, None),
        (["send_msg"], {}, None),
    ],
)
def test_what_counts_as_a_send(action, params, recipient):
    to = read_action(json.dumps({"action": action, "params": params}).encode()).recipient()
    assert (to and to.chat) == (recipient and Caller(*recipient).chat)


async def test_an_exchange_with_another_bot_ends_and_people_are_still_served(station):
    station.configure(event_limit={"enabled": False}, send_limit={"enabled": False})
    qq, bot = await station.connect()
    for turns in range(100):
        if not await passed(qq, bot, event([at(), text("and you? " * 20)], user=555)):
            break
        await bot.post(send("fine"))
        await until(lambda turns=turns: len(qq.said) > turns)
        await passed(qq, bot)
    assert 20 <= turns < 30
    assert await passed(qq, bot, event([at(), text("hello")]))


def broadcast(groups):
    return [
        {"action": "send_group_msg", "params": {"group_id": n, "message": str(n)}, "echo": n}
        for n in range(1, groups + 1)
    ]


async def test_a_late_message_is_answered_once_and_in_time_and_still_sent(station, monkeypatch):
    monkeypatch.setattr(backlog, "_ANSWER_SECONDS", 0.05)
    station.configure(send_limit={"rate": 0.001, "capacity": 1})
    qq, bot = await station.connect()
    await bot.post(*broadcast(500))
    await until(lambda: len(bot.frames) == 500)
    assert qq.said == ["1"]
    station.configure(send_limit={"rate": 2000})
    await until(lambda: len(qq.said) == 500)
    await passed(qq, bot)
    assert qq.said == [str(n) for n in range(1, 501)]
    answers = sorted((frame["echo"], frame["status"]) for frame in bot.got if "echo" in frame)
    assert answers == [(n, "ok") for n in range(1, 501)]


@pytest.mark.parametrize("leaver", ["qq", "bot"])
async def test_waiting_messages_outlast_a_reconnection(station, monkeypatch, leaver):
    monkeypatch.setattr(link, "_FLUSH_SECONDS", 0.3)
    station.configure(send_limit={"rate": 0.001, "capacity": 1})
    qq, bot = await station.connect()
    await bot.post(*broadcast(5), {"action": "get_status"})
    await until(lambda: len(bot.frames) >= 2)
    await {"qq": qq, "bot": bot}[leaver].socket.close()
    await until(lambda: qq.closed and bot.closed)
    station.configure(send_limit={"rate": 1000})
    await asyncio.sleep(0.6)
    again, bot = await station.connect()
    await until(lambda: len(again.said) == 4)
    await passed(again, bot)
    assert qq.said + again.said == ["1", "2", "3", "4", "5"]
    assert not [frame for frame in bot.got if "echo" in frame]
