"""Searching, sorting and filtering the lists."""

from botweir import Caller
from tests.support.weirs import spend

PRICES = [{"model": "main", "input": 1, "output": 1}, {"model": "dear", "input": 500, "output": 500}]


async def ids(admin, **query):
    return [group["group_id"] for group in (await admin.get("usage", **query))["groups"]]


async def test_every_list_follows_the_measure(start):
    admin = await start(prices=PRICES)
    await spend(admin.weir, Caller(1, "wordy"), 9000)
    await spend(admin.weir, Caller(1, "dear"), 100, "dear")
    for _ in range(2):
        await spend(admin.weir, Caller(1, "busy"), 10, "small")
    for unit, user, model in (
        ("tokens", "wordy", "main"),
        ("cost", "dear", "dear"),
        ("calls", "busy", "small"),
    ):
        assert (await admin.get("members", group_id="1", sort=unit))["members"][0]["user_id"] == user
        history = await admin.get("history", unit=unit)
        assert history["models"][0]["name"] == history["bars"][-1]["parts"][0]["name"] == model
    assert (await admin.get("calls", group_id="1", order="cost"))["calls"][0]["model"] == "dear"


async def test_the_next_to_run_out_comes_first_and_states_can_be_picked(start):
    monthly = {"scope": "group", "period": "month", "limit": 10_000, "groups": ["month"]}
    admin = await start(daily_token_limit=10_000, budgets=[monthly])
    # By noon on the 10th, 90% of a month lasts another day, and 70% of a day five hours.
    admin.clock.advance(-86_400)
    await spend(admin.weir, Caller("month", 7), 9000)
    admin.clock.advance(86_400)
    for group, tokens in {"stopped": 10_000, "day": 7000, "calm": 100}.items():
        await spend(admin.weir, Caller(group, 7), tokens)
    assert await ids(admin, sort="time_left") == ["day", "month", "calm", "stopped"]
    assert await ids(admin, state="stopped") == ["stopped"]
    assert await ids(admin, state="normal", sort="id", limit="2") == ["day", "calm"]


async def test_an_idle_group_or_member_is_found_and_a_made_up_group_is_not(start):
    admin = await start()
    await spend(admin.weir, Caller(4242, 7, nickname="Flora"))
    admin.weir.activity.add("event", "event_limit", "77")
    admin.weir.activity.flush()
    admin.clock.advance(3 * 86_400)
    assert await ids(admin) == []
    assert await ids(admin, search="424") == ["4242"]
    known = [
        (await admin.get("usage", group_id=each))["known"] for each in ("", "4242", "77", "@private", "5")
    ]
    assert known == [2, 1, 1, 1, 0]
    found = await admin.get("members", group_id="4242", search="flo")
    assert ([member["user_id"] for member in found["members"]], found["people"]) == (["7"], 0)


async def test_activity_is_found_by_its_words_in_either_language_and_by_a_refused_nickname(start):
    admin = await start(daily_token_limit=1000)
    await spend(admin.weir)
    assert await spend(admin.weir, Caller(1, 8, nickname="阿花", group_name="读书会")) == "spent"
    admin.weir.activity.add("event", "event_limit", "3")
    for search in ("group's daily limit", "群每日上限", "1,000/1,000", "阿花", "读书会"):
        notes = (await admin.get("activity", search=search))["notes"]
        assert [(note["kind"], note["nickname"]) for note in notes] == [("spent", "阿花")], search


async def test_activity_says_when_there_is_more(start):
    admin = await start()
    for user in range(352):
        admin.weir.activity.add("event", "event_limit", "1", str(user))
        admin.weir.activity.flush()
    for query in ({}, {"search": "flood"}):
        answers = [await admin.get("activity", limit=limit, **query) for limit in ("300", "352")]
        assert [(len(answer["notes"]), answer["more"]) for answer in answers] == [(300, True), (352, False)]
