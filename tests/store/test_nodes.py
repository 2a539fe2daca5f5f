"""Several nodes on one Redis, and what they do when it fails."""

import asyncio
import random
import sqlite3
import time
from contextlib import closing, suppress
from unittest.mock import AsyncMock

import pytest

from botweir.budget.meters import Claim, Level
from botweir.common.text import BotweirError
from botweir.store import transfer
from botweir.store.base import ActivityLine, Retention, Value
from botweir.store.redis import log
from botweir.store.redis.server import OutageError
from botweir.store.sqlite import copies
from tests.support.nodes import GROUP, add_one, agree, cut_the_log, share_everything
from tests.support.qq import until
from tests.support.redis import RedisServer
from tests.support.stores import DAY, FOREVER, HOUR, NOON, call, meter, tokens, used


@pytest.fixture
def shared(stores, redis_server):
    stores.url = redis_server.fresh_url()
    return stores


@pytest.fixture
def own_server(stores):
    with RedisServer() as server:
        stores.url = server.url
        yield server


async def die(node):
    """Stop talking to Redis, with no request still on its way."""
    await node.levels([])
    node._pump.cancel()
    node._go_offline()


async def test_nodes_together_spend_no_more_than_one_would(shared):
    nodes = [await shared.open(name) for name in "abc"]

    async def spend(node):
        while True:
            line = call(10)
            taken, (level,) = await node.hold(line.id, [Claim(GROUP, 25, 1995)])
            if taken:
                await node.settle(line, [GROUP])
            elif level.used >= 1995:
                return

    await asyncio.gather(*(spend(node) for node in nodes * 20))
    await agree(nodes, 2000)


async def test_a_settlement_or_a_grant_wakes_another_node(shared):
    a, b = await shared.open("a"), await shared.open("b")
    line = call(1)
    for free in (lambda: a.release(line.id), lambda: a.grant(GROUP, 0), lambda: a.settle(line, [])):
        await a.hold(line.id, [Claim(GROUP, 100, 100)])
        assert await b.hold("x", [Claim(GROUP, 100, 100)]) == (False, [Level(held=100, largest=100)])
        b.changes.clear()
        await free()
        await until(lambda: GROUP in b.changes)


async def test_a_dead_nodes_holds_expire_and_a_live_one_keeps_its_own(shared, monkeypatch):
    monkeypatch.setattr(log, "HOLD_LIFE_MS", 1000)
    a, b, c = [await shared.open(name) for name in "abc"]
    await a.hold("dead", [Claim(GROUP, 100, None)])
    await c.hold("live", [Claim(GROUP, 1, None)])
    await die(a)
    async with asyncio.timeout(60):
        while await b.levels([GROUP]) != [Level(held=1, largest=1)]:
            await asyncio.sleep(0.05)


async def test_a_dead_nodes_holds_go_even_if_redis_lost_its_name(shared, redis_server):
    a, b = await shared.open("a"), await shared.open("b")
    await a.hold("dead", [Claim(GROUP, 100, None)])
    await b.hold("live", [Claim(GROUP, 1, None)])
    await die(a)
    redis_server.client.delete(a.server.key("nodes"))
    await until(lambda: redis_server.client.hvals(a.server.key("held")) == [b"1"] * 2)


async def test_a_clock_a_little_ahead_gives_way_to_the_servers(shared):
    a = await shared.open("a", skew=4000)
    assert await a.update(["k"], lambda _, now: (None, now)) < await a.server.time() + 1000


async def test_a_hot_value_starves_no_node_whatever_its_clock(shared):
    nodes = [await shared.open(name, skew=skew) for name, skew in zip("abc", (0, 9 * DAY, -DAY), strict=True)]
    counts, done = [], set()

    async def hammer(node, keys):
        for _ in range(30):
            counts.append(await node.update(keys, add_one))
        done.add((node, len(keys)))
        while len(done) < 6:
            counts.append(await node.update(keys, add_one))

    await asyncio.gather(*(hammer(node, keys) for node in nodes for keys in (["hot"], ["hot", "too"])))
    assert sorted(counts) == list(range(1, len(counts) + 1))


async def test_a_cancelled_update_holds_up_none_of_those_behind_it(shared):
    a = await shared.open("a")
    first, *rest = (asyncio.create_task(a.update([key], add_one)) for key in ["gone", *"k" * 5])
    await asyncio.sleep(0)
    first.cancel()
    assert await asyncio.gather(*rest) == [1, 2, 3, 4, 5]
    assert await (await shared.open("b")).update(["k"], add_one) == 6
    assert first.cancelled() and a.healthy


async def test_prefixes_keep_bots_apart_and_every_key_expires(shared, redis_server):
    await share_everything(shared)
    other = await shared.open("c", url=redis_server.fresh_url())
    assert await used(other) == 0
    await other.hold("x", [Claim(GROUP, 1, None)])
    for wave in range(60):
        brief = lambda _, now: ([Value("x", now)], None)  # noqa: E731
        await asyncio.gather(*(other.update([f"{wave}.{n}"], brief) for n in range(500)))
    assert redis_server.client.hlen(other.server.key("cells")) < 21_000
    assert all(redis_server.client.pttl(key) != -1 for key in redis_server.client.scan_iter())


async def test_a_lost_answer_charges_once(shared, monkeypatch):
    a, b = await shared.open("a"), await shared.open("b")
    run, lost = a.server.run, []

    async def lose_the_answer(script, *arguments):
        reply = await run(script, *arguments)
        if "settle" in str(arguments) and len(lost) < 2:
            lost.append(reply)
            raise OutageError("lost")
        return reply

    monkeypatch.setattr(a.server, "run", lose_the_answer)
    line = call(10)
    await a.hold(line.id, [Claim(GROUP, 50, 100)])
    await a.settle(line, [])
    await agree([a, b], 10)
    assert lost


async def test_two_nodes_booking_one_batch_count_it_once(shared):
    nodes = [await shared.open(name) for name in "ab"]
    await agree(nodes, 0)
    await asyncio.gather(*(node.book("same", [call(7)]) for node in nodes))
    await agree([*nodes, await shared.open("c")], 7)


@pytest.mark.parametrize("kept", ["nothing", "an old dump"])
async def test_an_outage_keeps_limits_and_nodes_put_back_what_redis_lost(stores, own_server, kept):
    a, b = await stores.open("a"), await stores.open("b")
    await a.settle(call(1), [])
    await a.update(["k"], add_one)
    if kept != "nothing":
        own_server.client.save()
    await b.settle(call(100), [])
    await agree([a, b], 101)
    own_server.kill()
    assert await a.hold("x", [Claim(GROUP, 1, 100)]) == (False, [Level(101)])
    assert not a.healthy and str(own_server.port) in a.problems["redis"].zh
    await asyncio.sleep(0.01)
    assert await a.update(["k"], add_one) == 2
    await a.settle(call(1000), [])
    await b.settle(call(10_000), [])
    await b.close()
    b = await stores.open("b")
    assert await used(b) == 10_101
    own_server.start()
    await agree([a, b, await stores.open("c")], 11_101)
    assert await b.update(["k"], add_one) == 3
    assert not a.problems


async def test_values_that_redis_loses_are_put_back_at_their_next_use(stores, own_server):
    a, b = await stores.open("a"), await stores.open("b")
    await a.update(["k"], add_one)
    own_server.client.flushall()
    assert await a.update(["k"], add_one) == 2
    own_server.client.flushall()
    assert await a.update(["k"], lambda values, _: (None, values[0])) == "2"
    assert own_server.client.pttl(a.server.key("cells")) > HOUR
    assert await b.update(["k"], add_one) == 3


async def test_a_paused_redis_delays_a_call_only_so_long(stores, own_server, patience):
    patience.undo()
    a = await stores.open("a")
    own_server.pause()
    line = call(10)
    outcomes = await asyncio.gather(a.hold(line.id, [Claim(GROUP, 50, 9)]), a.update(["k"], add_one))
    assert outcomes == [(True, [Level()]), 1]
    assert await a.settle(line, [GROUP]) == [Level(10)]
    own_server.resume()
    await agree([a, await stores.open("b")], 10)


async def test_a_node_stops_in_an_outage_even_if_the_client_swallows_a_cancel(
    stores, own_server, monkeypatch
):
    a, trying = await stores.open("a"), asyncio.Event()

    async def swallow():
        monkeypatch.undo()
        trying.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()

    monkeypatch.setattr(a.server, "disconnect", swallow)
    own_server.kill()
    await trying.wait()
    await asyncio.wait_for(a.close(), 30)


async def test_a_frozen_event_loop_is_no_outage(shared, caplog, patience):
    a = await shared.open("a")
    patience.undo()
    await a.levels([GROUP])
    reading = asyncio.create_task(a.levels([GROUP]))
    for _ in range(3):
        await asyncio.sleep(0)
    time.sleep(2.2)
    await reading
    assert a.healthy and not caplog.text


async def test_new_and_long_absent_nodes_catch_up_after_the_log_is_cut(stores, own_server, monkeypatch):
    a, away = await stores.open("a"), await stores.open("away")
    await away.settle(call(1), [])
    monkeypatch.setattr(away.server, "call", AsyncMock(side_effect=OutageError("unreachable")))
    await away.settle(call(2), [])
    await away.close()
    await a.settle(call(10, excerpt="a-private-remark", nickname="nick"), [])
    await a.grant(GROUP, 5)
    await cut_the_log(a)
    await a.purge(Retention(time.time_ns() // 10**6, 0))
    assert "a-private-remark" not in str(own_server.client.xrange(a.server.key("log")))
    await a.settle(call(100, excerpt="recent"), [])
    nodes = [a, await stores.open("away"), await stores.open("new")]
    await agree(nodes, 113)
    assert await nodes[2].grants(NOON) == {GROUP: 5}
    assert await nodes[2].reports.nicknames("g") == {"u": "nick"}
    assert "recent" in [line.excerpt for line in await nodes[2].reports.calls("g", "u", 0)]

    # With the journals purged too, only a snapshot can put back an emptied or evicting Redis.
    for name, lose in (
        ("d", own_server.client.flushall),
        ("e", lambda: own_server.client.delete("{botweir}:log")),
    ):
        lose()
        await agree([*nodes, await stores.open(name)], 113)
    assert not any(node.problems for node in nodes)


async def test_restarts_do_not_pile_up_in_redis(shared, redis_server):
    for _ in range(3):
        for _ in range(4):
            a = await shared.open("a")
            await a.settle(call(1), [])
            await a.close()
        assert redis_server.client.hlen(a.server.key("origins")) == 4
        a = await shared.open("a")
        await cut_the_log(a)
        await a.close()
        assert not redis_server.client.exists(a.server.key("origins"))
    await agree([await shared.open("a"), await shared.open("new")], 12)


@pytest.mark.parametrize("unsent", [0, 100])
async def test_a_node_back_after_its_run_left_the_list_is_charged_once(
    shared, redis_server, monkeypatch, unsent
):
    a, away = await shared.open("a"), await shared.open("away")
    await away.settle(call(1), [])
    copies.backup(away.path, shared.root / "copy.db")
    run, cut_off = away.server.run, []

    async def lose_the_answer_and_the_link(script, *arguments):
        if not cut_off:
            reply = await run(script, *arguments)
            if "settle" not in str(arguments):
                return reply
            cut_off.append(reply)
        raise OutageError("lost")

    monkeypatch.setattr(away.server, "run", lose_the_answer_and_the_link)
    await away.settle(call(10), [])
    if unsent:
        await away.settle(call(unsent), [])
    await away.close()
    await a.settle(call(1000), [])
    await agree([a], 1011)
    await cut_the_log(a)
    assert not redis_server.client.exists(a.server.key("origins"))

    (shared.root / "restored").mkdir()
    (shared.root / "copy.db").rename(shared.root / "restored" / away.path.name)
    nodes = [a, *[await shared.open(name) for name in ("away", "restored", "new")]]
    await agree(nodes, 1011 + unsent)
    entries = redis_server.client.xrange(a.server.key("log"))
    assert [entry[b"seq"] for _, entry in entries if entry[b"origin"]] == [b"3"] * bool(unsent)
    assert not any(node.problems for node in nodes)


async def test_a_late_copy_of_a_request_adds_nothing_after_a_snapshot(shared, redis_server, monkeypatch):
    a = await shared.open("a")
    run, requests = a.server.run, []

    async def remember(script, *arguments):
        requests.append((script, *arguments))
        return await run(script, *arguments)

    monkeypatch.setattr(a.server, "run", remember)
    await a.settle(call(10), [])
    await cut_the_log(a)
    await run(*next(request for request in requests if "settle" in str(request)))
    assert "settle" not in str(redis_server.client.xrange(a.server.key("log")))
    await a.settle(call(1), [])
    await agree([a, await shared.open("new")], 11)


async def test_an_upload_that_is_cut_short_expires(shared, redis_server, monkeypatch):
    a = await shared.open("a")
    await a.settle(call(10), [])
    send, upload = a.server.call, a.server.key(f"upload:{a.log.origin}")

    async def stop_after_one_part(*command, **options):
        if upload in command and redis_server.client.exists(upload):
            raise OutageError("lost")
        return await send(*command, **options)

    monkeypatch.setattr(a.server, "call", stop_after_one_part)
    await cut_the_log(a)
    assert redis_server.client.pttl(upload) > 0


@pytest.mark.parametrize("restart", [True, False])
async def test_a_node_whose_damaged_file_is_moved_away_fetches_the_whole_history(stores, own_server, restart):
    a, b = await stores.open("a"), await stores.open("b")
    await a.settle(call(1), [])
    await b.settle(call(10), [])
    await agree([a, b], 11)
    await a.close()
    with closing(sqlite3.connect(a.path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'activity_by_time'").fetchone()
    with a.path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    a = await stores.open("a")
    assert "damaged" in a.problems["ledger"].en
    await b.settle(call(100), [])
    await a.settle(call(1000), [])
    if restart:
        await a.close()
    # The ledger last: once it is gone, the node may start another.
    for file in sorted(a.path.parent.glob(f"{a.path.name}*"), reverse=True):
        file.unlink()
    if restart:
        a = await stores.open("a")
    await agree([a, b], 1111)
    await a.settle(call(10_000), [])
    await a.purge(Retention(FOREVER, 0))
    await agree([a, b, await stores.open("new")], 11_111)


async def test_a_restored_backup_books_no_call_again(shared):
    a, b = await shared.open("a"), await shared.open("b")
    line = call(10)
    a.checkpoint(line._replace(input=500, estimated=True))
    await a.settle(call(1), [])
    copies.backup(a.path, shared.root / "copy.db")
    await a.settle(line, [])
    await a.close()
    (shared.root / "copy.db").replace(a.path)
    await agree([await shared.open("a"), b], 11)


async def test_no_order_of_faults_loses_or_repeats_a_call(stores, own_server, monkeypatch):
    monkeypatch.setattr(log, "HOLD_LIFE_MS", 1000)
    chance, bill = random.Random(4), 0
    nodes = {name: await stores.open(name) for name in "abc"}

    async def spend(node, line):
        await node.hold(line.id, [Claim(GROUP, 50, None)])
        await node.settle(line, [GROUP])

    def evict():
        key = chance.choice(["log", "origins", "snapshot", "held", "nodes"])
        own_server.client.delete(f"{{botweir}}:{key}")

    def crash():
        own_server.kill()
        own_server.start()

    for _ in range(40):
        calls = [(node, call(chance.randrange(1, 1000))) for node in [*nodes.values()] * 3]
        bill += sum(line.tokens for _, line in calls)
        work = asyncio.gather(*(spend(*pair) for pair in calls))
        await asyncio.sleep(chance.random() / 100)
        chance.choice([own_server.client.flushall, own_server.client.save, evict, crash])()
        await work
        await asyncio.sleep(chance.random() / 5)
        if (name := chance.choice("abcdefghi")) in nodes:
            await nodes[name].close()
            nodes[name] = await stores.open(name)
    await until(lambda: all(node.healthy for node in nodes.values()))
    await until(lambda: not own_server.client.exists("{botweir}:held"))
    await agree([*nodes.values(), await stores.open("new")], bill)


async def test_a_history_that_no_longer_fits_is_kept_as_a_file(stores, own_server):
    for name, amount in (("away", 1), ("fresh", 10)):
        own_server.client.flushall()
        node = await stores.open(name)
        await node.settle(call(amount), [])
        await cut_the_log(node)
        await node.close()
    away = await stores.open("away")
    (kept,) = away.path.parent.glob("shared-botweir.*.db")
    assert kept.name in away.problems["diverged"].en
    await away.settle(call(100), [])
    await agree([away, await stores.open("fresh")], 110)


async def test_a_full_redis_is_an_outage(stores, own_server):
    a, b = await stores.open("a"), await stores.open("b")
    own_server.client.config_set("maxmemory", 1)
    await a.settle(call(10), [])
    await until(lambda: "maxmemory" in str(a.problems.get("redis")))
    own_server.client.config_set("maxmemory", 0)
    await agree([a, b], 10)


@pytest.mark.parametrize("fault", ["Redis is full", "it cannot catch up"])
async def test_a_node_that_cannot_settle_keeps_no_hold_alive(stores, own_server, monkeypatch, fault):
    monkeypatch.setattr(log, "HOLD_LIFE_MS", 1000)
    a, b = await stores.open("a"), await stores.open("b")
    line = call(10)
    await b.hold(line.id, [Claim(GROUP, 100, 100)])
    if fault == "Redis is full":
        own_server.client.config_set("maxmemory", 1)
        await until(lambda: "maxmemory" in str(a.problems.get("redis")))
    else:
        monkeypatch.setattr(b.log, "_take_waiting", AsyncMock(side_effect=OutageError("stuck")))
        b._go_offline()
    await b.settle(line, [])
    async with asyncio.timeout(60):
        while not (await a.hold("x", [Claim(GROUP, 100, 100)]))[0]:
            await asyncio.sleep(0.05)


async def test_a_hold_is_judged_by_the_spend_that_passes_its_filters(shared):
    a, b = await shared.open("a"), await shared.open("b")
    for number, (filters, fits) in enumerate(
        [({"plugins": ("p",)}, False), ({"plugins": ("q",)}, True), ({"purposes": ("tool",)}, True)]
    ):
        wanted = meter(users=(str(number),), models=("main",))._replace(**filters)
        await b.levels([wanted])
        await a.settle(call(10, user=str(number), plugin="p"), [])
        assert (await b.hold(str(number), [Claim(wanted, 1, 10)]))[0] is fits


async def test_a_node_that_lost_its_file_in_an_outage_keeps_its_counts(stores, own_server):
    a = await stores.open("a")
    await a.settle(call(10), [GROUP])
    await a.close()
    own_server.client.save()
    own_server.kill()
    a.path.unlink()
    a = await stores.open("a")
    assert await a.settle(call(1), [GROUP]) == [Level(11)]
    own_server.start()
    await agree([a], 11)
    assert not a.problems


async def test_migrate_adds_to_redis_and_comes_back(shared):
    running = await shared.open("other")
    await running.settle(call(1), [GROUP])
    old = await shared.open("a", url="")
    await old.book("import", [call(10, NOON - 90 * DAY), call(100, NOON - HOUR, excerpt="hi", nickname="n")])
    await old.grant(GROUP, 5)
    await old.update(["k"], add_one)
    old.add_activity([ActivityLine(NOON, "grant", "r", "g", "", 0, 1, "{}", folds=False)])
    old.checkpoint(call(1000))
    with pytest.raises(BotweirError, match="Another botweir process"):
        await transfer.to_redis(shared.url, shared.root / "a")
    await old.close()
    early = await shared.open("a")
    assert "botweir migrate" in early.problems["migrate"].en
    await early.close()

    assert (await transfer.to_redis(shared.url, shared.root / "a")).tokens == 1110
    with pytest.raises(BotweirError, match="no embedded ledger"):
        await transfer.to_redis(shared.url, shared.root / "a")
    assert (await transfer.to_sqlite(shared.url, shared.root / "back")).tokens == 1111
    with pytest.raises(BotweirError, match="holds spend already"):
        await transfer.to_sqlite(shared.url, shared.root / "back")
    for store in (running, await shared.open("a"), await shared.open("back", url="")):
        assert await store.levels([GROUP, meter(users=("u",))]) == [Level(1101, 0, 5), Level(1101)]
        assert await tokens(store) == 1111
        assert sorted(line.tokens for line in await store.reports.calls("g", "u", 0)) == [1, 10, 100, 1000]
        assert await store.reports.nicknames("g") == {"u": "n"}
        assert len(await store.reports.activity()) == 1
        assert await store.update(["k"], lambda values, _: (None, values[0])) == "1"
        assert not await store.book("import", [])
        assert not store.problems


async def test_migrate_refuses_history_that_redis_has_in_part(shared, redis_server):
    running = await shared.open("other")
    for _ in range(3):
        await running.settle(call(1000), [])
    for folder in "ab":
        await transfer.to_sqlite(shared.url, shared.root / folder)
    with pytest.raises(BotweirError, match="counted twice"):
        await transfer.to_redis(shared.url, shared.root / "a")
    await agree([running], 3000)

    url = redis_server.fresh_url()
    await transfer.to_redis(url, shared.root / "a")
    with pytest.raises(BotweirError, match="counted twice"):
        await transfer.to_redis(url, shared.root / "b")

    next(shared.root.glob("a/ledger.migrated-*")).rename(shared.root / "a/ledger.db")
    used_again = await shared.open("a", url="")
    await used_again.settle(call(1), [])
    await used_again.close()
    with pytest.raises(BotweirError, match="counted twice"):
        await transfer.to_redis(url, shared.root / "a")
    assert (await transfer.to_redis(redis_server.fresh_url(), shared.root / "a")).tokens == 3001


async def test_a_migration_that_redis_cuts_short_is_finished_by_the_next(
    stores, own_server, monkeypatch, caplog
):
    old = await stores.open("a", url="")
    await old.book("import", [call(1), call(10)])
    await old.close()
    adopt = log.SharedLog.adopt

    async def adopt_and_fail(*arguments):
        await adopt(*arguments)
        own_server.kill()

    monkeypatch.setattr(log.SharedLog, "adopt", adopt_and_fail)
    for move, folder in ((transfer.to_redis, "a"), (transfer.to_sqlite, "b")):
        with pytest.raises(BotweirError, match="cannot be used"):
            await move(stores.url, stores.root / folder)
    own_server.start()
    assert (await transfer.to_redis(stores.url, stores.root / "a")).tokens == 11
    b = await stores.open("b")
    await agree([b], 11)
    assert len(await b.reports.calls("g", "u", 0)) == 2
    assert "botweir migrate" not in caplog.text
