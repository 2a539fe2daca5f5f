"""The path of a message through the core."""

import asyncio

from botweir import Caller
from botweir.guard.chat.message import Message
from botweir.guard.chat.messages import DROP, PASS
from tests.support.weirs import LADDER, spend

BP = {"name": "bp", "capacity": 2, "refill_period": 600, "scope": "user"}


def said(bot="a", id="1", at=100, text="/bp", group=1, **more):
    return Message(Caller(group, 7), text, bot, id, at, **more)


async def test_only_the_very_same_message_is_a_repeat(start):
    weir = await start()
    others = [
        said(id="2"),
        said(bot="b"),
        said(at=105),
        said(text="edited"),
        said(group=2),
        *[said(id="")] * 2,
    ]
    assert {weir.messages.arrive(message) for message in [said(), *others]} == {PASS}
    assert weir.messages.arrive(said()) == weir.messages.arrive(said(bot="b")) == DROP
    weir.configure({"enabled": False})
    assert weir.messages.arrive(said()) == PASS


async def test_accounts_share_a_messages_fate_in_a_group_but_not_in_private(start):
    weir = await start(commands=[BP])

    async def use(message):
        assert weir.messages.arrive(message).passes
        return (await weir.messages.admit_command(message, ["bp"])).passes

    # The second account numbers and stamps messages in its own way.
    copies = [said(bot, f"{bot}{n}", at) for bot, at in (("a", 100), ("b", 101)) for n in range(3)]
    assert await asyncio.gather(*map(use, copies)) == [True, True, False] * 2
    assert [weir.messages.claim(message) for message in copies] == [True] * 3 + [False] * 3
    weir.configure({"commands": [BP | {"capacity": 1}]})
    assert [await use(said(bot, group=None)) for bot in "ab"] == [True, False]


async def test_wake_words(start):
    weir = await start(
        daily_token_limit=1000,
        over_limit_policy={**LADDER, "block_wake_words_after_limit": True},
        groups=[{"group_id": 2, "only_at_bot_llm": True}],
    )
    assert await weir.messages.admit_chat(said(addressed_by="wake_word"))
    assert not await weir.messages.admit_chat(said(group=2, addressed_by="wake_word"))
    await spend(weir)
    assert not await weir.messages.admit_chat(said(addressed_by="wake_word"))
    assert await weir.messages.admit_chat(said(group=2, addressed_by="quote"))


async def test_only_someone_who_asked_is_told_of_a_stop(start):
    weir = await start(daily_token_limit=0)
    refused = await weir.admission.precheck(Caller(1, 7))
    assert [await weir.messages.explain(refused, message) for message in (None, said(text="hi"))] == [
        None
    ] * 2
    assert await weir.messages.explain(refused, said(commands=("bp",))) == refused.message


async def test_slow_send_pacing_hides_no_loop(start):
    weir = await start(send_limit={"rate": 50, "capacity": 1}, event_limit={"enabled": False})
    verdicts = []
    for number in range(23):
        await weir.traffic.admit_send("bot", Caller(1))
        verdicts.append(weir.messages.arrive(said(id=str(number), text="x" * 900, addressed_by="mention")))
    assert [verdict.passes for verdict in verdicts] == [True] * 20 + [False] * 3
    assert [bool(verdict.reply) for verdict in verdicts[20:]] == [True, False, False]
