"""The wake rules, the stop message, /quota, alerts, and what the relay tells the LLM proxy."""

import asyncio

import pytest

from botweir import Refused
from botweir.common.recent import Recent
from botweir.common.text import Text
from tests.relay.station import ADMIN, GROUP, USER, at, event, like_qq, passed, quote, send, text
from tests.support.qq import BOT_ID, until

WORDS = {"wake_words": ["小助手", "/"], "plain_commands": ["help"], "event_limit": {"enabled": False}}
ONLY_AT = {"groups": [{"group_id": GROUP, "only_at_bot_llm": True}], **WORDS}
SMALL = {"daily_token_limit": 1000, "alerts": {"enabled": False}, **WORDS}


async def settled(station, qq, bot):
    """Wait until the relay has said all that it is going to."""
    await passed(qq, bot)
    await until(lambda: len(station.relay._screen._tasks) == len(station.relay._links))


async def test_only_at_drops_wake_words_and_nothing_else(station):
    station.configure(**ONLY_AT)
    qq, bot = await station.connect()
    dropped = [
        "小助手 hi",
        "/hi",
        "/help我写诗",
        "小助手 help me",
        [at("all"), text("小助手")],
        f"[CQ:at,qq={BOT_ID}0] 小助手",
    ]
    kept = ["hello", "/help me", "小助手 /help", [text("小助手 hi"), at()], f"[CQ:at,qq={BOT_ID}] /hi"]
    events = [*map(event, kept), event("小助手", 2002), event("小助手", None)]
    assert await passed(qq, bot, *map(event, dropped), *events) == events


async def test_a_quote_of_the_bots_message_addresses_it(station):
    def answer(call):
        if call["action"] != "get_msg":
            return {"data": {"message_id": -1}}
        message_id = call["params"]["message_id"]
        author = BOT_ID if message_id == -3 else USER
        return {"data": {"message_id": message_id, "sender": {"user_id": author}}}

    station.configure(**ONLY_AT)
    qq, bot = await station.connect()
    qq.answer = answer
    await bot.post(send("seen leaving"), {"action": "get_msg", "params": {"message_id": -4}})
    await until(lambda: len(bot.frames) == 2)
    await passed(qq, bot, event("from the phone", post_type="message_sent", message_id=-2))
    quotes = [event([quote(n), text("小助手 why")]) for n in (-1, -2, -3, -4, -4)]
    assert await passed(qq, bot, *quotes) == quotes[:3]
    assert [call["params"]["message_id"] for call in qq.got[2:]] == [-3, -4]


async def test_a_command_that_quotes_an_old_message_of_the_bots_needs_no_prefix(station):
    station.configure(commands=[{"name": "bp", "capacity": 1, "refill_period": 600}])
    qq, bot = await station.connect()
    qq.answer = lambda call: {"data": {"sender": {"user_id": call["params"].get("message_id")}}}
    quotes = [event([quote(author), text("bp")]) for author in (BOT_ID, USER, USER + 1, BOT_ID)]
    assert await passed(qq, bot, *quotes) == quotes[:3]


async def test_asking_who_wrote_a_quoted_message_holds_up_nothing_else(station, monkeypatch):
    monkeypatch.setattr("botweir.hosts.gateway.relay.send_queue._PATIENCE_SECONDS", 600)
    monkeypatch.setattr("botweir.hosts.gateway.relay.account._LOOKUP_SECONDS", 600)
    station.configure(**ONLY_AT)
    qq, bot = await station.connect()
    qq.answer = lambda call: {"data": {"sender": {"user_id": BOT_ID}}}
    assert await asyncio.wait_for(passed(qq, bot, event([quote(1), text("小助手 why")])), 10)


async def test_a_failed_lookup_is_not_remembered(station):
    station.configure(**ONLY_AT)
    qq, bot = await station.connect()
    assert not await passed(qq, bot, event([quote(1), text("小助手 why")]))
    qq.answer = lambda call: {"data": {"sender": {"user_id": BOT_ID}}}
    assert await passed(qq, bot, event([quote(1), text("小助手 why")]))


async def test_wake_words_can_be_ignored_over_the_limit(station):
    station.configure(**SMALL, over_limit_policy={"block_wake_words_after_limit": True})
    qq, bot = await station.connect()
    assert await passed(qq, bot, event("小助手 hi"))
    await station.spend(1000)
    assert not await passed(qq, bot, event("小助手 hi"))
    await settled(station, qq, bot)
    assert qq.said == []


async def test_a_stopped_group_keeps_its_features_and_is_told_once(station):
    station.configure(**SMALL, block_message="{group_id}: {used}/{limit}")
    await station.spend(1000)
    qq, bot = await station.connect()
    unaddressed = [
        event(message) for message in ["chat", [at("all"), text("hi")], [at(), text("/help")]] * 33
    ]
    assert await passed(qq, bot, *unaddressed) == unaddressed
    await settled(station, qq, bot)
    assert qq.said == []
    mentions = [event([at(), text("签到")], user=100 + n) for n in range(100)]
    assert await passed(qq, bot, *mentions) == mentions
    await settled(station, qq, bot)
    assert qq.said == [f"{GROUP}: 1000/1000"]


async def test_the_proxys_refusal_is_said_only_to_someone_who_addressed_the_bot(station):
    async def refuse(user):
        with pytest.raises(Refused) as refusal:
            await station.spend(1, user=user)
        await station.tell_of(refusal.value, GROUP, user)
        await settled(station, qq, bot)

    station.configure(**SMALL)
    other_qq, _ = await station.connect(20000)
    qq, bot = await station.connect()
    await passed(qq, bot, event("just chatting", user=8), event("/help"))
    await station.spend(1000)
    await refuse(8)
    assert qq.said == []
    await refuse(USER)
    assert (len(qq.said), other_qq.said) == (1, [])


async def test_the_bots_own_report_of_a_refusal_gives_way_to_the_stop_message(station):
    station.configure(unattributed_daily_token_limit=0)
    qq, bot = await station.connect()
    with pytest.raises(Refused) as refusal:
        await station.spend(1, None, "")
    await station.tell_of(refusal.value)
    complaint = f"Error code: 402 - botweir: {refusal.value}"
    await bot.post(
        *(send(message, 1) for message in [complaint, [text(complaint)]] * 10), send("botweir?", 2)
    )
    await until(lambda: len(bot.frames) == 21)
    await settled(station, qq, bot)
    assert sorted(qq.said) == [refusal.value.message, "botweir?"]
    assert {answer["status"] for answer in bot.got[:21]} == {"ok"}


async def test_a_members_own_limit_is_silent(station):
    station.configure(user_daily_token_limit=10)
    await station.spend(10)
    qq, bot = await station.connect()
    assert await passed(qq, bot, event([at(), text("hi")]))
    await settled(station, qq, bot)
    assert qq.said == []


async def test_quota_is_ours_to_answer(station):
    station.configure(**SMALL, user_daily_token_limit=500)
    await station.spend(300)
    qq, bot = await station.connect()
    commands = [
        event("/QUOTA"),
        event("/quota set 5"),
        event([at(), text("/额度 grant 100 "), at(USER)], user=ADMIN),
        event("/quota set 2K group=AbC", None, ADMIN),
    ]
    assert await passed(qq, bot, *commands) == []
    await until(lambda: len(qq.said) == 4)
    for words in ("300/1,000", "Only the bot's admins", "300/600", "2,000"):
        assert any(words in reply for reply in qq.said), qq.said
    assert [row.group_id for row in station.weir.settings.groups] == ["AbC"]

    assert len(await passed(qq, bot, event([at(), text("/quotas")]), event("quota", None))) == 2
    station.configure(quota_command=False)
    assert await passed(qq, bot, event("/quota"))


async def test_alerts_reach_the_admins_in_private(station):
    station.configure(daily_token_limit=1000)
    qq, bot = await station.connect()
    await passed(qq, bot, event("hi", group_name="水群"))
    await station.spend(850)
    [alert] = await until(lambda: qq.said)
    assert ("水群" in alert, "80%" in alert) == (True, True)
    assert (qq.got[0]["action"], qq.got[0]["params"]["user_id"]) == ("send_private_msg", ADMIN)


async def test_an_alert_tries_each_account_and_a_failure_is_shown(station):
    (first, _), (second, _) = await station.connect(), await station.connect(20000)
    first.answer = second.answer = lambda call: {"status": "failed", "retcode": 1200}
    problems = station.weir.problems
    problems.report("broken", Text("help", "help"), urgent=True)
    await until(lambda: f"alerts/{ADMIN}" in problems.current)
    assert first.said == second.said == ["[botweir] help"]
    second.answer = like_qq
    station.configure(admins=[USER])
    await until(lambda: second.said[1:])
    assert (second.got[-1]["params"]["user_id"], list(problems.current)) == (USER, ["broken"])


async def test_callers_get_the_names_and_roles_seen_in_chat(station):
    qq, bot = await station.connect()
    qq.answer = lambda call: {"data": [{"group_id": GROUP, "group_name": "水群"}, {"group_id": 5}, None]}
    for sender in ({"nickname": "old"}, {"nickname": "nick", "card": "card", "role": "owner"}):
        await passed(qq, bot, event("hi", sender=sender))
    assert [group[:2] for group in await station.relay.groups()] == [(str(GROUP), "水群"), ("5", "")]
    caller = station.relay.caller(str(GROUP), str(USER), "typed")
    assert (caller.nickname, caller.group_name, caller.role) == ("card", "水群", "owner")
    assert (caller.excerpt, caller.is_admin) == ("typed", False)
    assert station.relay.caller("5", str(USER)).role == "member"
    assert station.relay.caller("", str(ADMIN)).is_admin
    assert len(qq.frames) == 1


def test_memory_is_bounded_and_keeps_the_latest():
    recent = Recent(100)
    for key in range(10_050):
        recent.put(key, key)
    assert len(recent.all()) <= 200
    assert all(recent.get(key) == key for key in range(9950, 10_050))
