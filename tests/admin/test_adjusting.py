"""Grants, resets and taking back: the preview, being applied once, and what Activity says afterwards."""

import asyncio

import pytest

from botweir import Caller
from botweir.admin.quota.command import quota
from tests.support.weirs import LADDER, spend

PRICES = [{"model": "main", "input": 1000, "output": 1000}]  # 1 for a call of 1,000 tokens


def ahead(outcome):
    return outcome["budgets"][0]["limit"], outcome["state"], outcome["held_by"] and outcome["held_by"]["rule"]


async def lines(admin, kind):
    return [note for note in (await admin.get("activity"))["notes"] if note["kind"] == kind]


async def test_a_preview_gives_the_new_limit_and_whether_calls_will_pass_and_changes_nothing(start):
    admin = await start(daily_token_limit=1000)
    await spend(admin.weir, tokens=3000)
    asked = {"group_id": "1", "dry_run": True}
    assert ahead(await admin.post("grant", amount="500", **asked)) == (1500, "stopped", "daily_token_limit")
    assert ahead(await admin.post("grant", amount="5k", **asked)) == (6000, "normal", None)
    assert ahead(await admin.post("reset", **asked)) == (4000, "normal", None)
    assert (await admin.get("activity"))["notes"] == []
    assert await spend(admin.weir) == "spent"
    assert ahead(await admin.post("grant", group_id="1", amount="5k")) == (6000, "normal", None)
    assert ahead(await admin.post("revoke", **asked)) == (1000, "stopped", "daily_token_limit")
    assert await spend(admin.weir) == "main"


async def test_a_preview_names_the_other_budget_that_still_holds_calls_back(start):
    bill = {"name": "bill", "scope": "global", "unit": "cost", "limit": 1}
    admin = await start(daily_token_limit=1000, user_daily_token_limit=1000, prices=PRICES, budgets=[bill])
    await spend(admin.weir)
    group, member = {"group_id": "1", "amount": "1k"}, {"group_id": "1", "user_id": "7", "amount": "1k"}
    assert ahead(await admin.post("grant", dry_run=True, **group)) == (2000, "stopped", "bill")
    assert ahead(await admin.post("grant", rule="bill", amount="200k")) == ("200001", "normal", None)
    assert ahead(await admin.post("grant", dry_run=True, **member)) == (2000, "stopped", "daily_token_limit")
    assert "money" in (await admin.post("grant", 400, rule="bill", amount="200k tokens"))["message"]


async def test_a_preview_tells_of_the_fallback_and_of_a_limit_of_zero(start):
    groups = [{"group_id": "2", "daily_token_limit": 0}]
    admin = await start(daily_token_limit=1000, over_limit_policy=LADDER, groups=groups)
    await spend(admin.weir, tokens=3000)
    assert (await admin.post("grant", group_id="1", amount="1", dry_run=True))["state"] == "fallback"
    assert "is 0" in (await admin.post("reset", 400, group_id="2", dry_run=True))["message"]


async def test_a_grant_to_a_share_that_the_pace_stopped_is_previewed_truly(start):
    admin = await start(monthly_budget=100, prices=PRICES, daily_token_limit=-1)
    while await spend(admin.weir) == "main":
        pass
    [stop] = await lines(admin, "spent")
    assert not stop["ended"]
    outcome = await admin.post("grant", rule="monthly_budget", amount="5000", dry_run=True)
    assert ahead(outcome) == ("5100", "normal", None)
    await admin.post("grant", rule="monthly_budget", amount="5000")
    assert (await lines(admin, "spent"))[0]["ended"]
    assert await spend(admin.weir) == "main"


async def test_a_grant_that_is_sent_again_under_its_key_is_applied_once(start):
    admin = await start(daily_token_limit=1000)
    await admin.post("grant", 400, group_id="1", amount="0", key="a")
    await asyncio.gather(*(admin.post("grant", group_id="1", amount="500", key="a") for _ in range(3)))
    assert ahead(await admin.post("grant", group_id="1", amount="500", key="a"))[0] == 1500
    assert ahead(await admin.post("grant", group_id="1", amount="500", key="b"))[0] == 2000
    assert len(await lines(admin, "grant")) == 2


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("grant", {"group_id": "1", "amount": "1k"}),
        ("reset", {"group_id": "1"}),
        ("group", {"group_id": "1", "set": {"daily_token_limit": 5000}}),
        ("settings", {"set": {"daily_token_limit": -1}}),
        ("settings", {"set": {"enabled": False}}),
    ],
)
async def test_a_stop_that_is_lifted_is_shown_as_ended(start, route, body):
    admin = await start(daily_token_limit=1000)
    for group in (1, 1):
        await spend(admin.weir, Caller(group, 7), 1500)
    await admin.post("grant", group_id="1", amount="100")  # too little
    [stop] = await lines(admin, "spent")
    assert stop["until"] and not stop["ended"]
    await admin.post(route, **body)
    [stop] = await lines(admin, "spent")
    assert (stop["until"], stop["ended"]) == (None, True)
    assert (await quota(admin.weir, Caller(1, 9, is_admin=True), "why")).endswith("现已解除。")


async def test_a_stop_for_want_of_a_fallback_ends_once_there_is_one(start):
    admin = await start(daily_token_limit=1000, over_limit_policy=LADDER | {"fallback_provider_id": "gone"})
    assert [await spend(admin.weir), await spend(admin.weir)] == ["main", "no_fallback"]
    assert not (await lines(admin, "no_fallback"))[0]["ended"]
    await admin.post("settings", set={"over_limit_policy": LADDER})
    assert (await lines(admin, "no_fallback"))[0]["ended"]


async def test_a_line_ends_with_its_time_and_a_grant_with_being_taken_back(start):
    admin = await start(daily_token_limit=1000)
    await admin.post("grant", group_id="1", amount="100")
    assert not (await lines(admin, "grant"))[0]["ended"]
    await admin.post("revoke", group_id="1")
    assert (await lines(admin, "grant"))[0]["ended"]
    assert [await spend(admin.weir), await spend(admin.weir)] == ["main", "spent"]
    admin.clock.advance(86_400)
    [stop] = await lines(admin, "spent")
    assert stop["until"] and stop["ended"]


async def test_a_budget_with_no_name_is_described_and_followed_when_rows_move(start):
    rows = [
        {"scope": "member", "limit": "9M"},
        {"scope": "global", "period": "week", "unit": "calls", "limit": 1},
    ]
    admin = await start(budgets=rows)
    assert [await spend(admin.weir), await spend(admin.weir)] == ["main", "spent"]
    await admin.post("settings", set={"budgets": rows[1:]})
    [stop] = await lines(admin, "spent")
    assert stop["reason"] == "Stopped by the whole bot's weekly call budget: 1/1 calls this week"
    assert not stop["ended"]
    await admin.post("grant", rule="budgets[0]", amount="3")
    reasons = [note["reason"] for note in (await admin.get("activity", language="zh"))["notes"]]
    assert "为机器人整体的每周调用次数额度追加 3 次" in reasons
