"""Tiers multiply a person's own limits, or a group's."""

import pytest

from botweir import Caller
from botweir.admin.api import usage
from botweir.admin.api.params import Params
from botweir.admin.quota.command import quota
from botweir.settings.parse import SettingsError, parse
from tests.support.weirs import LADDER, spend

TIERS = [
    {"name": "sponsors", "users": "7，70", "factor": "5"},
    {"roles": ["Owner"], "users": [7], "factor": 2},
    {"name": "home", "groups": [2], "factor": 1.5},
]
LIMITS = {"daily_token_limit": "100k", "user_daily_token_limit": 1000, "private_daily_token_limit": 2000}


@pytest.mark.parametrize(
    ("caller", "limits", "factor"),
    [
        (Caller(1, 8), [1000, 100_000, 50], 1),
        (Caller(1, 7, role="owner"), [5000, 100_000, 50], 5),
        (Caller(1, 8, role="owner"), [2000, 100_000, 50], 2),
        (Caller(2, 8), [1000, 150_000, 50], 1.5),
        (Caller(None, 7), [10_000, 50], 5),
        (Caller(None, 8, role="owner"), [2000, 50], 1),
    ],
)
async def test_the_highest_tier_multiplies_own_limits_and_no_pool(start, caller, limits, factor):
    weir = await start(tiers=TIERS, budgets=[{"scope": "global", "unit": "calls", "limit": 50}], **LIMITS)
    assert [reading.limit for reading in await weir.admission.readings(caller)] == limits
    assert weir.rules.factor(caller) == factor


async def test_a_group_gets_more_fallback_too(start):
    weir = await start(tiers=TIERS, over_limit_policy=LADDER, daily_token_limit=2000)
    assert [await spend(weir, Caller(2, 8), 9000) for _ in range(3)] == ["main", "cheap", "spent"]


async def test_views_show_the_limits_that_calls_meet(start):
    weir, admin = await start(tiers=TIERS, **LIMITS), Caller(2, 9, is_admin=True)
    people = [Caller(2, 6), Caller(2, 7), Caller(2, 8, role="owner"), Caller(1, 6)]
    assert [await spend(weir, person) for person in people * 2].count("spent") == 2
    members = (await usage.members(weir, Params({"group_id": "2"})))["members"]
    assert {one["user_id"]: one["budgets"][0]["limit"] for one in members} == {
        "6": 1000,
        "7": 5000,
        "8": 2000,
    }
    groups = (await usage.usage(weir, Params({})))["groups"]
    assert {one["group_id"]: one["budgets"][0]["limit"] for one in groups} == {"1": 100_000, "2": 150_000}
    own = await quota(weir, people[1], "")
    assert all(part in own for part in ("2,000/5,000", "×5 (sponsors)", "/150,000", "×1.5 (home)"))
    assert "2,000/2,000" in await quota(weir, admin, "", ["8"])
    assert "2,000/2,500" in await quota(weir, admin, "grant 500", ["8"])
    assert "×1.5" in await quota(weir, admin, "set 2M")


@pytest.mark.parametrize("factor", [0, -1, "", "inf", 1001])
def test_no_factor_lifts_a_limit(factor):
    with pytest.raises(SettingsError, match=r"tiers\[0\].factor"):
        parse({"tiers": [{"users": [7], "factor": factor}]})
