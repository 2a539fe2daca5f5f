"""The clock starts on 10 March, with 22 days to go. A thousand tokens cost one yuan."""

import asyncio
import json

import pytest

from botweir import Caller, Refused, Usage, Weir
from botweir.admin.api.routes import AdminApi
from botweir.admin.quota.command import quota
from botweir.budget.meters import NANO
from botweir.guard.calls.standstill import Standstill
from botweir.guard.chat.message import Message
from botweir.settings.parse import SettingsError
from tests.support.qq import until
from tests.support.weirs import RecordingHost, spend

DAY = 86_400
PLAIN = {"prices": [{"model": "*", "input": 1000, "output": 1000}], "daily_token_limit": -1, "language": "en"}
MONTH = PLAIN | {"monthly_budget": 2200}
ANN, BOB, ADMIN = Caller(1, 7, nickname="Ann"), Caller(1, 8), Caller(1, 9, is_admin=True)


async def exhaust(weir, caller=ANN, **options):
    """The models that answered, until the first refusal."""
    models = []
    while (model := await spend(weir, caller, **options)) not in ("spent", "no_fallback"):
        models.append(model)
    return models


async def view(weir, name, **query):
    reply = await AdminApi(weir).handle("GET", name, {"lang": "en", **query})
    assert reply.status == 200
    return json.loads(reply.body)


async def test_the_heaviest_user_stops_until_tomorrow_and_others_go_on(start, clock):
    weir = await start(**MONTH)
    assert 100 <= len(await exhaust(weir)) <= 200
    assert await spend(weir, BOB) == "main"
    refused = await weir.admission.precheck(ANN)
    assert refused.message == (
        "Your fair share for today is used up, so that there is enough for everyone. "
        "It resets at 2027-03-11 00:00."
    )
    clock.ns = (refused.until - 1) * 10**6
    assert await spend(weir, ANN) == "spent"
    clock.advance(0.001)
    assert await spend(weir, ANN) == "main"


async def test_each_person_is_told_once_a_day_also_across_a_restart(start, clock):
    async def told(weir, caller):
        await exhaust(weir, caller)
        refused = await weir.admission.precheck(caller)
        return bool(await weir.messages.explain(refused, Message(caller, addressed_by="mention")))

    weir = await start(**MONTH)
    assert [await told(weir, caller) for caller in (ANN, BOB, ANN)] == [True, True, False]
    clock.advance(3600)
    weir = await start(**MONTH)
    assert (await exhaust(weir), await told(weir, ANN)) == ([], False)
    clock.advance(DAY)
    assert await told(weir, ANN)


async def test_the_fallback_model_comes_before_the_stop(start):
    weir = await start(**MONTH, over_limit_policy={"fallback_provider_id": "cheap"})
    weir.host.way_to_answer = lambda caller: weir.host.tell
    models = await exhaust(weir)
    await until(lambda: weir.host.told)
    assert [text for text in weir.host.told if "share" in text] == [
        "Your fair share for today is used up, so a cheaper model answers you until 2027-03-11 00:00."
    ]
    assert models == ["main"] * models.count("main") + ["cheap"] * models.count("cheap")
    assert models.count("cheap") > 10
    assert await spend(weir, BOB) == "main"


async def test_a_plugin_has_one_share_in_all_chats_and_nameless_calls_have_another(start):
    weir = await start(**MONTH)
    assert await exhaust(weir, Caller(1, plugin="memory"))
    weir = await start(**MONTH)
    assert await spend(weir, Caller(2, plugin="memory")) == "spent"
    assert await spend(weir, Caller(plugin="memory")) == "spent"
    assert await spend(weir, ANN.through("memory")) == "main"
    assert await exhaust(weir, Caller())
    assert [await spend(weir, caller) for caller in (Caller(plugin="other"), Caller(1))] == ["main"] * 2


async def test_a_tier_multiplies_the_share(start):
    weir = await start(**MONTH, tiers=[{"users": ["8"], "factor": 3}])
    ann, bob = [(await weir.admission.readings(caller))[0].limit for caller in (ANN, BOB)]
    assert bob == 3 * ann


async def test_what_is_not_spent_carries_forward(start, clock):
    weir = await start(**MONTH)
    await spend(weir)
    clock.advance(11 * DAY)
    assert len(await exhaust(weir)) > 300


async def test_a_first_call_does_not_wait_though_its_hold_is_larger_than_a_share(start):
    weir = await start(**PLAIN, monthly_budget=22)
    async with asyncio.timeout(30), weir.meter(ANN, "main", "hello") as call:
        share = (await weir.admission.readings(ANN))[0]
        assert share.level.held > 10 * share.limit
        call.report(Usage(10, 0, 10))


@pytest.mark.parametrize("nodes", [1, 2])
async def test_a_burst_passes_a_share_by_one_call_at_most(nodes, request, tmp_path, clock):
    store = request.getfixturevalue("redis_server").fresh_url() if nodes > 1 else ""
    settings = MONTH | {"timezone": "UTC", "store": store}
    weirs = [Weir(settings, tmp_path / str(n), host=RecordingHost(), clock=clock) for n in range(nodes)]
    for weir in weirs:
        await weir.open()
    try:
        calls = (spend(weir, ANN, 9000, during=lambda: asyncio.sleep(0.01)) for weir in weirs * (40 // nodes))
        served = (await asyncio.gather(*calls)).count("main")
        assert 100 <= 9 * served <= 140 + 9
        assert len({(await weir.admission.readings(ANN))[0].limit for weir in weirs}) == 1
        assert await spend(weirs[-1], BOB) == "main"
    finally:
        for weir in weirs:
            await weir.close()


@pytest.mark.parametrize("before", [None, 100_000])
async def test_a_budget_added_or_lowered_paces_what_is_left_over_the_days_left(before, start, clock):
    weir = await start(**PLAIN, monthly_budget=before)
    await spend(weir, BOB, 2_000_000)
    weir.configure(PLAIN | {"timezone": "UTC", "monthly_budget": 2220})
    days = []
    for _ in range(22):
        days.append(len(await exhaust(weir)))
        clock.advance(DAY)
    assert (min(days) >= 3, max(days) <= 20, 200 <= sum(days) <= 220) == (True, True, True)


async def test_newcomers_without_end_leave_something_for_every_day(start, clock):
    weir, days = await start(**PLAIN, monthly_budget=220), []
    for _ in range(22):
        days.append([await spend(weir, Caller(1, user)) for user in range(1, 60)].count("main"))
        clock.advance(DAY)
    assert (min(days) >= 6, sum(days)) == (True, 220)


async def test_a_higher_price_paces_what_is_then_left(start):
    cheap = {"prices": [{"model": "*", "input": 10, "output": 10}], "timezone": "UTC"}
    weir = await start(**MONTH | cheap)
    await spend(weir, BOB, 1_100_000)
    weir.configure(MONTH | {"timezone": "UTC"})
    await weir.pricing.keep_up()
    assert 50 <= len(await exhaust(weir)) <= 100


async def test_a_grant_reaches_one_share_or_the_whole_budget(start):
    weir = await start(**MONTH)
    await exhaust(weir)
    assert "share for today" in await quota(weir, ADMIN, "grant 50CNY", ["7"])
    assert await exhaust(weir)
    await weir.grants.revoke(ANN, rule="monthly_budget")
    assert await spend(weir) == "spent"
    await weir.grants.grant(Caller(), 3000 * NANO, unit="cost", rule="monthly_budget")
    assert await spend(weir) == "main"


@pytest.mark.parametrize("scope", ["group", "member", "user", "plugin"])
@pytest.mark.parametrize(("period", "steps", "wait"), [("week", 5, DAY), ("day", 12, 3600)])
async def test_other_rows_can_be_paced(scope, period, steps, wait, start, clock):
    row = {"scope": scope, "period": period, "unit": "calls", "limit": 120, "pace": True}
    weir, counts = await start(budgets=[row]), []
    for _ in range(steps):
        counts.append(len(await exhaust(weir, ANN.through("chat"))))
        clock.advance(wait)
    assert (min(counts) > 0, 108 <= sum(counts) <= 120) == (True, True)


@pytest.mark.parametrize("when", [{"period": "hour"}, {"hours": "09:00-12:00"}, {"days": ["mon"]}])
def test_a_row_with_no_period_to_last_cannot_be_paced(when, tmp_path):
    with pytest.raises(SettingsError, match=r"budgets\[0\]\.pace.*cannot go with"):
        Weir({"budgets": [{"scope": "global", "limit": 5, "pace": True, **when}]}, tmp_path)


async def test_a_monthly_budget_of_zero_allows_nothing(start):
    weir = await start(monthly_budget=0)
    with pytest.raises(Refused, match="set to zero"):
        await weir.meter(ANN, "main", "hello").__aenter__()


async def test_quota_shows_the_share_and_the_month(start):
    weir = await start(**MONTH)
    await spend(weir, ANN.through("chat"), 5000)
    assert (await quota(weir, ANN, "")).startswith("You, in this group: share for today 5.00/140.00 CNY\n")
    assert await quota(weir, ANN, "month") == "Only the bot's admins can do that."
    assert (await quota(weir, ADMIN, "month")).splitlines() == [
        "This month: 5,000 tokens · 5.00 CNY; calls: 1",
        "Budget: this month 5.00/2,200.00 CNY",
        "At this pace: 112.50 CNY by the end.",
        "Allowance for today: 100.00 CNY, of which 5.00 is spent. A share is 140.00.",
        "Top groups",
        "1. Group 1: 5,000 tokens · 5.00 CNY",
        "Top plugins",
        "1. chat: 5,000 tokens · 5.00 CNY",
    ]


async def test_the_api_shows_the_pace_and_who_is_slowed(start):
    weir = await start(**MONTH)
    calls = len(await exhaust(weir))
    await spend(weir, BOB)
    month = await view(weir, "month")
    assert (month["cost"], month["days"][-1]["total"], len(month["days"])) == (*[str(calls + 1)] * 2, 10)
    assert month["budgets"][0]["step"]["allowance"] == "100"
    assert [(one["nickname"], one["share"]["state"]) for one in month["slowed"]] == [("Ann", "stopped")]
    members = (await view(weir, "members", group_id="1"))["members"]
    assert [(one["user_id"], one["state"]) for one in members] == [("7", "stopped"), ("8", "normal")]
    assert (await view(weir, "usage"))["states"]["stopped"] == 0
    assert "their share of the monthly budget" in (await view(weir, "activity"))["notes"][0]["reason"]
    await weir.grants.reset(ANN)
    assert (await view(weir, "month"))["slowed"] == []


@pytest.mark.parametrize(("a_day", "alerts"), [(140, 1), (80, 0)])
@pytest.mark.parametrize("pace", [True, False])
async def test_the_admins_hear_once_and_early_of_a_month_that_is_heading_over(
    a_day, alerts, pace, start, clock
):
    row = {"scope": "global", "period": "month", "unit": "cost", "limit": 2200, "pace": pace}
    weir = await start(**PLAIN, budgets=[row])
    for _ in range(5):
        await spend(weir, ANN, a_day * 1000)
        await weir.alerts.deliver()
        clock.advance(DAY)
    assert len(weir.host.told) == alerts
    assert all(("slowed first" if pace else "run out on 2027-03-2") in text for text in weir.host.told)


async def test_a_call_that_blocks_the_loop_meets_its_share_too(start, clock):
    weir = await start(**MONTH)
    await exhaust(weir)
    standstill = Standstill(weir.metering, lambda work: None)
    with pytest.raises(Refused, match="fair share"):
        standstill.enter(weir.meter(ANN, "main", "hello"))
    clock.advance(DAY)
    standstill.enter(call := weir.meter(ANN, "main", "hello"))
    assert call.is_open


@pytest.mark.parametrize(("old", "new"), [(10, 1000), (10_000, 1000)])
async def test_a_price_that_changes_with_a_restart_is_paced_once_the_ledger_has_it(old, new, start):
    def at(price):
        return MONTH | {"prices": [{"model": "*", "input": price, "output": price}]}

    weir = await start(**at(old))
    await spend(weir, BOB, 200_000)
    await weir.pricing.keep_up()
    weir = await start(**at(new))
    await weir.admission.pacing.keep_up()
    await weir.pricing.keep_up()
    assert 90 <= len(await exhaust(weir)) <= 140


async def test_members_are_not_shown_the_owners_money(start):
    weir = await start(**MONTH)
    await spend(weir, BOB, 2_300_000)
    assert (await weir.admission.precheck(ANN)).message == (
        "The bot's LLM allowance for this month is used up. It resets at 2027-04-01 00:00."
    )
    shown = await quota(weir, ANN, "")
    assert "The whole bot: the allowance for this month is used up" in shown
    assert "2,200" not in shown
    assert "2,300.00/2,200.00 CNY" in await quota(weir, ADMIN, "")


@pytest.mark.parametrize("budget", [None, 200])
async def test_the_admins_learn_that_it_was_not_the_money_that_stopped_a_group(budget, start):
    weir = await start(monthly_budget=budget, prices=[{"model": "*", "input": 1, "output": 1}])
    await spend(weir, ANN, 1_000_000)
    await weir.alerts.deliver()
    assert ("daily_token_limit" in weir.host.told[0]) == bool(budget)
