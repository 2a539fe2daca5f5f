"""A grant raises one budget, never one of 0, and can be taken back."""

import json

import pytest

from botweir import Caller, Weir
from botweir.admin.api.routes import AdminApi
from botweir.admin.quota.command import quota
from botweir.testing import ManualClock
from tests.support.weirs import spend

ADMIN = Caller(1, 9, is_admin=True)


@pytest.fixture(params=["sqlite", "redis"])
async def start(request, tmp_path):
    store = request.getfixturevalue("redis_server").fresh_url() if request.param == "redis" else ""
    running = []

    async def start(**settings):
        if running:
            await running.pop().close()
        settings = {"store": store, "timezone": "UTC", "language": "en", "daily_token_limit": 1000} | settings
        running.append(Weir(settings, tmp_path, clock=ManualClock()))
        await running[0].open()
        return running[0]

    yield start
    await running[0].close()


async def ask(weir, method, route, **values):
    query, body = (values, b"") if method == "GET" else ({}, json.dumps(values).encode())
    reply = await AdminApi(weir).handle(method, route, query, body)
    return reply.status, json.loads(reply.body)


async def limits(weir):
    """As admission sees them, which the dashboard must show too."""
    _, usage = await ask(weir, "GET", "usage", group_id="1")
    shown = {budget["rule"]: budget["limit"] for budget in usage["groups"][0]["budgets"] + usage["pools"]}
    assert shown == {r.budget.rule: r.limit for r in await weir.admission.readings(Caller(1, 7))}
    return shown


@pytest.mark.parametrize("rule", ["daily_token_limit", "a", "b", "pool"])
async def test_a_grant_raises_only_the_chosen_rule(start, rule):
    rows = [{"name": name, "scope": "group", "limit": 1000} for name in "ab"]
    rows.append({"name": "pool", "scope": "global", "groups": ["1"], "limit": 1000})
    weir = await start(budgets=rows)
    await spend(weir)
    await ask(weir, "POST", "grant", group_id="1", rule=rule, amount=500)
    weir = await start(budgets=rows)
    assert await limits(weir) == dict.fromkeys(("daily_token_limit", "a", "b", "pool"), 1000) | {rule: 1500}
    assert await spend(weir) == "spent"
    for other in ("daily_token_limit", "a", "b", "pool"):
        await ask(weir, "POST", "reset", group_id="1", rule=other)
    assert [await spend(weir), await spend(weir)] == ["main", "spent"]


async def test_a_row_does_not_inherit_the_daily_limits_grant(start):
    await (await start()).grants.grant(Caller(1), 10**6)
    weir = await start(daily_token_limit=-1, budgets=[{"name": "a", "scope": "group", "limit": 1000}])
    assert await limits(weir) == {"a": 1000}


async def test_a_limit_of_0_allows_nothing_whatever_was_granted(start):
    await quota(await start(), ADMIN, "grant 200m")
    weir = await start(daily_token_limit=0)
    assert (await spend(weir), await limits(weir)) == ("spent", {"daily_token_limit": 0})
    for words in ("grant 5k", "reset"):
        assert "Raise the limit first" in await quota(weir, ADMIN, words)
    assert "Done" in await quota(weir, ADMIN, "revoke")
    assert await limits(await start()) == {"daily_token_limit": 1000}


async def test_a_grant_is_taken_back_once(start):
    weir = await start()
    await spend(weir)
    await quota(weir, ADMIN, "grant 200m")
    assert [(await ask(weir, "POST", "revoke", group_id="1"))[0] for _ in range(2)] == [200, 400]
    weir = await start()
    assert (await spend(weir), await limits(weir)) == ("spent", {"daily_token_limit": 1000})
    _, activity = await ask(weir, "GET", "activity", show="changes")
    assert activity["notes"][0]["reason"] == "200,000,000 tokens taken back from the group's daily limit"


async def test_the_whole_bots_grant_is_taken_back_from_the_budgets_that_have_one(start):
    rows = [{"scope": "global", "limit": 5000}, {"scope": "global", "unit": "calls", "limit": 5}]
    weir = await start(budgets=rows)
    await quota(weir, ADMIN, "grant 20calls global")
    assert await quota(weir, ADMIN, "撤回 全局") == "Done.\nThe whole bot: today 0/5 calls"
    assert "Nothing has been granted" in await quota(weir, ADMIN, "revoke global")
