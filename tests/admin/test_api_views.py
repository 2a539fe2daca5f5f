import random
from itertools import product

import pytest

from botweir import Caller, Usage
from botweir.budget.meters import Call
from botweir.budget.rules import PERSONAL
from botweir.budget.verdict import strictest
from botweir.common.text import Text
from botweir.host import Choice
from tests.support.weirs import LADDER, spend

HOUR, DAY = 3600, 86_400
PRICES = [{"model": "main", "input": "0.1", "cached": "0.01", "output": "0.2"}]


async def test_groups_climb_the_ladder_and_configured_ones_show_without_spend(start):
    rows = [{"group_id": "4", "remark": "水群"}]
    admin = await start(daily_token_limit=10_000, over_limit_policy=LADDER, groups=rows)
    for group, tokens in ((1, 9999), (2, 10_000), (3, 20_000)):
        await spend(admin.weir, Caller(group, 7, group_name=f"g{group}"), tokens)
    await spend(admin.weir, Caller(None, 7), 5)
    usage = await admin.get("usage")
    assert [
        (g["group_id"], g["name"], g["remark"], g["used_tokens"], g["state"]) for g in usage["groups"]
    ] == [
        ("3", "g3", "", 20_000, "stopped"),
        ("2", "g2", "", 10_000, "fallback"),
        ("1", "g1", "", 9999, "normal"),
        ("4", "", "水群", 0, "normal"),
    ]
    assert [row["group_id"] for row in usage["others"]] == ["@private"]
    assert usage["total"]["used_tokens"] == 40_004
    page = await admin.get("usage", search="Ｇ", sort="id", limit="2")
    assert ([group["group_id"] for group in page["groups"]], page["found"]) == (["1", "2"], 3)
    assert page["states"] == {"normal": 2, "fallback": 1, "stopped": 1}
    assert (await admin.get("usage", sort="fullness"))["groups"] == usage["groups"]


async def test_groups_sort_by_each_measure_and_a_grant_counts_in_state_and_fullness(start):
    prices = [*PRICES, {"model": "dear", "input": 100, "output": 100}]
    admin = await start(daily_token_limit=1000, prices=prices)
    for group, tokens, model in ((10, 1000, "main"), (9, 500, "main"), (100, 10, "dear")):
        await spend(admin.weir, Caller(group, 7), tokens, model)
    await admin.post("grant", group_id="10", amount=2000)
    orders = {"tokens": "10 9 100", "cost": "100 10 9", "fullness": "9 10 100", "id": "9 10 100"}
    for sort, order in orders.items():
        usage = await admin.get("usage", sort=sort)
        assert [group["group_id"] for group in usage["groups"]] == order.split()
    assert usage["states"] == {"normal": 3, "fallback": 0, "stopped": 0}


async def test_a_missing_fallback_and_a_spent_pool_both_show_as_stopped(start):
    pool = {"name": "all", "scope": "global", "period": "month", "unit": "calls", "limit": 3}
    ladder = LADDER | {"fallback_provider_id": "gone"}
    admin = await start(daily_token_limit=1000, over_limit_policy=ladder, budgets=[pool])
    await spend(admin.weir, Caller(1, 7), 1000)
    await spend(admin.weir, Caller(2, 7), 1)
    assert [(await admin.group(g))["state"] for g in "12"] == ["stopped", "normal"]
    await spend(admin.weir, Caller(2, 7), 1)
    assert (await admin.group("2"))["state_rule"] == "all"
    assert (await admin.get("usage"))["pools"][0]["used"] == 3


async def test_every_level_shown_is_the_one_that_admission_judges_by(start):
    budgets = [
        {"scope": scope, "period": period, "unit": unit, "limit": 10**6} | narrowed
        for scope in ("group", "member", "user")
        for period, unit in (("week", "tokens"), ("month", "cost"), ("day", "calls"))
        for narrowed in ({}, {"models": ["main"]}, {"groups": ["1"]})
    ]
    admin = await start(budgets=budgets, prices=[*PRICES, {"model": "b", "input": 1, "output": 1}])
    for _ in range(2):
        admin.clock.advance(DAY)
        for group, user, model in ((1, 7, "main"), (1, 8, "b"), (2, 7, "main"), (1, 7, "b")):
            await spend(admin.weir, Caller(group, user), 100 * group + user, model)
    await admin.post("grant", group_id="1", user_id="7", amount=5)
    members = (await admin.get("members", group_id="1"))["members"]
    shown = (await admin.group("1"))["budgets"] + members[0]["budgets"]
    scale = {"cost": 10**9, "tokens": 1, "calls": 1}
    assert {b["rule"]: (round(float(b["used"]) * scale[b["unit"]]), int(b["granted"])) for b in shown} == {
        r.budget.rule: (r.level.used, r.level.granted)
        for r in await admin.weir.admission.readings(Caller(1, 7))
    }


@pytest.mark.parametrize("seed", range(12))
async def test_rows_that_are_worked_out_together_equal_each_one_alone(start, seed):
    rng = random.Random(seed)
    groups, users = ["1", "2", "3", "4", "5"], ["6", "7", "8", "9"]

    def some(ids):
        return rng.sample([*ids, *(f"telegram:{name}" for name in ids)], rng.choice((0, 0, 1, 3)))

    budgets = [
        {"scope": scope, "period": rng.choice(("day", "week")), "limit": rng.randrange(2000)}
        | {"groups": some(groups) * (scope != "private"), "users": some(users)}
        | {"models": rng.choice(([], [], ["main"]))}
        for scope in rng.choices(("global", "group", "group", "member", "user", "private"), k=4)
    ]
    admin = await start(
        daily_token_limit=900,
        user_daily_token_limit=300,
        private_daily_token_limit=300,
        qq_platform_names=rng.choice((["aiocqhttp"], ["aiocqhttp", "telegram"])),
        limited_groups=some(groups),
        admins=[rng.choice(users)],
        exempt_users=some(users),
        groups=[
            {"group_id": group, "daily_token_limit": rng.choice((None, 0, 500))} for group in some(groups)
        ],
        budgets=budgets,
    )
    weir, now = admin.weir, admin.weir.clock.now()
    day, callers = weir.rules.calendar.window("day", now).start, {}
    for group, user, platform in product([*groups, None], users, ("", "telegram")):
        caller = Caller(group, user, platform=platform)
        callers[caller.account, caller.user] = caller
        callers[caller.account, ""] = Caller(group, platform=platform) if group else Caller(caller.account)
    calls = [
        Call(str(n), now, day, *who, rng.choice(("main", "b")), "chat", rng.randrange(400), 0, 0, None)
        for n, who in enumerate(callers)
        if who[1]
    ]
    await weir.store.book("all", calls)
    for caller in rng.sample(list(callers.values()), 8):
        for budget in weir.rules.budgets(caller, now)[:1]:
            await weir.store.grant(budget.meter, 200)

    usage = await admin.get("usage")
    rows = {(row["group_id"], ""): row for row in usage["groups"] + usage["others"]}
    for account in {account for account, _ in callers}:
        members = (await admin.get("members", group_id=account))["members"]
        rows |= {(account, row["user_id"]): row for row in members}
    for (account, user), caller in callers.items():
        covering = [b for b in weir.rules.budgets(caller, now) if not user or b.scope in PERSONAL]
        readings, row = await weir.read(covering), rows[account, user]
        assert [(b["rule"], b["mode"], b["used"], b["limit"], b["state"]) for b in row["budgets"]] == [
            (r.budget.rule, r.budget.mode, r.level.used, r.limit, r.state)
            for r in readings
            if r.budget.scope != "global"
        ]
        deciding = strictest(r for r in readings if not r.budget.meter.models)
        assert row["state"] == (deciding.state if deciding else "normal")


async def test_who_spent_a_weekly_budget_yesterday_is_still_listed_as_stopped(start):
    admin = await start(budgets=[{"scope": s, "period": "week", "limit": 500} for s in ("group", "member")])
    await spend(admin.weir)
    admin.clock.advance(DAY)
    group, [member] = await admin.group("1"), (await admin.get("members", group_id="1"))["members"]
    assert (group["used_tokens"], group["state"], member["state"]) == (0, "stopped", "stopped")


async def test_observed_budgets_and_other_platforms_stop_nobody(start):
    admin = await start(daily_token_limit=10, observe={"daily_token_limit": True})
    for caller in (Caller(1, 7, nickname="阿花"),) * 2 + (Caller(1, 7, platform="telegram"),):
        await spend(admin.weir, caller)
    assert (await admin.group("1"))["state"] == "normal"
    assert (await admin.group("telegram:1"))["budgets"] == []
    activity = await admin.get("activity", language="zh")
    [note] = activity["notes"]
    assert (note["kind"], note["observed"], note["nickname"]) == ("spent", True, "阿花")
    assert note["reason"].startswith("仅观察")
    assert activity["counts"] == {"observed_spent": 1}


async def test_the_pace_says_when_a_budget_runs_out(start):
    admin = await start(daily_token_limit=9000)
    await spend(admin.weir, Caller(1, 7), 6000)
    await spend(admin.weir, Caller(2, 7), 4000)
    assert (await admin.group("1"))["budgets"][0]["runs_out_at"] == admin.weir.clock.now() + 6 * HOUR * 1000
    assert (await admin.group("2"))["budgets"][0]["runs_out_at"] is None


async def test_members_and_their_calls(start):
    admin = await start(user_daily_token_limit=600, prices=PRICES)
    for tokens in (100, 300, 200):
        admin.clock.advance(1)
        await spend(admin.weir, Caller(1, 7, nickname="阿花", text="长" * 30), Usage(tokens))
    await spend(admin.weir, Caller(1, 8), 10, "unpriced")
    first, second = (await admin.get("members", group_id="1"))["members"]
    assert (first["nickname"], first["state"], first["cost"]) == ("阿花", "stopped", "0.00006")
    assert (second["state"], second["guessed_cost"], second["cost"]) == ("normal", "0.00049", "0.00049")

    async def sizes(**query):
        page = await admin.get("calls", group_id="1", user_id="7", **query)
        assert {call["excerpt"] for call in page["calls"]} == {"长" * 20}
        return [call["used_tokens"] for call in page["calls"]], page["more"]

    assert await sizes() == ([200, 300, 100], False)
    assert await sizes(order="tokens", limit="2") == ([300, 200], True)
    assert await sizes(order="tokens", ascending="true", offset="2") == ([300], False)


@pytest.mark.parametrize(
    ("query", "step", "bars", "tokens"),
    [
        ({"range": "24h"}, "hour", 24, 1),
        ({"range": "7d"}, "day", 7, 11),
        ({"range": "30d"}, "day", 30, 111),
        ({"range": "all"}, "week", 30, 1111),
        ({"from": "2027-09-24", "to": "2027-09-24"}, "hour", 25, 10),
        ({"from": "2026-01-01", "to": "2027-12-31"}, "month", 24, 1111),
    ],
)
async def test_history_adds_up_in_every_range(start, query, step, bars, tokens):
    admin = await start(timezone="Asia/Shanghai", refresh_time="04:30")
    for days, amount, purpose in ((0, 1000, "chat"), (180, 100, "tool"), (18, 10, "chat"), (3, 1, "chat")):
        admin.clock.advance(days * DAY)
        await spend(admin.weir, tokens=amount, model=f"m{amount}", purpose=purpose)
        await spend(admin.weir, Caller(2, 7), 5)
    for by in ("model", "purpose"):
        history = await admin.get("history", group_id="1", by=by, **query)
        assert (history["step"], len(history["bars"]), history["total_tokens"]) == (step, bars, tokens)
        for key in ("bars", "models", "purposes", "top_groups"):
            assert sum(row["used_tokens"] for row in history[key]) == tokens


async def test_status_carries_problems_and_progress(start):
    admin = await start()
    admin.weir.problems.report("disk", Text("full", "满了"))
    admin.weir.progress["import"] = (Text("Importing", "导入中"), 3, 10)
    status = await admin.get("status", language="zh")
    assert status["problems"] == [{"key": "disk", "message": "满了"}]
    assert status["progress"] == [{"key": "import", "message": "导入中", "done": 3, "total": 10}]
    assert status["store"] == {"kind": "sqlite", "healthy": True}


@pytest.mark.parametrize(
    ("route", "query", "named"),
    [
        ("members", {}, "group_id"),
        ("history", {"range": "year"}, "range"),
        ("history", {"from": "yesterday", "to": "2027-01-01"}, "from"),
        ("history", {"from": "2027-01-02", "to": "2027-01-01"}, "first date"),
        ("history", {"from": "2000-01-01", "to": "2999-01-01"}, "100 years"),
        ("calls", {"group_id": "1", "limit": "-1"}, "limit"),
        ("export", {"table": "secrets"}, "table"),
    ],
)
async def test_a_bad_question_names_its_fault(start, route, query, named):
    assert named in (await (await start()).get(route, 400, **query))["message"]


async def test_unknown_routes_and_unreadable_bodies(start):
    api = (await start()).api
    assert (await api.handle("GET", "nothing", {})).status == 404
    assert (await api.handle("GET", "grant", {})).status == 405
    for body in (b"", b"[]", b"\xff", b"[" * 100_000):
        assert (await api.handle("POST", "settings", {}, body)).status == 400
    assert (await api.handle("POST", "settings", {}, b" " * 9_000_000)).status == 413


async def test_an_old_refusal_is_found_behind_newer_lines(start):
    admin = await start(daily_token_limit=1000, groups=[{"group_id": "1", "remark": "水群"}])
    for _ in range(2):
        await spend(admin.weir, Caller(1, 7, nickname="Flora"))
    admin.weir.activity.flush()
    admin.clock.advance(60)
    admin.weir.activity.add("event", "event_limit", "3", observed=True)
    for user in range(20):
        admin.weir.activity.add("fallback", "daily_token_limit", "2", str(user))
    queries = [{"show": "refusals"}, {"search": "水群"}, {"search": "ＦＬＯＲ"}]
    for query in queries:
        notes = (await admin.get("activity", limit="5", **query))["notes"]
        assert [(note["kind"], note["nickname"]) for note in notes] == [("spent", "Flora")]
    for show, kinds in {"changes": ["fallback"] * 5, "observed": ["event"]}.items():
        assert [n["kind"] for n in (await admin.get("activity", limit="5", show=show))["notes"]] == kinds


async def test_top_groups_are_the_top_in_the_measure_asked_for(start):
    admin = await start(prices=[*PRICES, {"model": "dear", "input": 100, "output": 100}])
    for group in range(1, 12):
        await spend(admin.weir, Caller(group, 7), 1000 + group)
    await spend(admin.weir, Caller(20, 7), 100, "dear")
    for _ in range(2):
        await spend(admin.weir, Caller(30, 7), 10)
    for unit, first in {"tokens": "11", "cost": "20", "calls": "30"}.items():
        assert (await admin.get("history", unit=unit))["top_groups"][0]["group_id"] == first


async def test_a_name_cut_inside_an_emoji_does_not_break_the_answer(start):
    async def groups():
        return [Choice("1", "水群\ud83d")]

    admin = await start()
    admin.weir.host.groups = groups
    assert (await admin.get("choices"))["group"] == [{"id": "1", "label": "水群?"}]


async def test_a_name_that_only_the_host_knows_is_shown_and_found_in_every_view(start):
    async def groups():
        return [Choice("1", "读书会")]

    admin = await start(daily_token_limit=1000)
    admin.weir.host.groups = groups
    assert [await spend(admin.weir), await spend(admin.weir)] == ["main", "spent"]
    await admin.get("choices")
    for route, table in {"usage": "groups", "history": "top_groups", "activity": "notes"}.items():
        assert [row["name"] for row in (await admin.get(route, search="读书"))[table]] == ["读书会"]


async def test_private_chats_are_capped_one_by_one_and_never_as_a_whole(start):
    admin = await start()
    for user in (7, 8, 9):
        await spend(admin.weir, Caller(None, user), 400_000)
    [private] = (await admin.get("usage"))["others"]
    assert (private["used_tokens"], private["state"], private["budgets"]) == (1_200_000, "normal", [])
    await admin.post("grant", 400, group_id="@private", amount="1k")
