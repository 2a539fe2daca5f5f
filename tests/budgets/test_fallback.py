"""Every way to choose the fallback model works, or is refused with the reason."""

import pytest

from botweir import Caller
from botweir.admin.api import editing
from botweir.admin.api.params import ApiError, Params
from botweir.admin.quota.command import quota
from botweir.host import Choice
from botweir.settings.parse import SettingsError, parse
from tests.support.weirs import RecordingHost, spend

CHEAP = {"fallback_provider_id": "cheap"}
ROW = {"scope": "global", "unit": "calls", "limit": 1, "fallback": True}
PEAK = {"scope": "global", "limit": 0, "hours": "09:00-14:00", "days": "mon-fri", "fallback": "yes"}
ADMIN = Caller(1, 9, is_admin=True)


@pytest.mark.parametrize("scope", ["global", "group", "member", "user", "plugin"])
async def test_past_a_row_the_fallback_model_answers_until_another_budget_stops_it(start, scope):
    weir = await start(over_limit_policy=CHEAP, daily_token_limit=3000, budgets=[ROW | {"scope": scope}])
    caller = Caller(1, 7, plugin="chat")
    assert [await spend(weir, caller) for _ in range(2)] == ["main", "cheap"]
    assert await spend(weir, caller, purpose="image") == "no_fallback"
    assert [await spend(weir, caller) for _ in range(2)] == ["cheap", "spent"]


async def test_peak_hours_pick_the_cheaper_model_and_leave_embeddings_alone(start, clock):
    weir = await start(over_limit_policy=CHEAP, budgets=[PEAK])
    assert [await spend(weir), await spend(weir, purpose="embedding")] == ["cheap", "main"]
    assert "on the fallback model until 2027-03-10 14:00" in await quota(weir, ADMIN, "")
    for moment in ("2027-03-10T14:00+08:00", "2027-03-13T10:00+08:00"):
        clock.set(moment)
        assert await spend(weir) == "main"
    await weir.alerts.deliver()
    assert weir.host.told == []


async def test_a_row_for_one_model_moves_only_that_model(start):
    weir = await start(over_limit_policy=CHEAP, budgets=[ROW | {"models": ["main"]}], daily_token_limit=-1)
    assert [await spend(weir, model=model) for model in ("main", "main", "other")] == [
        "main",
        "cheap",
        "other",
    ]
    assert [line.kind for line in await weir.activity.recent()] == ["fallback"]


async def test_an_allowance_left_at_zero_is_as_much_again(start):
    weir = await start(over_limit_policy=CHEAP | {"action": "fallback_provider"}, daily_token_limit=2000)
    assert [await spend(weir) for _ in range(5)] == ["main", "main", "cheap", "cheap", "spent"]


@pytest.mark.parametrize("chosen", [{"budgets": [ROW]}, {"over_limit_policy.action": "fallback_provider"}])
@pytest.mark.parametrize(("provider", "reason"), [("", "choose the model"), ("chaep", "no such provider")])
async def test_a_save_refuses_a_fallback_that_cannot_work(start, chosen, provider, reason):
    weir, key = await start(), "over_limit_policy.fallback_provider_id"
    change = {"set": chosen | {key: provider}}
    assert key in (await editing.change_settings(weir, Params(change | {"dry_run": True})))["mistakes"]
    with pytest.raises(ApiError) as refusal:
        await editing.change_settings(weir, Params(change))
    assert reason in refusal.value.text.en
    assert weir.host.saved == {}
    assert (await editing.change_settings(weir, Params({"set": chosen | {key: "cheap"}})))["saved"]


def test_a_row_of_calls_that_cannot_move_is_a_mistake():
    with pytest.raises(SettingsError, match=r"budgets\[0\].fallback: the fallback model only talks"):
        parse({"budgets": [ROW | {"purposes": ["image"]}]})


async def test_a_missing_provider_is_told_before_a_call_needs_it(start):
    class Host(RecordingHost):
        lists_every_provider = True

        async def providers(self):
            return [Choice("cheap")]

    weir = await start(Host(), over_limit_policy={"fallback_provider_id": "gone"}, budgets=[ROW])
    await weir.admission.watch_fallback()
    await weir.alerts.deliver()
    assert "'gone' does not exist" in weir.host.told[0]
    assert "now 5,000" in await quota(weir, ADMIN, "set 5k")
