import asyncio

import pytest

from botweir import Caller, RateLimited, rate_limit

BP = {"name": "/BP", "aliases": ["best"], "capacity": 1, "refill_period": 20, "scope": "user"}


async def test_a_flood_waits_no_longer_than_the_bound_and_spares_admins_and_other_chats(start):
    weir = await start(event_limit={"rate": 1, "timeout_ms": 5500})
    delays = [weir.traffic.event_delay(Caller(1, user)) for user in range(200)]
    passed = [delay for delay in delays if delay is not None]
    assert len(passed) == 35
    assert max(passed) <= 5.5
    assert weir.traffic.event_delay(Caller(1, 7, is_admin=True)) == 0
    assert weir.traffic.event_delay(Caller(2, 7)) == 0
    assert weir.traffic.event_delay(Caller(1, 7, platform="telegram")) == 0
    [note] = await weir.activity.recent()
    assert (note.kind, note.account, note.times) == ("event", "1", 165)


async def test_saving_other_settings_refills_no_bucket(start):
    limit = {"capacity": 1, "rate": 0.001}
    weir = await start(event_limit=limit)
    assert await weir.traffic.admit_event(Caller(1, 7))
    weir.configure({"event_limit": limit, "daily_token_limit": 5})
    assert not await weir.traffic.admit_event(Caller(1, 7))


async def test_observed_rate_rules_stop_nobody(start):
    tight = {"capacity": 1, "observe": True}
    weir = await start(
        event_limit={**tight, "rate": 0.001},
        send_limit={**tight, "rate": 0.001},
        http_limit=tight,
        commands=[{**BP, "observe": True}],
    )
    for _ in range(2):
        assert weir.traffic.event_delay(Caller(1, 7)) == 0
        assert await weir.traffic.admit_send("bot", Caller(1))
        assert (await weir.traffic.admit_http("192.0.2.1"))[0]
        assert await weir.cooldowns.check(Caller(1, 7), ["bp"]) is None
    kinds = {note.kind for note in await weir.activity.recent()}
    assert kinds == {"observed_event", "observed_send", "observed_http", "observed_command"}


async def test_a_command_shares_its_bucket_with_aliases_and_gives_the_real_wait_once(start, clock):
    weir = await start(commands=[BP], language="en")
    assert await weir.cooldowns.check(Caller(1, 7), ["bp"]) is None
    clock.advance(5)
    assert await weir.cooldowns.check(Caller(2, 7), ["Be\u200bst"]) == (
        15,
        "bp is cooling down. Try again in 15 s.",
    )
    weir = await start(commands=[BP])
    assert await weir.cooldowns.check(Caller(2, 7), ["bp"]) == (15, None)
    assert await weir.cooldowns.check(Caller(1, 8), ["bp"]) is None
    clock.advance(15)
    assert await weir.cooldowns.check(Caller(1, 7), ["bp"]) is None


async def test_a_refusal_by_one_rule_costs_nothing_under_another(start, clock):
    daily = {"name": "bp", "capacity": 3, "refill_tokens": 3, "refill_period": 1, "unit": "days"}
    weir = await start(commands=[{**BP, "refill_period": 10}, daily])
    served = []
    for _ in range(4):
        answers = await asyncio.gather(*(weir.cooldowns.check(Caller(1, 7), ["best"]) for _ in range(5)))
        served.append(answers.count(None))
        clock.advance(10)
    assert served == [1, 1, 1, 0]


async def test_a_cooldown_ends_on_time_after_the_clock_steps_back(start, clock):
    weir = await start(commands=[BP])
    await weir.cooldowns.check(Caller(1, 7), ["bp"])
    clock.advance(-3600)
    assert (await weir.cooldowns.check(Caller(1, 7), ["bp"])).retry_after <= 20
    clock.advance(20)
    assert await weir.cooldowns.check(Caller(1, 7), ["bp"]) is None


async def test_the_decorator_works_with_no_host():
    @rate_limit(capacity=1, refill_tokens=1, refill_period=30, scope="user")
    async def command(event):
        return "ran"

    @rate_limit(capacity=1, refill_tokens=1, refill_period=30)
    async def generator():
        yield "ran"

    assert [await command({"user_id": 7}), await command(Caller(1, 8))] == ["ran", "ran"]
    with pytest.raises(RateLimited) as caught:
        await command(Caller(2, 7))
    assert 25 < caught.value.retry_after <= 30
    assert [item async for item in generator()] == ["ran"]
    with pytest.raises(RateLimited):
        await anext(generator())
