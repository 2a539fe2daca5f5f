"""What /quota tells a group's owner and admins."""

import pytest

from botweir import Caller
from botweir.admin.quota.command import quota
from tests.support.weirs import spend

OWNER = Caller(1, 5, role="owner")


@pytest.mark.parametrize("role", ["owner", "admin"])
async def test_they_see_their_own_group(start, role):
    weir, asker = await start(user_daily_token_limit=1000), Caller(1, 5, role=role)
    for caller in (Caller(1, 7), Caller(1, 7), Caller(2, 8), Caller(2, 8)):
        await spend(weir, caller)
    assert [line[:5] for line in (await quota(weir, asker, "排行")).splitlines()[1:]] == ["1. 7:"]
    assert "the member's daily limit: 1,000/1,000" in await quota(weir, asker, "why")
    assert await quota(weir, asker, "why", ["8"]) == "Nothing was refused there lately."


@pytest.mark.parametrize(
    "typed", ["top 2", "top group=2", "top global", "why 群=2", "why 全局", "why plugin=a"]
)
async def test_they_cannot_ask_beyond_it(start, typed):
    assert await quota(await start(), OWNER, typed) == "You can ask that only about this group."


@pytest.mark.parametrize(
    ("caller", "typed"),
    [(OWNER, "grant 5k"), (OWNER, "set -1"), (Caller(1, 5), "top"), (Caller(None, 5, role="owner"), "top")],
)
async def test_the_rest_is_for_the_bots_admins(start, caller, typed):
    assert await quota(await start(), caller, typed) == "Only the bot's admins can do that."


@pytest.mark.parametrize("scope", ["global", "user"])
async def test_a_wider_budget_shows_only_its_end(start, scope):
    weir = await start(budgets=[{"name": "bill", "scope": scope, "limit": 777}])
    await spend(weir, Caller(2, 7))
    await spend(weir, Caller(1, 7))
    why = await quota(weir, OWNER, "why")
    assert why.endswith("Held back by a budget that is shared beyond this group. Until 2027-03-11 00:00:00.")
    assert "bill: 1,000/777" in await quota(weir, Caller(1, 9, is_admin=True), "why")
