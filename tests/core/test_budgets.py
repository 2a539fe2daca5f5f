import asyncio
import shutil
from collections import Counter

import pytest

from botweir import Caller, Refused, Usage, Weir
from botweir.budget.meters import NANO
from botweir.common.text import BotweirError
from botweir.guard.chat.message import Message
from botweir.llm.usage import parse_usage
from tests.support.weirs import LADDER, spend, spent

PRICES = [
    {"model": "main", "input": 2, "cached": 0.2, "output": 3},
    {"model": "cheap", "input": 1, "output": 1},
]

ASKED = Message(Caller(1, 7), addressed_by="mention")


async def burst(weir, callers, **options):
    async def latency():
        await asyncio.sleep(0.002)

    return Counter(
        await asyncio.gather(*(spend(weir, caller, during=latency, **options) for caller in callers))
    )


async def refusal(weir, caller):
    with pytest.raises(Refused) as caught:
        async with weir.meter(caller, "main"):
            pass
    return caught.value


async def test_a_burst_climbs_the_ladder_exactly(start):
    weir = await start(daily_token_limit=10_000, over_limit_policy=LADDER)
    assert await burst(weir, [Caller(1, user) for user in range(50)]) == {
        "main": 10,
        "cheap": 10,
        "spent": 30,
    }
    assert await spent(weir, "model") == {"main": 10_000, "cheap": 10_000}


@pytest.mark.parametrize("period", ["day", "week", "month"])
@pytest.mark.parametrize(("unit", "limit"), [("tokens", 3000), ("calls", 3), ("cost", "0.0063")])
@pytest.mark.parametrize(
    ("scope", "served"),
    [("global", 3), ("group", 6 + 10), ("member", 12 + 10), ("user", 6), ("private", 6 + 20)],
)
async def test_a_burst_stops_at_each_kind_of_budget(start, scope, served, period, unit, limit):
    weir = await start(
        budgets=[{"scope": scope, "period": period, "unit": unit, "limit": limit}], prices=PRICES
    )
    callers = [Caller(group, user) for group in (1, 2, None) for user in (7, 8)] * 5
    assert (await burst(weir, callers))["main"] == served


async def test_large_output_caps_do_not_look_like_spend(start):
    weir = await start(daily_token_limit=100_000)
    assert await burst(weir, [Caller(1, 7)] * 5, tokens=200, max_output=65_536) == {"main": 5}


async def test_far_from_a_limit_nobody_waits(start):
    weir = await start()
    everyone = asyncio.Barrier(15)
    async with asyncio.timeout(20):
        await asyncio.gather(*(spend(weir, Caller(1, user), during=everyone.wait) for user in range(15)))
    assert await spent(weir) == {"1": 15_000}


async def test_failed_calls_hold_nothing_and_cancelled_ones_are_estimated(start):
    weir = await start(daily_token_limit=5000)

    async def bad_gateway():
        raise ConnectionError

    for _ in range(10):
        with pytest.raises(ConnectionError):
            await spend(weir, during=bad_gateway)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(spend(weir, during=asyncio.Event().wait), 0.02)
    [reading] = await weir.admission.readings(Caller(1, 7))
    calls = await weir.store.reports.calls("1", "7", 0)
    assert reading.level.held == 0
    assert 0 < len(calls) <= 10
    assert all(call.estimated and call.tokens > 0 for call in calls)


async def test_a_broken_stream_is_charged_for_its_prompt_and_output_so_far(start):
    weir = await start()
    with pytest.raises(ConnectionError):
        async with weir.meter(Caller(1, 7, text="  " + "字" * 30), "main", "p" * 400) as call:
            call.report({"input_tokens": 120, "output_tokens": 1}, final=False)
            call.saw("o" * 200)
            raise ConnectionError
    [line] = await weir.store.reports.calls("1", "7", 0)
    assert (line.input, line.output, line.estimated, line.excerpt) == (120, 50, True, "字" * 20)


async def test_waiters_are_served_in_order_and_a_member_near_their_cap_delays_nobody(start):
    weir = await start(user_daily_token_limit=4000)
    order = []

    async def numbered(number):
        async def note():
            order.append(number)

        return await spend(weir, Caller(1, 7), during=note)

    async with weir.meter(Caller(1, 7), "main") as first:
        waiting = [asyncio.create_task(numbered(number)) for number in range(5)]
        assert await asyncio.wait_for(spend(weir, Caller(1, 8)), 5) == "main"
        assert order == []
        first.report(Usage(1000))
    assert await asyncio.gather(*waiting) == ["main"] * 3 + ["spent"] * 2
    assert order == [0, 1, 2]


async def test_a_full_queue_or_a_long_wait_is_busy_not_spent(start):
    weir = await start(daily_token_limit=1000, admission={"wait_seconds": 1, "max_waiters_per_member": 2})
    async with weir.meter(Caller(1, 7), "main"):
        waiting = [asyncio.create_task(spend(weir)) for _ in range(3)]
        done, _ = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        assert len(done) == 1
        assert await asyncio.gather(*waiting) == ["busy"] * 3
    assert len(weir.admission.queues) == 0


@pytest.mark.parametrize("change", ["grant", "limit", "period"])
async def test_waiters_wake_when_there_is_room(start, clock, change):
    weir = await start(daily_token_limit=1000)
    async with weir.meter(Caller(1, 7), "main"):
        waiting = asyncio.create_task(spend(weir))
        await asyncio.sleep(0.05)
        assert not waiting.done()
        if change == "grant":
            await weir.grants.grant(Caller(1), 10**6)
        elif change == "limit":
            weir.configure({"timezone": "UTC"})
        else:
            clock.advance(86_400)
        assert await asyncio.wait_for(waiting, 10) == "main"


async def test_holds_grow_to_the_largest_output_seen_and_outlast_a_restart(start):
    await spend(await start(), Caller(2, 7), Usage(100, 0, 50_000))
    weir = await start(daily_token_limit=100_000)
    assert await burst(weir, [Caller(1, 7)] * 10, tokens=Usage(100, 0, 50_000)) == {"main": 2, "spent": 8}


@pytest.mark.parametrize(
    ("settings", "caller", "limited"),
    [
        ({"limited_groups": [2]}, Caller(1, 7), False),
        ({"limited_groups": [2], "groups": [{"group_id": 1, "daily_token_limit": 10}]}, Caller(1, 7), True),
        ({"limited_groups": [123456789]}, Caller(1234567890, 7), False),
        ({"groups": [{"group_id": 1, "daily_token_limit": -1}]}, Caller(1, 7), False),
        ({"groups": [{"group_id": 1, "remark": "inherits"}]}, Caller(1, 7), True),
        ({"enabled": False}, Caller(1, 7), False),
        ({}, Caller(1, 7, platform="telegram"), False),
        ({"qq_platform_names": ["telegram"], "limited_groups": [1]}, Caller(1, 7, platform="telegram"), True),
        ({}, Caller(None, 7), True),
        ({}, Caller(None, 7, is_admin=True), False),
        ({"admins": [7]}, Caller(None, 7), False),
        ({}, Caller(1, 7, is_admin=True), True),
        ({}, Caller(), True),
        ({"exempt_users": [7]}, Caller(1, 7), False),
        ({"exempt_roles": ["owner"]}, Caller(1, 7, role="owner"), False),
        ({"exempt_roles": ["owner"]}, Caller(1, 7, role="admin"), True),
        ({"exempt_roles": ["bot_admin"]}, Caller(1, 7, is_admin=True), False),
        ({"observe": {"daily_token_limit": True}}, Caller(1, 7), False),
    ],
)
async def test_who_is_limited(start, settings, caller, limited):
    limits = dict.fromkeys(
        ("daily_token_limit", "private_daily_token_limit", "unattributed_daily_token_limit"), 1000
    )
    weir = await start(**limits, **settings)
    assert [await spend(weir, caller), await spend(weir, caller)] == ["main", "spent" if limited else "main"]
    assert await spent(weir) == {caller.account: 1000 if limited else 2000}


async def test_a_limit_of_zero_means_no_llm_not_even_the_fallback(start):
    assert await spend(await start(daily_token_limit=0, over_limit_policy=LADDER)) == "spent"


async def test_the_same_ids_on_two_platforms_are_two_accounts(start):
    weir = await start(daily_token_limit=1000, qq_platform_names=["aiocqhttp", "telegram"])
    callers = [Caller(1, 7, platform="aiocqhttp"), Caller("1", "7"), Caller(1, 7, platform="telegram")]
    assert [await spend(weir, caller) for caller in callers] == ["main", "spent", "main"]


async def test_a_missing_fallback_provider_stops_the_group_and_says_why(start):
    weir = await start(daily_token_limit=1000, over_limit_policy={**LADDER, "fallback_provider_id": "gone"})
    assert [await spend(weir), await spend(weir)] == ["main", "no_fallback"]
    assert (await weir.admission.precheck(Caller(1, 7))).reason == "no_fallback"
    assert "'gone'" in weir.problems.current["fallback"].en


async def test_a_row_can_name_groups_users_and_models(start):
    pool = {"scope": "global", "limit": 2000, "groups": [1, 2], "users": [7, 8], "models": ["MAIN"]}
    weir = await start(budgets=[pool])
    assert [await spend(weir, Caller(*ids)) for ids in ((1, 7), (2, 8), (1, 8))] == ["main", "main", "spent"]
    assert [await spend(weir, Caller(3, 7)), await spend(weir, Caller(1, 9))] == ["main", "main"]
    assert await spend(weir, Caller(1, 7), model="other") == "other"


async def test_the_fallback_answers_to_its_own_budgets_not_the_main_models(start):
    rows = [
        {"scope": "global", "unit": "calls", "limit": 2, "models": [model]} for model in ("main", "cheap")
    ]
    weir = await start(daily_token_limit=2000, over_limit_policy=LADDER, budgets=rows)
    assert await burst(weir, [Caller(1, 7)] * 9) == {"main": 2, "cheap": 2, "spent": 5}


async def test_a_budget_added_mid_period_counts_what_was_already_spent(start):
    weir = await start()
    await spend(weir)
    weir.configure({"timezone": "UTC", "budgets": [{"scope": "user", "period": "week", "limit": 1000}]})
    assert await spend(weir, Caller(2, 7)) == "spent"


async def test_money_is_exact_and_cached_input_is_priced_once(start):
    weir = await start(prices=PRICES)
    for _ in range(300):
        await spend(weir, tokens=Usage(100, 900, 100))
    totals = await weir.store.reports.totals("account", 0, weir.clock.now() + 3_600_000)
    assert totals["1"].cost * 1000 == 204 * NANO  # 300 × (200 + 180 + 300) / 1M


async def test_observing_records_who_would_have_been_stopped(start):
    weir = await start(budgets=[{"name": "trial", "scope": "member", "limit": 1000, "observe": True}])
    assert [await spend(weir) for _ in range(3)] == ["main"] * 3
    [note] = await weir.activity.recent()
    assert (note.kind, note.rule, note.account, note.user, note.times) == (
        "observed_spent",
        "trial",
        "1",
        "7",
        2,
    )


async def test_grants_and_resets_last_one_period_and_leave_history_alone(start, clock):
    weir = await start(daily_token_limit=2000)
    await burst(weir, [Caller(1, 7)] * 3)
    await weir.grants.grant(Caller(1), 1000)
    weir = await start(daily_token_limit=2000)
    assert await burst(weir, [Caller(1, 7)] * 3) == {"main": 1, "spent": 2}
    await weir.grants.reset(Caller(1))
    assert await burst(weir, [Caller(1, 7)] * 3) == {"main": 2, "spent": 1}
    assert await spent(weir) == {"1": 5000}
    assert {"grant", "reset"} <= {note.kind for note in await weir.activity.recent()}
    clock.advance(86_400)
    assert await burst(weir, [Caller(1, 7)] * 3) == {"main": 2, "spent": 1}


async def test_the_stop_message_has_its_variables_and_is_said_once_a_minute(start, clock):
    message = "{group_id} {used}/{limit} {refresh_time} {window_start}~{window_end} :-{ {"
    settings = {"daily_token_limit": 900, "block_message": message}
    weir = await start(**settings)
    await spend(weir)
    refused = await refusal(weir, Caller(1, 7))
    notices = [await weir.messages.explain(refused, ASKED) for _ in range(100)]
    assert [n for n in notices if n] == ["1 1000/900 00:00 2027-03-10 00:00~2027-03-11 00:00 :-{ {"]
    weir = await start(**settings)
    assert await weir.messages.explain(refused, ASKED) is None
    clock.advance(61)
    assert await weir.messages.explain(refused, ASKED)


async def test_a_members_own_limit_is_silent(start):
    weir = await start(user_daily_token_limit=0)
    assert await weir.messages.explain(await refusal(weir, Caller(1, 7)), ASKED) is None


@pytest.mark.parametrize(("drain", "tokens"), [(60, 1000), (0, 2)])
async def test_closing_books_a_call_that_the_store_was_still_deciding_on(start, drain, tokens):
    weir, closed = await start(), asyncio.Event()
    call = asyncio.create_task(spend(weir, during=lambda: asyncio.sleep(0.1) if drain else closed.wait()))
    await asyncio.sleep(0)
    await weir.close(drain)
    closed.set()
    assert await call == "main"
    assert await spent(await start()) == {"1": tokens}


async def test_closing_books_an_estimate_for_a_call_that_outlasts_the_drain(start):
    weir = await start(daily_token_limit=1000)
    running = asyncio.create_task(spend(weir, during=asyncio.Event().wait))
    waiting = asyncio.create_task(spend(weir))
    await asyncio.sleep(0.1)
    weir = await start()
    assert await waiting == "busy"
    running.cancel()
    [line] = await weir.store.reports.calls("1", "7", 0)
    assert line.estimated


@pytest.mark.parametrize(
    "report",
    [
        {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 900}},
        {"input_tokens": 1000, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 900}},
        {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 100},
        {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_cache_hit_tokens": 900},
        {
            "prompt_tokens": 1000,
            "completion_tokens": 100,
            "cached_tokens": 900,
            "prompt_tokens_details": None,
        },
        {"prompt_tokens": 1000, "completion_tokens": 40, "total_tokens": 1100, "cached_tokens": 900},
        {"prompt_tokens": "1000", "completion_tokens": 100.0, "cache_read_input_tokens": 900},
    ],
)
def test_every_spelling_of_usage(report):
    assert parse_usage(report) == Usage(100, 900, 100)


@pytest.mark.parametrize(
    "report", [None, {}, "x", {"prompt_tokens": 0}, {"total_tokens": -5}, {"prompt_tokens": [1]}]
)
def test_an_empty_report_is_no_usage(report):
    assert parse_usage(report) is None


@pytest.mark.parametrize("how", ["exempt", "observed", "renamed"])
async def test_a_guess_under_a_money_budget_is_reported(start, how):
    budget = {"scope": "global", "unit": "cost", "limit": 5, "observe": how == "observed"}
    weir = await start(budgets=[budget], prices=PRICES, exempt_users=[7] if how == "exempt" else [])
    async with weir.meter(Caller(1, 7), "main" if how == "renamed" else "novel") as call:
        call.model = "novel"
    assert "priced the model 'novel'" in weir.problems.current["guessed/novel"].en


async def test_two_resets_at_once_give_one_allowance(start):
    weir = await start(daily_token_limit=1000, budgets=[{"scope": "group", "period": "week", "limit": 1000}])
    await spend(weir)
    await asyncio.gather(weir.grants.reset(Caller(1)), weir.grants.reset(Caller(1)))
    assert [reading.limit for reading in await weir.admission.readings(Caller(1))] == [2000, 2000]


async def test_an_observed_budget_records_a_burst_as_it_would_a_queue(start):
    weir = await start(daily_token_limit=10_000, observe={"daily_token_limit": True})
    everyone = asyncio.Barrier(50)
    await asyncio.gather(*(spend(weir, Caller(1, user), during=everyone.wait) for user in range(50)))
    assert weir.activity.counts == {"observed_spent": 40}


@pytest.mark.parametrize("written", ["-100", "telegram:-100"])
async def test_a_budget_names_a_group_outside_qq_as_a_groups_row_does(start, written):
    weir = await start(budgets=[{"scope": "group", "limit": 1000, "groups": [written]}])
    assert [await spend(weir, Caller(-100, 7, platform="telegram")) for _ in range(2)] == ["main", "spent"]


async def test_a_members_own_stop_beats_a_missing_fallback(start):
    weir = await start(daily_token_limit=1000, user_daily_token_limit=1000, over_limit_policy=LADDER)
    await spend(weir)
    assert await spend(weir, fallback=False) == "spent"
    assert await spend(weir, Caller(1, 8), fallback=False) == "no_fallback"


async def test_no_call_starts_once_the_weir_closes(start):
    weir = await start()
    call = weir.meter(Caller(1, 7), "main")
    await weir.close()
    with pytest.raises(BotweirError, match="not open"):
        await call.__aenter__()


async def test_a_call_cancelled_while_it_settles_is_still_announced(start):
    weir, heard = await start(), []
    weir.metering.listeners.append(lambda call, readings: heard.append(readings[0].level.used))

    async def hang_up():
        asyncio.current_task().cancel()

    await asyncio.wait([asyncio.create_task(spend(weir, during=hang_up))])
    await weir.close()
    assert heard == [1000]


async def test_calls_in_flight_are_booked_at_their_cost_so_far_after_a_crash(start, tmp_path, clock):
    weir = await start()
    async with (
        weir.meter(Caller(1, 7), "main", "p" * 400),
        weir.meter(Caller(1, 8), "main", "p" * 40) as stream,
    ):
        for _ in range(2):
            stream.saw("o" * 400)
            weir.metering.checkpoint()
        await spent(weir)  # waits for the writer
        locked = shutil.ignore_patterns("*.lock", "*-shm")
        left_behind = shutil.copytree(tmp_path, tmp_path / "crashed", ignore=locked)
    async with Weir({}, left_behind, clock=clock) as restarted:
        assert await spent(restarted, "user", "1") == {"7": 100, "8": 210}
