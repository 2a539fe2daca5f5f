"""Saves that meet other people's, are sent twice, or cannot work."""


def row(group_id, **fields):
    return {"group_id": group_id} | fields


async def rows_of(admin, key="groups"):
    return (await admin.get("settings"))["values"][key]


async def test_rows_merge_with_a_change_made_elsewhere(start):
    admin = await start(groups=[row("1"), row("2"), row("3")])
    seen = await rows_of(admin)
    await admin.post("group", group_id="3", set={"remark": "theirs"})
    await admin.post("group", group_id="1", set={"remark": "theirs too"})
    await admin.post("group", group_id="4", set={"remark": "new there"})
    mine = [seen[0] | {"daily_token_limit": "2k"}, seen[2], row("4", daily_token_limit="4k")]
    await admin.post("settings", 409, set={"groups": mine}, expect={"groups": seen})
    await admin.post("settings", set={"groups": mine}, expect={"groups": seen}, merge=True)
    assert [(r.group_id, r.remark, r.daily_token_limit) for r in admin.weir.settings.groups] == [
        ("1", "theirs too", 2000),
        ("3", "theirs", None),
        ("4", "new there", 4000),
    ]


async def test_one_field_changed_on_both_sides_is_stale(start):
    admin = await start(groups=[row("1")])
    seen = await rows_of(admin)
    await admin.post("group", group_id="1", set={"remark": "theirs"})
    for mine in ([seen[0] | {"remark": "mine"}], []):
        refused = await admin.post("settings", 409, set={"groups": mine}, expect={"groups": seen}, merge=True)
        assert refused["stale"] == ["groups"]


async def test_a_save_that_is_sent_again_is_applied_once_and_known_to_be(start):
    admin = await start()
    change = {
        "set": {"daily_token_limit": "2M", "budgets": [{"scope": "group", "limit": "5k"}]},
        "expect": {"daily_token_limit": 1_000_000, "budgets": []},
    }
    own = {"group_id": "1", "set": {"daily_token_limit": "3M"}, "expect": {"daily_token_limit": None}}
    for route, body in (("settings", change), ("group", own)):
        assert not (await admin.post(route, **body, merge=True, dry_run=True))["in_force"]
        await admin.post(route, **body, merge=True)
        assert (await admin.post(route, **body, merge=True, dry_run=True))["in_force"]
        await admin.post(route, **body, merge=True)
    assert (len(admin.weir.settings.budgets), len(admin.weir.settings.groups)) == (1, 1)


async def test_choices_that_cannot_work_are_refused_at_their_fields(start):
    admin = await start(groups=[row("1", context_cap=50)])
    change = {"context_cap": "16", "tiers": [{"factor": "5x"}]}
    refused = (await admin.post("settings", 400, set=change))["mistakes"]
    assert set(refused) == {"context_cap", "tiers[0].users"}
    assert "16k" in refused["context_cap"]
    refused = await admin.post("group", 400, group_id="2", set={"context_cap": 8})
    assert list(refused["mistakes"]) == ["context_cap"]
    await admin.post("group", group_id="1", set={"remark": "its old cap is no bar to this"})

    admin.weir.host.fallback_model = lambda provider: None
    change = {"monthly_budget": 200, "over_limit_policy.fallback_provider_id": "gone"}
    refused = await admin.post("settings", 400, set=change)
    assert list(refused["mistakes"]) == ["over_limit_policy.fallback_provider_id"]
