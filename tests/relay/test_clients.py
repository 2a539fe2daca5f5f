"""Frames in the shapes of NapCat, Lagrange and LLOneBot."""

import json

import pytest

from tests.relay.station import GROUP, USER, event, passed, text
from tests.support.qq import BOT_ID, until

SENDER = {"user_id": USER, "nickname": "阿明", "card": "", "role": "member"}
NAPCAT = {
    "message_seq": 5,
    "real_seq": "812",
    "sender": SENDER,
    "message_format": "array",
    "group_name": "水群",
    "message": [
        {"type": "reply", "data": {"id": "1839201"}},
        {"type": "at", "data": {"qq": str(BOT_ID)}},
        text(" /bp张三"),
        {"type": "face", "data": {"id": "14", "raw": {"faceText": "/微笑"}, "resultId": None}},
    ],
}
LAGRANGE = {
    "message_id": -1482910233,
    "anonymous": None,
    "sender": SENDER | {"card": None, "sex": "unknown", "age": 0, "level": "1", "title": None},
    "message_style": {"bubble_id": 0, "font_id": 0},
    "message": [{"type": "at", "data": {"qq": str(BOT_ID), "name": "@机器人"}}, text(" "), text("/bp7")],
}
LLONEBOT = {
    "sender": SENDER | {"title": ""},
    "message_format": "string",
    "message": f"[CQ:at,qq={BOT_ID},name=机器人] /bp[CQ:mface,summary=&#91;赞&#93;,emoji_id=e1]",
}
OTHERS = [
    {"post_type": "meta_event", "meta_event_type": "heartbeat", "status": {"online": None}, "interval": 5000},
    {"post_type": "notice", "sub_type": "input_status", "user_id": USER, "group_id": 0},
    {"post_type": "notice", "notice_type": "bot_offline", "user_id": BOT_ID, "message": "登录已失效"},
    {"post_type": "notice", "notice_type": "group_msg_emoji_like", "group_id": GROUP, "likes": [{}]},
    {"post_type": "request", "request_type": "friend", "user_id": USER, "comment": "/bp", "flag": "u_1|2"},
    {"status": "ok", "retcode": 0, "data": {"type": "stream"}, "echo": "1", "stream": "stream-action"},
    {"status": "ok", "retcode": 0, "data": {"type": "response"}, "echo": "1", "stream": "stream-action"},
    {"status": "failed", "retcode": 1200, "data": None, "message": "/bp", "wording": "/bp", "echo": 2},
    {"status": "ok", "retcode": 0, "data": [{"message_id": 1}], "echo": {"seq": 3}},
    {"status": "failed", "retcode": 404, "data": None},
]


@pytest.mark.parametrize("shape", [NAPCAT, LAGRANGE, LLONEBOT], ids=["NapCat", "Lagrange", "LLOneBot"])
async def test_only_the_second_command_is_held_back(station, shape):
    station.configure(commands=[{"name": "bp", "capacity": 1, "refill_period": 600}])
    qq, bot = await station.connect()
    frames = [json.dumps(frame, ensure_ascii=False) for frame in (event(None) | shape, *OTHERS)]
    await passed(qq, bot, *frames, event(None) | shape | {"message_id": 2})
    assert sorted(bot.frames[:-1]) == sorted(frames)  # a busy disk may let others overtake the command
    [notice] = await until(lambda: qq.said)
    assert notice.startswith("bp is cooling down")
