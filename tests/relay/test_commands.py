"""Command limits, in every form that a command arrives in."""

import asyncio
import json

import pytest

from tests.relay.station import ADMIN, GROUP, HEARTBEAT, USER, at, event, passed, quote, text
from tests.support.qq import BOT_ID, until

RULE = {"name": "bp", "aliases": ["best", "最佳"], "capacity": 1, "refill_period": 600, "scope": "user"}
SETTINGS = {
    "commands": [RULE],
    "command_prefixes": ["/", "!"],
    "wake_words": ["小助手"],
    "plain_commands": ["/bp2all", "bpm", "bpList"],
    "event_limit": {"enabled": False},
}
IMAGE = {"type": "image", "data": {"file": "a.png"}}
ODD = [
    {"type": "new"},
    {"type": "text", "data": None},
    {"type": "x", "data": {"text": [], "id": {}}},
    5,
    None,
]

COMMANDS = [
    "/bp",
    "/BP someone",
    "!Best",
    "/最佳成绩",
    "/bp1",
    "/bp张三",
    "/bpalice",
    "/bp_list",
    "/bpMike",
    "/bplist",
    "/bp\u200bmike",
    "小助手 bp",
    "小助手" + "，" * 200 + "/bp",
    "小助手" + ", \n\xa0" * 200 + "/bpMike",
    "/bp\u0301",
    "/ bp",
    "  \n/bp\nmore",
    "／ｂｐ",
    "\u200b/b\u200dp\ufeff",
    "\u200b" * 4000 + "/" + "\u2060" * 4000 + "bp",
    "小助手，/bp",
    f"[CQ:reply,id=-5][CQ:at,qq={BOT_ID}] /bp",
    "[CQ:at,qq=42,name=a&#44;b&#93;] /bp &#91;1&#93;",
    "[CQ:image,file=a.png,url=http://x/?a=1&amp;b=2]/bp",
    text("/bp"),
    [quote(5), at(), text(" "), text("/bp")],
    [text(""), IMAGE, text("/bp")],
    [*ODD, text("/bp"), *ODD],
    [text("/b"), text("p")],
    [text("/bp"), at(42), text("please")],
    [text("/bp"), IMAGE, text("mike")],
    [at(), text(" bp now")],
]
CHAT = [
    "bp",
    "/bpm",
    "/BPM",
    "/bpm120",
    "/bpList",
    "小助手 bpx",
    "/bp2all",
    "see /bp",
    "//bp",
    "&#91;CQ:at,qq=1&#93;/bp",
    "[CQ:at,qq=1/bp",
    "",
    [],
    None,
    [text("[CQ:at,qq=1]/bp")],
    [at("all"), text(" bp")],
    [at(), text(" bpm")],
    ODD,
]


async def test_every_form_of_a_command_shares_its_bucket(station):
    station.configure(**SETTINGS, send_cooldown_message=False)
    qq, bot = await station.connect()
    first = [event(form, user=100 + n) for n, form in enumerate(COMMANDS)]
    assert await passed(qq, bot, *first) == first
    assert await passed(qq, bot, *(event("/bp", user=frame["user_id"]) for frame in first)) == []


async def test_chat_that_looks_like_a_command_passes_during_its_cooldown(station):
    station.configure(**SETTINGS)
    qq, bot = await station.connect()
    events = [event("/bp"), *map(event, CHAT)]
    assert await passed(qq, bot, *events) == events


async def test_a_command_can_be_required_to_be_a_whole_word(station):
    station.configure(**SETTINGS, gateway={"loose_commands": False})
    qq, bot = await station.connect()
    events = [event("/bp"), event("/bpalice"), event("/bp7")]
    assert await passed(qq, bot, *events, event("/BP 7")) == events


@pytest.mark.parametrize(
    "odd",
    [
        {"user_id": str(USER), "group_id": str(GROUP)},
        {"sender": None, "group_name": 5, "time": [], "message_id": {}},
        {"sender": {"nickname": "half an emoji \ud83d", "card": 1, "role": []}},
        {"font": float("nan")},
    ],
)
async def test_odd_fields_neither_lose_a_message_nor_evade_the_limit(station, odd):
    station.configure(**SETTINGS)
    qq, bot = await station.connect()
    await qq.post(sent := json.dumps(event("/bp") | odd))
    await until(lambda: bot.frames == [sent])
    assert await passed(qq, bot, event("/bp") | odd, event("/bp")) == []


async def test_one_plain_text_notice_whose_answer_the_bot_never_sees(station):
    station.configure(**SETTINGS, cooldown_message="[CQ:at,qq=all] {command} {seconds}")
    qq, bot = await station.connect()
    assert len(await passed(qq, bot, *(event("/best") for _ in range(10)))) == 1
    await until(lambda: qq.said)
    assert await passed(qq, bot, HEARTBEAT) == [HEARTBEAT]
    [call] = qq.got
    assert (call["action"], call["params"]["group_id"]) == ("send_group_msg", GROUP)
    assert [segment["type"] for segment in call["params"]["message"]] == ["text"]
    words, seconds = qq.said[0].rsplit(" ", 1)
    assert (words, 500 < int(seconds) <= 600) == ("[CQ:at,qq=all] bp", True)
    assert all("post_type" in frame for frame in bot.got)


async def test_a_temporary_chat_is_private(station):
    station.configure(**SETTINGS)
    qq, bot = await station.connect()
    await qq.post(*(event("bp", message_type="private") for _ in range(2)))
    await until(lambda: qq.said)
    assert (qq.got[0]["action"], qq.got[0]["params"]["user_id"]) == ("send_private_msg", USER)
    assert bot.messages == ["bp"]


async def test_the_bots_own_messages_are_no_commands(station):
    station.configure(commands=[RULE | {"scope": "global"}], event_limit={"rate": 0.001, "capacity": 1})
    qq, bot = await station.connect()
    own = [event("/bp", post_type="message_sent"), event("/bp", user=BOT_ID), event("/quota", user=BOT_ID)]
    events = [*own, event("/bp", user=str(BOT_ID)), event("/bp")]
    assert await passed(qq, bot, *events) == events


async def test_two_accounts_in_a_group_count_a_command_once(station):
    station.configure(commands=[RULE], daily_token_limit=1000)
    links = {self_id: await station.connect(self_id) for self_id in (BOT_ID, 20000)}
    assert station.relay.accounts == [str(BOT_ID), "20000"]
    for self_id, (qq, bot) in links.items():
        copies = [event("/bp"), event("/bp"), event([at(20000), text("/quota grant 500")], user=ADMIN)]
        assert len(await passed(qq, bot, *(copy | {"self_id": self_id, "time": 1} for copy in copies))) == 1
    await until(lambda: len(links[BOT_ID][0].said) == 2)
    [reading] = await station.weir.admission.readings(station.relay.caller(str(GROUP), ""))
    assert (reading.level.granted, links[20000][0].said) == (500, [])


async def test_a_slow_store_holds_up_only_its_chat(station, monkeypatch):
    station.configure(**SETTINGS)
    qq, bot = await station.connect()
    update, answered = station.weir.store.update, asyncio.Event()

    async def slow(*arguments):
        await answered.wait()
        return await update(*arguments)

    monkeypatch.setattr(station.weir.store, "update", slow)
    await qq.post(event("/bp"), event("behind it"), HEARTBEAT, event("elsewhere", 2002))
    await until(lambda: len(bot.frames) == 2)
    answered.set()
    await until(lambda: len(bot.frames) == 4)
    assert bot.messages == ["elsewhere", "/bp", "behind it"]


async def test_new_settings_apply_to_an_open_connection(station):
    qq, bot = await station.connect()
    assert len(await passed(qq, bot, event("/c499"), event("/c499"))) == 2
    station.configure(commands=[RULE | {"name": f"c{n}", "aliases": []} for n in range(500)])
    names = ["c4", "c49", "c499"] * 2
    arrived = await passed(qq, bot, *(event(f"/{name}") for name in names))
    assert [frame["message"] for frame in arrived] == ["/c4", "/c49", "/c499"]
