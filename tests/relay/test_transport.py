"""Handshakes, frames, back-pressure and the ends of connections."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from botweir.hosts.gateway.relay import relay
from botweir.hosts.gateway.relay.routes import LARGEST_FRAME
from tests.relay.station import ADMIN, HEARTBEAT, event, like_qq, passed, send
from tests.support.programs import free_port
from tests.support.qq import BOT_ID, until

QQ = {"X-Self-ID": str(BOT_ID), "X-Client-Role": "Universal"}
ONCE = [{"name": "bp", "capacity": 1, "refill_period": 600}]


async def status(station, path="", headers=QQ):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await station.dial(path, headers)
    return refusal.value.status


async def test_headers_and_tokens_pass_but_our_own_key_does_not(station):
    headers = QQ | {"Authorization": "Bearer t", "User-Agent": "OneBot/11", "X-Botweir-Key": "ours"}
    headers["Cookie"] = "session=ours"
    qq, bot = await station.dial("?access_token=a%26b&botweir_key=ours", headers, protocols=["onebot"])
    assert all(bot.request.headers[name] == headers[name] for name in headers if "ours" not in headers[name])
    assert dict(bot.request.query) == {"access_token": "a&b"}
    assert "ours" not in str(bot.request.headers)
    assert qq.socket.protocol == "onebot"


async def test_the_bots_refusal_is_passed_back(station):
    station.gate = lambda request: web.Response(status=403)
    assert await status(station) == 403
    assert station.relay.accounts == []


async def test_a_bot_that_is_down_is_reported_without_its_token(station):
    station.configure(gateway={"bot": f"ws://127.0.0.1:{free_port()}/ws?access_token=secret"})
    assert await status(station) == 502
    [problem] = station.weir.problems.current.values()
    assert "Cannot reach" in problem.en
    assert "secret" not in str(problem)


async def test_mistaken_requests_get_clear_answers(station, monkeypatch):
    async with station.http.get(station.url) as response:
        assert (response.status, "OneBot v11 WebSocket" in await response.text()) == (400, True)
    assert await status(station, "/elsewhere") == 404
    station.configure(gateway={"bot": ""})
    assert await status(station) == 503
    station.configure(gateway={"bot": station.url})
    assert await status(station) == 508
    station.configure()
    monkeypatch.setattr(relay, "MOST_LINKS", 1)
    await station.connect()
    assert await status(station) == 503


@pytest.mark.parametrize("probation_ms", [0, 200])
async def test_frames_pass_unchanged_and_in_order(station, probation_ms, monkeypatch):
    monkeypatch.setattr("botweir.hosts.gateway.relay.send_queue._PATIENCE_SECONDS", 30)
    rule = {"name": "bp", "capacity": 1000, "refill_period": 1}
    station.configure(commands=[rule], gateway={"probation_ms": probation_ms})
    qq, bot = await station.dial(headers=QQ)
    frames = []
    for n in range(40):
        chosen = (event("/bp", 2000 + n), event("你好 \\u", 3000 + n), HEARTBEAT, {"retcode": 0, "echo": n})
        frames += [json.dumps(frame, indent=n % 3, ensure_ascii=n % 2) for frame in chosen]
    await qq.post(*frames)
    await qq.socket.send_bytes(binary := json.dumps(event("hi")).encode())
    await until(lambda: len(bot.frames) > len(frames))
    assert bot.frames == [*frames, binary]

    calls = ['{"action":"get_status", "echo":1.50}', json.dumps(send("hi", {"seq": 1})), '{ "action":5}']
    await bot.post(*calls)
    await until(lambda: len(qq.frames) == len(calls))
    assert qq.frames == calls


async def test_the_largest_frame_passes_both_ways_and_a_larger_one_is_refused(station):
    def sized(frame, size):
        head, tail = json.dumps(frame).split("@@")
        return head + "A" * (size - len(head) - len(tail)) + tail

    qq, bot = await station.dial(headers=QQ)
    for source, sink, frame in ((bot, qq, send("@@")), (qq, bot, {"retcode": 0, "data": {"file": "@@"}})):
        await source.post(large := sized(frame, LARGEST_FRAME))
        await until(lambda sink=sink: sink.frames)
        assert hash(sink.frames.pop()) == hash(large)  # a failed comparison would print them
    await asyncio.gather(bot.post(sized(send("@@"), LARGEST_FRAME + 1)), return_exceptions=True)
    await until(lambda: qq.closed)
    assert (qq.closed[0], qq.frames) == (1009, [])


async def test_a_bot_that_stops_reading_slows_the_sender_and_loses_nothing(station):
    qq, bot = await station.connect()
    other_qq, other_bot = await station.connect(20000)
    bot.reading.clear()
    posted = 0

    async def post():
        nonlocal posted
        for posted in range(1, 101):
            await qq.post({"echo": posted, "data": "A" * (1 << 20)})

    sender, seen = asyncio.create_task(post()), None
    while seen != (seen := posted):
        assert await passed(other_qq, other_bot, HEARTBEAT)
        await asyncio.sleep(0.2)
    assert posted < 60
    bot.reading.set()
    await sender
    await until(lambda: len(bot.frames) == 100)
    assert [frame["echo"] for frame in bot.got] == list(range(1, 101))


async def test_malformed_frames_disturb_nobody(station):
    qq, bot = await station.connect()
    broken = ["", "{", "[]", "null", "hello", '{"x":' + "[" * 100_000, '{"post_type":"message"']
    await qq.socket.send_bytes(b"\xff\x00")
    await qq.socket.send_frame(b'{"unread": "\xff"}', aiohttp.WSMsgType.TEXT)
    assert await passed(qq, bot, *broken, HEARTBEAT) == [HEARTBEAT]
    bot.frames.clear()
    await bot.post(*broken, send("still here"))
    await until(lambda: len(bot.frames) > len(broken))
    assert [frame["retcode"] for frame in bot.got] == [1400] * len(broken) + [0]
    assert qq.said == ["still here"]


async def test_a_close_reaches_the_other_side_and_limits_outlast_the_reconnection(station):
    station.configure(commands=ONCE)
    qq, bot = await station.connect()
    assert await passed(qq, bot, event("/bp"))
    await bot.socket.close(code=1012, message=b"restarting")
    assert await until(lambda: qq.closed) == (1012, "restarting")
    await until(lambda: station.relay.accounts == [])

    qq, bot = await station.connect()
    assert not await passed(qq, bot, event("/bp"))
    await until(lambda: qq.said)
    await qq.post(last := event("goodbye"))
    await qq.socket.close()
    await until(lambda: bot.closed)
    assert bot.got[-1] == last


async def test_a_cut_connection_frees_the_other_side(station):
    qq, bot = await station.connect()
    bot.request.transport.abort()
    assert (await until(lambda: qq.closed))[0] in (1000, 1001)


async def test_pings_cross_the_relay(station):
    async with station.http.ws_connect(station.url, headers=QQ, autoping=False) as socket:
        await socket.ping(b"there?")
        message = await socket.receive()
        assert (message.type, message.data) == (aiohttp.WSMsgType.PONG, b"there?")


async def test_closing_the_relay_ends_every_link(station):
    qq, bot = await station.connect()
    await station.relay.close()
    assert [(await until(lambda end=end: end.closed))[0] for end in (qq, bot)] == [1001, 1001]
    assert await status(station) == 503


async def test_split_roles_send_notices_on_the_api_connection(station):
    station.configure(commands=ONCE)
    api, bot_api = await station.connect(role="API", path="/api")
    events, bot_events = await station.connect(role="Event", path="/event")
    assert (bot_api.request.path, bot_events.request.path) == ("/bot/api", "/bot/event")
    assert len(await passed(events, bot_events, event("/bp"), event("/bp"))) == 1
    await until(lambda: api.said)
    await bot_api.post({"action": "get_status", "echo": "after"})
    await until(lambda: bot_api.frames)
    assert ([frame["echo"] for frame in bot_api.got], events.frames) == (["after"], [])


async def test_forward_websocket_with_several_accounts(station):
    urls = [f"{station.far_url}/first", f"{station.far_url}/second"]
    station.configure(commands=ONCE, gateway={"bot": "", "qq": urls, "probation_ms": 60_000})
    station.far_answers = like_qq
    _, first = await station.dial(headers={"Authorization": "Bearer t"})
    bot, second = await station.dial("/2")
    assert (first.request.path, first.request.headers["Authorization"]) == ("/first", "Bearer t")
    assert second.request.path == "/second"
    assert len(await passed(second, bot, event("/bp"), event("/bp"))) == 1
    await until(lambda: second.said)
    await bot.post(send("hello", 1))
    await until(lambda: bot.got[-1].get("echo") == 1)
    assert (second.said[-1], first.frames, station.relay.accounts) == ("hello", [], [str(BOT_ID)])
    assert await status(station, "/3", {}) == 503


async def test_forward_websocket_with_split_roles(station):
    station.configure(commands=ONCE, gateway={"bot": "", "qq": [station.far_url]})
    station.far_answers = like_qq
    bot_api, api = await station.dial("/api")
    bot_events, events = await station.dial("/event")
    await bot_api.post(send("hello"))
    await until(lambda: api.said)
    assert len(await passed(events, bot_events, event("/bp"), event("/bp"))) == 1
    await until(lambda: len(api.said) == 2)
    assert (api.request.path, events.frames) == ("/api", [])


async def test_a_peer_refused_after_the_upgrade_gets_nothing_and_takes_nothing(station):
    settings = {"commands": ONCE, "event_limit": {"rate": 0.001, "capacity": 1}}
    station.configure(**settings, gateway={"probation_ms": 60_000})
    peer, bot = await station.dial(headers=QQ, answer=like_qq)
    commands = [event("/bp"), event("/bp"), event("/quota set 1", user=ADMIN), event("/quota", user=ADMIN)]
    await peer.post(HEARTBEAT, *(frame | {"group_name": "made up"} for frame in commands))
    await bot.post({"action": "get_login_info", "echo": "who"})
    await until(lambda: bot.frames[1:])
    assert not station.relay.ways_to(str(ADMIN))
    await bot.socket.close(code=1008, message=b"unknown account")
    assert await until(lambda: peer.closed) == (1008, "unknown account")
    assert [frame["action"] for frame in peer.got] == ["get_login_info"]
    assert (bot.messages, station.weir.settings.groups, await station.relay.groups()) == ([], (), [])

    station.configure(**settings)
    qq, bot = await station.connect()
    assert await passed(qq, bot, event("/bp"))
    assert not station.weir.activity.counts


async def test_a_refused_peer_does_not_take_over_a_connected_accounts_notices(station):
    qq, _ = await station.connect()
    station.configure(gateway={"probation_ms": 60_000})
    peer, _ = await station.dial(headers=QQ, answer=like_qq)
    [tell] = station.relay.ways_to(str(ADMIN))
    assert await tell("an alert")
    assert (qq.said, peer.frames) == (["an alert"], [])


async def test_a_bot_refused_by_napcat_after_the_upgrade_takes_no_send_tokens(station):
    gateway = {"bot": "", "qq": [station.far_url], "probation_ms": 60_000}
    station.configure(send_limit={"rate": 0.001, "capacity": 1}, gateway=gateway)
    peer, qq = await station.dial()
    await peer.post(send("one"), "{", send("two"), {"action": "get_status"})
    await until(lambda: qq.frames)
    await qq.post(refusal := {"status": "failed", "retcode": 1403, "echo": None})
    await qq.socket.close()
    await until(lambda: peer.closed)
    assert (peer.got, qq.said) == ([refusal], [])

    bot, qq = await station.dial()
    await qq.post(HEARTBEAT)
    await bot.post(send("three"))
    assert await until(lambda: qq.said) == ["three"]
