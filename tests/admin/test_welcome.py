"""The first set-up: when it is due, and what it says that a budget buys."""

import zipfile
from pathlib import Path

import pytest

from botweir import Caller

PRICES = [{"model": "main", "input": 2, "output": 10}, {"model": "small", "input": 1, "output": 5}]


async def is_due(admin):
    return (await admin.get("welcome"))["due"]


async def test_it_is_due_once_even_across_a_restart(start):
    admin = await start(language="en", admins=["9"])
    assert await is_due(admin)
    await admin.post("welcome")
    await admin.weir.close()
    assert not await is_due(await start())


@pytest.mark.parametrize("settings", [{"daily_token_limit": "2M"}, {"event_limit": {"rate": 5}}])
async def test_it_is_not_due_where_there_are_settings(start, settings):
    assert not await is_due(await start(**settings))


async def test_it_is_due_after_a_new_bots_first_calls(start):
    admin = await start()
    async with admin.weir.meter(Caller("1", "7"), "main", "hi") as call:
        call.report({"prompt_tokens": 40, "completion_tokens": 2})
    await admin.weir.close()
    assert await is_due(await start())


@pytest.mark.parametrize("folder", ["killed", "backup"])
async def test_it_is_not_due_after_an_upgrade_of_a_bot_in_use(start, tmp_path, folder):
    with zipfile.ZipFile(Path(__file__).parents[1] / "store" / "format_1" / "stored.zip") as archive:
        for name in archive.namelist():
            if name.startswith(f"{folder}/ledger.db"):
                (tmp_path / Path(name).name).write_bytes(archive.read(name))
    assert not await is_due(await start())


async def test_with_no_history_a_reply_is_assumed_and_the_cap_sets_its_size(start):
    admin = await start(prices=PRICES)
    asked = {"monthly_budget": "310", "context_cap": "8k", "model": "main"}
    found = await admin.get("estimate", **asked)
    assert (found["prompt"], found["replies_lately"]) == (8000, None)
    assert [(row["cost"], row["guessed"]) for row in found["models"]] == [("0.019", False)]
    assert found["models"][0]["replies"] == int(float(found["a_day"]) / 0.019)
    assert (await admin.get("estimate", **asked | {"model": "mystery"}))["models"][0]["guessed"]
    assert (await admin.get("estimate", **asked | {"monthly_budget": "lots"}))["a_day"] is None


async def test_history_gives_the_size_of_a_reply_and_what_is_spent_beside_it(start):
    admin = await start(prices=PRICES)
    for purpose in ["chat"] * 20 + ["tool"] * 10:
        async with admin.weir.meter(Caller("1", "7"), "main", "hi", purpose=purpose) as call:
            call.report({"prompt_tokens": 4000, "completion_tokens": 200})
    found = await admin.get("estimate", monthly_budget="300", context_cap="16k", model="small")
    assert (found["prompt"], found["output"], found["replies_lately"]) == (4000, 200, 20)
    assert [(row["model"], row["cost"]) for row in found["models"]] == [("small", "0.01"), ("main", "0.015")]
