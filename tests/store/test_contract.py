"""What every store does."""

import asyncio
import random
from collections import Counter
from itertools import pairwise

import pytest

from botweir.budget.meters import Claim, Level
from botweir.common.text import BotweirError
from botweir.store.base import HOLD_LIFE_MS, ActivityLine, Retention, Totals, Value
from tests.support.qq import until
from tests.support.stores import DAY, FOREVER, HOUR, NOON, TODAY, call, is_on_disk, meter, tokens, used

GROUP, MEMBER = meter(), meter(users=("u",))


@pytest.fixture(params=["sqlite", "redis", "valkey"])
async def store(request, stores):
    if request.param != "sqlite":
        stores.url = request.getfixturevalue(f"{request.param}_server").fresh_url()
    store = await stores.open()
    yield store
    assert not store.problems


def add_one(values, now):
    return [Value(str(int(value or 0) + 1), now + DAY) for value in values], list(values)


async def test_a_hold_takes_every_claim_or_none(store):
    assert await store.hold("a", [Claim(GROUP, 60, 100), Claim(MEMBER, 60, 50)]) == (True, [Level()] * 2)
    refused = await store.hold("b", [Claim(GROUP, 60, 100), Claim(MEMBER, 60, 50)])
    assert refused == (False, [Level(held=60, largest=60)] * 2)
    assert (await store.hold("c", [Claim(MEMBER, 1, None)]))[0]
    for call_id in "aabc":
        await store.release(call_id)
    assert await store.levels([GROUP, MEMBER]) == [Level()] * 2
    assert GROUP in store.changes


async def test_a_burst_of_holds_stops_at_the_limit(store):
    outcomes = await asyncio.gather(*(store.hold(str(n), [Claim(GROUP, 10, 95)]) for n in range(200)))
    assert sorted(levels[0].held for taken, levels in outcomes if taken) == list(range(0, 100, 10))


async def test_the_largest_hold_is_left_out_whenever_it_came(store):
    for call_id, amount in (("small", 30), ("huge", 5000), ("next", 60)):
        assert (await store.hold(call_id, [Claim(GROUP, amount, 100)]))[0]
    assert await store.hold("x", [Claim(GROUP, 10, 100)]) == (False, [Level(held=5090, largest=5000)])
    assert not (await store.hold("x", [Claim(GROUP, 9000, 100)]))[0]
    await store.release("huge")
    assert await store.hold("x", [Claim(GROUP, 9000, 100)]) == (True, [Level(held=90, largest=60)])


async def test_a_call_settles_once_even_if_cancelled_and_raises_unclaimed_meters(store):
    line, others = call(30), [meter((), unit="cost"), meter(models=("main",), unit="calls"), meter(("h",))]
    await store.levels(others)
    await store.hold(line.id, [Claim(GROUP, 500, 100)])
    task = asyncio.create_task(store.settle(line, [GROUP]))
    await asyncio.sleep(0)
    task.cancel()
    await until(lambda: GROUP in store.changes)
    assert await store.settle(line, [GROUP, *others]) == [Level(30), Level(60), Level(1), Level(0)]


async def test_a_cancelled_hold_leaves_nothing(store):
    for turns in range(8):
        task = asyncio.create_task(store.hold("a", [Claim(GROUP, 5, 100)]))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        await store.release("a")
    assert await store.hold("b", [Claim(GROUP, 5, 1)]) == (True, [Level()])


async def test_holds_expire_unless_renewed(store, stores):
    await store.hold("kept", [Claim(GROUP, 1, None)])
    await store.hold("lost", [Claim(GROUP, 10, None)])
    stores.steady += HOLD_LIFE_MS / 1000 - 1
    await store.renew(["kept", "unknown"])
    stores.steady += 2
    await until(lambda: GROUP in store.changes)
    assert await store.levels([GROUP]) == [Level(held=1, largest=1)]


async def test_meters_first_used_amid_writes_miss_nothing_and_count_nothing_twice(store):
    meters = [meter(end=TODAY + DAY + n) for n in range(60)]

    async def work(n):
        for _ in range(n):
            await asyncio.sleep(0)
        booking = store.book(f"b{n % 30}", [call(1000)])
        await asyncio.gather(store.settle(call(1), []), store.levels([meters[n]]), booking)

    await asyncio.gather(*map(work, range(60)))
    assert await store.levels(meters) == [Level(30_060)] * 60


async def test_everything_survives_a_reload_and_checkpoints_are_booked(store, stores):
    settled, released = call(5), call(70)
    for line in (settled._replace(input=900), released, call(1000, estimated=True)):
        store.checkpoint(line)
    await store.settle(settled, [])
    await store.release(released.id)
    await store.grant(GROUP, 7)
    await store.update(["k\ud800\0"], add_one)
    await store.update(["brief"], lambda _, now: ([Value("x", now + 59_000)], None))
    assert await store.book("batch", [call(20)])
    assert await used(store) == 25
    for _ in range(2):
        await store.close()
        store = await stores.open()
        assert await store.levels([GROUP]) == [Level(1025, 0, 7)]
    assert await store.grants(NOON) == {GROUP: 7}
    assert await store.grants(NOON + DAY) == {}
    assert await store.update(["k\ud800\0", "brief"], lambda values, _: (None, list(values))) == ["1", "x"]
    assert not await store.book("batch", [call(20)])


async def test_twin_meters_count_the_same_calls_and_keep_their_own_grants_and_holds(store):
    twin = GROUP._replace(twin=1)
    await store.settle(call(5), [])
    await store.grant(twin, 7)
    await store.grant(twin, -3)
    await store.hold("a", [Claim(GROUP, 2, None)])
    assert await store.levels([GROUP, twin]) == [Level(5, 2, 0, 2), Level(5, 0, 4)]
    assert await store.grants(NOON) == {twin: 4}


async def test_a_second_store_on_the_folder_is_refused(store, stores):
    with pytest.raises(BotweirError, match="Another botweir process"):
        await stores.open()


async def test_updates_are_atomic_and_values_expire(store):
    await asyncio.gather(*(store.update(["a", "b"][: 1 + n % 2], add_one) for n in range(100)))
    assert await store.update(["a", "b", "c"], add_one) == ["100", "50", None]
    await store.update(["a"], lambda _, now: ([Value("gone", now)], None))
    assert await store.update(["a"], add_one) == [None]


async def test_odd_text_and_absurd_numbers_break_nothing(store):
    odd = "a\ud800\0'\"{}"
    for size in (10**30, -5):
        line = call(size, account=odd, user=odd, model=odd, excerpt=odd, nickname=odd, group_name=odd)
        await store.settle(line, [meter((odd,))])
    assert await store.book(odd, [call(10**30) for _ in range(200)])
    store.add_activity([ActivityLine(NOON, odd, odd, odd, odd, 10**30, 1, odd)])
    assert await used(store, meter((odd,))) == await used(store, meter((odd,), (odd,))) == 10**12
    assert await used(store, meter(unit="cost")) > 10**18
    assert len(await store.reports.calls(odd, odd, 0)) == 2
    assert await tokens(store) == 201 * 10**12
    assert len(await store.reports.activity()) == 1


async def test_sums_equal_those_of_the_calls_for_any_range(store):
    rng = random.Random(1)
    lines = []
    for _ in range(3000):
        at, reset = NOON - int(rng.expovariate(1 / (40 * DAY))), rng.choice([0, 16_200_000, 65_700_000])
        who = {"account": rng.choice("gh"), "user": rng.choice("uvw"), "model": rng.choice(["Main", "Ünï"])}
        who |= {"purpose": rng.choice(["chat", "tool"]), "plugin": rng.choice(["", "画图", "p/q"])}
        lines.append(call(rng.randrange(999), at, day_start=at - (at - reset) % DAY, **who))
    await store.book("past", lines[20:])
    for line in lines[:20]:
        await store.settle(line, [])
    for _ in range(60):
        edges = sorted(rng.choice(lines).at + rng.choice([0, 1, -HOUR]) for _ in range(4))
        filters = (rng.choice([(), (one,), (one, two)]) for one, two in ("gh", "uv", ("ünï", "main")))
        wanted = meter(*filters, "tokens", edges[0], edges[2])._replace(
            purposes=rng.choice([(), ("tool",)]), plugins=rng.choice([(), ("画图",), ("", "p/q")])
        )
        assert await used(store, wanted) == sum(line.tokens for line in lines if wanted.counts(line))

        def truth(by, start, end, account):
            sums = Counter()
            for line in lines:
                if start <= line.at < end and account in ("", line.account):
                    sums[getattr(line, by)] += line.tokens
            return dict(sums)

        by, account = (
            rng.choice(["account", "account", "user", "purpose", "plugin"]),
            rng.choice(["", "", "g"]),
        )
        found = await store.reports.totals(by, edges[0], edges[3], account)
        assert {name: t.tokens for name, t in found.items()} == truth(by, edges[0], edges[3], account)
        label = rng.choice(["model", "purpose", "plugin"])
        bars = await store.reports.series(label, edges, account)
        assert [{name: t.tokens for name, t in bar.items()} for bar in bars] == [
            truth(label, *pair, account) for pair in pairwise(edges)
        ]


async def test_calls_and_names(store):
    first = call(
        9, NOON, nickname="旧", group_name="水群", excerpt="hi", cost=None, estimated=True, trimmed=4
    )._replace(plugin="draw", inferred=True)
    await store.book("b", [call(3, NOON + 1, nickname="新"), first, call(5, NOON + 2, user="v")])
    reports = store.reports
    assert [line.tokens for line in await reports.calls("g", None, 0)] == [5, 3, 9]
    assert await reports.calls("g", "u", 0, order="tokens", limit=1) == [first._replace(nickname="新")]
    assert [line.tokens for line in await reports.calls("g", "u", 0, descending=False, offset=1)] == [3]
    assert await reports.totals("account", 0, FOREVER) == {"g": Totals(3, 17, 0, 0, 16, 9, 4, 1, 1)}
    assert (await reports.group_names(), await reports.nicknames("g")) == ({"g": "水群"}, {"u": "新"})
    assert await reports.names([("g", "u"), ("g", ""), ("h", "u")]) == {("g", "u"): "新"}
    assert await reports.span() == (NOON, NOON + 2)


async def test_purging_removes_excerpts_and_lowers_no_counter(store, stores):
    old = TODAY - 3 * DAY
    for n in range(300):
        await store.settle(call(1, old + n, excerpt="a-private-remark", nickname="nick"), [])
    await store.settle(call(1000, old + 40 * 60_000), [])
    await store.purge(Retention(TODAY + 2 * DAY, old))
    assert await store.reports.calls("g", None, 0) == []
    assert not is_on_disk(b"a-private-remark", stores.root / "a")
    assert await used(store, meter(users=("u",), start=old)) == 1300
    assert await used(store, meter(start=old + 30 * 60_000)) == 1300  # a cut hour counts whole
    await store.purge(Retention(TODAY, TODAY))
    await store.book("late", [call(5, old)])
    assert await store.reports.totals("user", 0, FOREVER, "g") == await store.reports.nicknames("g") == {}
    assert await tokens(store) == 1305


async def test_lines_of_activity_fold_and_a_flood_pushes_out_no_grant(store):
    store.add_activity([ActivityLine(NOON - DAY, "grant", "r", "g", "", 0, 1, "{}", folds=False)] * 2)
    for minute in (0, 5, 30):
        store.add_activity([ActivityLine(NOON + minute * 60_000, "event", "r", "g", "u", 0, 2, "{}")])
        await store.reports.activity()
    assert [note.times for note in await store.reports.activity(user="u")] == [2, 4]
    for wave in range(6):
        store.add_activity(
            [ActivityLine(NOON + HOUR, "http", "r", "", f"{wave}.{n}", 0, 1, "{}") for n in range(1500)]
        )
        notes = await store.reports.activity(limit=99_999)
    assert Counter(note.kind for note in notes) == {"http": 2000, "grant": 2}
    assert await store.reports.activity_counts(NOON) == {"event": 6, "http": 9000}
    assert await store.reports.activity_counts(NOON + HOUR) == {"http": 9000}
