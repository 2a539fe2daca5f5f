import asyncio
import json

import pytest

from botweir import Caller
from botweir.settings.model import Settings
from tests.support.weirs import spend


async def test_a_change_is_kept_by_the_host_and_applies_at_once(start):
    admin = await start(event_limit={"capacity": 7})
    await spend(admin.weir)
    await admin.post("settings", set={"daily_token_limit": "1k", "event_limit": {"rate": 5}})
    assert await spend(admin.weir) == "spent"
    saved = admin.weir.host.saved
    assert (saved["daily_token_limit"], saved["event_limit"]["capacity"]) == (1000, 7)


async def test_mistakes_name_their_fields_and_change_nothing(start):
    admin = await start()
    change = {"enabled": False, "event_limit.rate": "fast", "budgets": [{"scope": "group", "limit": ""}]}
    refused = await admin.post("settings", 400, set=change)
    assert set(refused["mistakes"]) == {"event_limit.rate", "budgets[0].limit"}
    assert (await admin.post("settings", set=change, dry_run=True))["mistakes"] == refused["mistakes"]
    assert not (await admin.post("settings", set={"enabled": False}, dry_run=True))["saved"]
    assert admin.weir.settings.enabled
    assert not admin.weir.host.saved


async def test_a_stale_tab_is_refused_only_where_it_would_undo_another(start):
    admin = await start()
    key = "event_limit.capacity"
    await admin.post("settings", set={key: 5}, expect={key: 30})
    assert (await admin.post("settings", 409, set={key: 6}, expect={key: 30}))["stale"] == [key]
    await admin.post("settings", set={"event_limit.rate": 1}, expect={"event_limit.rate": "10"})
    assert admin.weir.settings.event_limit.capacity == 5
    await admin.post("group", group_id="1", set={"remark": "a"}, expect={"remark": ""})
    await admin.post("group", 409, group_id="1", set={"remark": "b"}, expect={"remark": ""})


async def test_a_groups_own_limit_and_its_context_cap(start):
    admin = await start(daily_token_limit="2M", groups=[{"group_id": "2", "remark": "kept"}])

    async def cap(**query):
        return (await admin.get("group", group_id="1", **query))["context_cap"]

    await admin.post("group", group_id="1", set={"daily_token_limit": "400万"})
    assert [await cap(), await cap(daily_token_limit=""), await cap(daily_token_limit="-1")] == [
        20_000,
        10_000,
        None,
    ]
    refused = await admin.post("group", 400, group_id="1", set={"daily_token_limit": "x"})
    assert list(refused["mistakes"]) == ["daily_token_limit"]
    await admin.post("group", group_id="1", set={"daily_token_limit": None})
    assert (await admin.group("1"))["budgets"][0]["limit"] == 2_000_000
    assert (await admin.group("2"))["remark"] == "kept"


async def test_the_form_has_every_setting_that_the_host_uses(start):
    admin = await start()
    assert "gateway" not in (await admin.get("settings"))["values"]
    admin.weir.host.uses_gateway_settings = True
    shown = [field["key"] for field in (await admin.get("settings"))["fields"]]
    assert shown == [key for key in Settings.model_fields if key != "watch_clients"]


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@db:6379/0",
        "rediss://me:hunter2#@x@db",
        "redis+sentinel://db/main?sentinel_password=hunter2",
        "redis+sentinel://db/main?sentinel_password=a@hunter2",
    ],
)
async def test_secrets_stay_out_and_local_settings_stay_put(start, url):
    admin = await start()
    admin.weir.host.uses_gateway_settings = True
    provider = {"id": "a", "model": "m", "base_url": "https://llm.example/hunter2/v1"}
    admin.weir.configure({"store": url, "providers": [provider]})
    assert "hunter2" not in json.dumps([await admin.get("settings"), await admin.get("status")])
    for body in ({"set": {"store": ""}}, {"set": {"gateway.llm": ""}}, {"expect": {"store": url}}):
        await admin.post("settings", 400, **body)
    await admin.post("settings", set={"enabled": False})
    assert admin.weir.settings.store == url


async def test_grants_and_resets_reopen_a_budget_and_leave_history(start):
    pool = {"name": "purse", "scope": "global", "unit": "cost", "limit": 1}
    prices = [{"model": "*", "input": 1, "output": 1}]
    admin = await start(daily_token_limit=1000, private_daily_token_limit=1, budgets=[pool], prices=prices)
    await spend(admin.weir)
    await admin.post("grant", 400, group_id="1", user="7", amount="1k")
    await admin.post("grant", 400, group_id="1", amount="-5")
    await admin.post("grant", group_id="1", amount="1k")
    assert [await spend(admin.weir), await spend(admin.weir)] == ["main", "spent"]
    await admin.post("reset", group_id="1")
    assert await spend(admin.weir) == "main"
    assert (await admin.group("1"))["used_tokens"] == 3000
    assert (await admin.post("grant", rule="purse", amount="0.1"))["budgets"][0]["limit"] == "1.1"
    await spend(admin.weir, Caller(None, 7))
    await admin.post("reset", group_id="@private", user_id="7")
    assert await spend(admin.weir, Caller(None, 7)) == "main"
    assert {"grant", "reset"} <= {note["kind"] for note in (await admin.get("activity"))["notes"]}


async def test_pickers_offer_groups_that_have_no_name(start):
    admin = await start(groups=[{"group_id": "3", "remark": "水群"}])
    for caller in (Caller(1, 7), Caller(2, 7, group_name="书"), Caller(None, 7)):
        await spend(admin.weir, caller)
    offered = (await admin.get("choices"))["group"]
    assert {group["id"]: group["label"] for group in offered} == {"1": "", "2": "书", "3": "水群"}


async def test_a_save_that_its_sender_leaves_is_still_applied(start):
    admin, written, returned = await start(), asyncio.Event(), asyncio.Event()

    async def save_settings(changed):
        written.set()
        await returned.wait()

    admin.weir.host.save_settings = save_settings
    request = asyncio.create_task(admin.post("settings", set={"daily_token_limit": 5}))
    await written.wait()
    request.cancel()
    await asyncio.wait([request])
    returned.set()
    await admin.post("settings", set={})  # waits its turn
    assert admin.weir.settings.daily_token_limit == 5
