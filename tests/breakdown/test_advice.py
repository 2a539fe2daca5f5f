"""Advice, checked against what the same talk costs once it is taken."""

import json

import pytest

from botweir import Caller, Usage
from botweir.admin.api.routes import AdminApi
from tests.breakdown.talk import OPEN, PERSONA, PRICES, Talk, get
from tests.support.weirs import spend


async def findings(weir, **query):
    return (await get(weir, "advice", **query))["findings"]


async def press(weir, finding):
    change = finding["change"]
    reply = await AdminApi(weir).handle("POST", change["route"], {}, json.dumps(change["body"]).encode())
    assert reply.status == 200, reply.body


async def cost_of(weir, group, turns=60, system=lambda turn: PERSONA, words=300):
    talk = Talk(weir, Caller(group, 7), words=words)
    for turn in range(turns):
        await talk.say(system(turn))
    return float((await get(weir, group_id=group))["total"]["cost"])


async def test_with_nothing_to_say_it_says_nothing(start):
    weir = await start(**OPEN)
    assert await findings(weir) == []
    await cost_of(weir, 1, turns=15)
    assert await findings(weir) == []


async def test_a_cap_saves_what_was_predicted(start):
    weir = await start(**OPEN)
    before = await cost_of(weir, 1)
    [finding] = await findings(weir)
    assert (finding["kind"], finding["group"]["group_id"]) == ("cap", "1") and finding["share"] > 0.9
    assert await findings(weir, group_id=1) == [finding]
    await press(weir, finding)
    assert weir.rules.context_cap(Caller(1, 7)) == 16_000 and await findings(weir) == []
    weir.configure({**OPEN, "timezone": "UTC", "context_cap": "16k"})
    assert float(finding["saving"]) == pytest.approx(before - await cost_of(weir, 2), rel=0.03)
    assert await findings(weir) == []  # not even of the cap's own breaks


async def test_no_cap_is_advised_where_the_cache_is_cheaper(start):
    cheap_cache = OPEN | {"prices": [PRICES[0] | {"cached": 0.04}]}
    weir = await start(**cheap_cache)
    before = await cost_of(weir, 1)
    assert await findings(weir) == []
    weir.configure({**cheap_cache, "timezone": "UTC", "context_cap": "16k"})
    assert await cost_of(weir, 2) > before


async def test_summaries_that_a_cap_would_take_out_of_the_cache_count_against_it(start):
    weir = await start(**OPEN)
    talk = Talk(weir, words=300)
    for _ in range(60):
        await talk.say()
    [before] = await findings(weir)
    async with weir.meter(talk.caller, "main", messages=talk.history, purpose="compression") as call:
        call.report(Usage(100, 50_000, 500))
    [after] = await findings(weir)
    assert float(before["saving"]) - float(after["saving"]) == pytest.approx(50_000 * 3.2e-6)


async def test_many_long_histories_get_one_cap_for_all(start):
    weir = await start(**OPEN)
    for group in (1, 2):
        await cost_of(weir, group, turns=45)
    [finding] = await findings(weir)
    assert finding["group"] is None
    await press(weir, finding)
    assert weir.settings.context_cap == 16_000


async def test_a_steady_system_prompt_saves_what_was_predicted_and_old_news_is_dropped(start, clock):
    weir = await start(**OPEN)
    before = await cost_of(weir, 1, 20, lambda turn: f"{PERSONA} {turn:02}", words=100)
    [finding] = await findings(weir)
    assert (finding["kind"], finding["cause"], finding["change"]) == ("cache", "system", None)
    after = await cost_of(weir, 2, 20, lambda turn: f"{PERSONA} 00", words=100)
    assert float(finding["saving"]) == pytest.approx(before - after, rel=0.05)
    clock.advance(3 * 86_400)
    assert await findings(weir) == []


async def test_a_vendor_that_shows_no_cache_has_none_to_save_with(start):
    weir = await start(**OPEN)
    talk = Talk(weir)
    talk.vendor.bill = lambda messages, tools: Usage(9000, 0, 100)
    for turn in range(20):
        await talk.say(f"{turn} {PERSONA}")
    assert await findings(weir) == []


@pytest.mark.parametrize("group", ["", 1])
async def test_listening_that_costs_more_than_the_replies_gets_a_limit(start, clock, group):
    async def a_day():
        for _ in range(10):
            await spend(weir, tokens=10_000)
        served = [await spend(weir, Caller(1, plugin="ears"), tokens=2000) for _ in range(100)]
        return served.count("main") * 2000 * 4.8e-6

    weir = await start(**OPEN, budgets=[{"scope": "global", "unit": "cost", "limit": 50}])
    before = await a_day()
    [finding] = await findings(weir, group_id=group)
    assert [finding[key] for key in ("plugin", "cost", "replies", "limit")] == [
        "ears",
        "0.96",
        "0.48",
        "0.24",
    ]
    await press(weir, finding)
    assert len(weir.settings.budgets) == 2 and await findings(weir, group_id=group) == []
    clock.advance(86_400)
    assert float(finding["saving"]) == pytest.approx(before - await a_day(), rel=0.02)
    assert await spend(weir) == "main"
