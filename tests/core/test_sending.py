"""A broadcast is late and not lost, and replies go first."""

import asyncio
import random
import time

import pytest

from botweir import Caller
from botweir.guard.chat.sending import MOST_WAITING
from botweir.rate.line import Line


def post(weir, sent, chat, label):
    async def send():
        if await weir.traffic.admit_send("bot", Caller(chat)):
            sent.append(label)

    return asyncio.create_task(send())


async def test_a_broadcast_is_late_and_replies_go_first(start):
    weir = await start(send_limit={"rate": 1000, "capacity": 3, "max_wait_seconds": 0})
    sent, began = [], time.monotonic()
    sends = [post(weir, sent, chat, chat) for chat in range(1, 501)]
    await asyncio.sleep(0)
    weir.sending.heard(Caller(300, 7), addressed=False)
    weir.sending.heard(Caller(400, 7), addressed=True)
    before = len(sent)
    await asyncio.gather(*sends, post(weir, sent, 300, "remark"), post(weir, sent, 400, "reply"))
    assert len(sent) == 502
    first = sent.index(400)
    assert first <= before + 3 and sent[first : first + 4] == [400, "reply", 300, "remark"]
    assert time.monotonic() - began > 0.49


async def test_the_defaults_take_a_broadcast_of_thousands_and_refuse_past_the_limit(start):
    weir = await start()
    turns = [weir.sending.book("bot", Caller(chat)) for chat in range(1, MOST_WAITING + 500)]
    assert None not in turns[: MOST_WAITING + 30] and turns[-1] is None
    assert weir.activity.counts["send"] == turns.count(None)
    weir.sending.heard(Caller(1, 7), addressed=True)
    assert await weir.traffic.admit_send("bot", Caller(1))
    assert weir.sending.book("other", Caller(1)).done()


async def test_only_a_chats_own_pile_is_dropped(start):
    weir = await start(send_limit={"rate": 1, "capacity": 2, "max_wait_seconds": 5})
    turns = [weir.sending.book("bot", Caller(1)) for _ in range(9)]
    assert [turn and turn.done() for turn in turns] == [True] * 2 + [False] * 5 + [None] * 2
    assert weir.sending.book("bot", Caller(2)) is not None


async def test_withdrawn_messages_cost_nothing_and_new_settings_reach_those_that_wait(start):
    weir = await start(send_limit={"rate": 0.001, "capacity": 1})
    turns = [weir.sending.book("bot", Caller(chat)) for chat in range(1, 20)]
    for turn in turns[1:-1]:
        turn.cancel()
    weir.configure({"send_limit": {"rate": 0.002, "capacity": 1}})
    await asyncio.wait_for(turns[-1], 30)


@pytest.mark.parametrize("seed", range(10))
def test_a_line_loses_nothing_and_keeps_each_chats_order(seed):
    rng, line, held = random.Random(seed), Line(3), {}
    for number in range(2000):
        if line and (number > 1200 or rng.random() < 0.4):
            best = min(rank for rank, _ in held.values())
            chat, item = line.pop()
            assert (held[chat][0], held[chat][1].pop(0)) == (best, item)
            if not held[chat][1]:
                del held[chat]
        else:
            chat, rank = str(rng.randrange(30)), rng.randrange(3)
            line.add(chat, rank, number)
            earlier, items = held.get(chat, (rank, []))
            held[chat] = min(earlier, rank), [*items, number]
        assert len(line) == sum(len(items) for _, items in held.values())
