"""Past usage is booked once, whichever of the three records hold it."""

import asyncio
import json
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from botweir import Caller, Weir
from botweir.common.text import BotweirError, Text
from botweir.importers.sessions import caller_of
from tests.importers.files import add_runs, history, members, old_plugin, seconds
from tests.support.redis import any_redis
from tests.support.weirs import spend, spent


@pytest.fixture(scope="module")
def server():
    with any_redis() as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store(request):
    return request.getfixturevalue("server").fresh_url() if request.param == "redis" else ""


async def today(weir, group):
    (reading,) = await weir.read([weir.rules.group_budget(str(group), weir.clock.now())])
    return reading.level.used


async def metered(bot, weir, group, tokens):
    """A call that botweir meters, and that AstrBot records a moment later."""
    await spend(weir, Caller(group, 7), tokens)
    bot.clock.advance(2)
    add_runs(bot.data, [(bot.now, group, tokens)], took=2.01)
    bot.clock.advance(1)


def unmetered(bot, group, tokens):
    bot.clock.advance(5)
    add_runs(bot.data, [(bot.now, group, tokens)], took=1)


async def test_installing_at_noon_hands_out_no_second_allowance(bot, said):
    bot.settings |= {"daily_token_limit": 1000, "prices": [{"model": "main", "input": 1, "output": 1}]}
    add_runs(bot.data, [("2027-03-09 23:59:59", 2, 1000), ("2027-03-10 00:00", 1, 1000)])
    async with bot.running() as weir:
        totals = (await weir.store.reports.totals("purpose", 0, weir.clock.now()))["imported"]
        assert totals[:5] == (2, 1400, 400, 200, 2_000_000)
        assert [await spend(weir, Caller(group, 7)) for group in (1, 2)] == ["spent", "main"]
        assert "2 calls (2,000 tokens)" in await said(weir)


@pytest.mark.parametrize(
    ("adapter", "session", "account", "user"),
    [
        ("aiocqhttp", "GroupMessage:1234567890", "1234567890", ""),
        ("aiocqhttp", "GroupMessage:5001_900001", "900001", "5001"),
        ("aiocqhttp", "FriendMessage:5001", "@private", "5001"),
        ("qq_official", "GroupMessage:A1B2_C3d4", "C3d4", "A1B2"),
        ("qq_official_webhook", "GroupMessage:C3d4", "C3d4", ""),
        ("slack", "GroupMessage:U01_C02", "slack:C02", "slack:U01"),
        ("lark", "GroupMessage:oc_9", "lark:oc_9", ""),
        ("lark", "GroupMessage:ou_5%oc_9", "lark:oc_9", "lark:ou_5"),
        ("matrix", "GroupMessage:!r_m:x.test", "matrix:!r_m:x.test", ""),
        ("matrix", "GroupMessage:@a_b:x.test_!r_m:x.test", "matrix:!r_m:x.test", "matrix:@a_b:x.test"),
        ("misskey", "GroupMessage:room%9a", "misskey:9a", ""),
        ("misskey", "GroupMessage:room%9a_5b", "misskey:9a", "misskey:5b"),
        ("misskey", "FriendMessage:chat%5b", "@private", "misskey:5b"),
        ("dingtalk", "GroupMessage:cidX_y==", "dingtalk:cidX_y==", ""),
        ("telegram", "GroupMessage:-100#7", "telegram:-100#7", ""),
        ("wecom_ai_bot", "GroupMessage:wr_9", "wecom_ai_bot:wr_9", ""),
        ("webchat", "FriendMessage:webchat!ann!4f", "@private", "webchat:ann"),
    ],
)
def test_each_adapters_sessions(adapter, session, account, user):
    caller = caller_of(f"my:bot:{session}", {"my:bot": adapter}, True)
    assert (caller.account, caller.user) == (account, user)
    without = caller_of(f"my:bot:{session}", {"my:bot": adapter}, False)
    assert (without is None) == (caller.in_group and bool(user))


@pytest.mark.parametrize(("match", "used"), [(True, 110), (False, 100)])
async def test_ids_match_exactly(bot, said, match, used):
    bot.settings["match_unique_session"] = match
    platforms = [{"id": "tg", "type": "telegram"}, {"id": "ding", "type": "dingtalk"}]
    (bot.data / "cmd_config.json").write_text(json.dumps({"platform": platforms}))
    sessions = {123456789: 100, "5_123456789": 10, 1234567890: 2000, "123456789_4": 3000}
    sessions |= {"qq:FriendMessage:123456789": 4000, "tg:GroupMessage:123456789": 5000}
    sessions |= {"ding:GroupMessage:123456789": 6000}
    add_runs(bot.data, [("2027-03-10 11:00", *run) for run in sessions.items()])
    async with bot.running() as weir:
        assert await today(weir, 123456789) == used
        assert f"Left out {1 if match else 3} calls" in await said(weir)


async def test_the_old_history_adds_only_what_the_statistics_lack(bot):
    hours = {"2027-01-05 08:00": 700, "2027-03-09 08:00": 500, "2027-03-10 11:00": 300}
    # The old plugin also charged group 12 for group 123.
    groups = {123: hours, 12: {"2027-03-10 11:00": 300}}
    old_plugin(bot.data, history_usage=history(groups, "2027-03-10 11:20"))
    runs = [("2027-03-09 08:50", 123, 200), ("2027-03-10 11:10", 123, 300), ("2027-03-10 11:40", 123, 40)]
    add_runs(bot.data, runs)
    for _ in range(2):
        async with bot.running() as weir:
            assert (await spent(weir), await today(weir, 123)) == ({"123": 1540}, 340)


@pytest.mark.parametrize("with_statistics", [True, False])
async def test_a_reset_time_that_is_not_on_the_hour(bot, with_statistics):
    bot.settings["timezone"] = "Asia/Shanghai"
    calls = [("2027-03-09 20:29:59", 600), ("2027-03-09 20:30", 70), ("2027-03-10 11:30", 5)]
    old_plugin(
        bot.data,
        {"limited_groups": [1], "refresh_time": "04:30"},
        history_usage=history({1: {"2027-03-09 20:00": 670}}, "2027-03-10 10:50"),
        user_usage_48h=members(1, 7, calls, "2027-03-10 11:40"),
    )
    if with_statistics:
        add_runs(bot.data, [(when, 1, tokens) for when, tokens in calls])
    async with bot.running() as weir:
        assert (await spent(weir), await today(weir, 1)) == ({"1": 675}, 75)


@pytest.mark.parametrize(("synced", "used"), [("2027-03-10 04:20", 0), ("2027-03-10 04:40", 500)])
async def test_an_hour_that_cannot_be_divided_goes_to_the_new_day(bot, synced, used):
    bot.settings["refresh_time"] = "04:30"
    old_plugin(bot.data, history_usage=history({1: {"2027-03-10 04:00": 500}}, synced))
    async with bot.running() as weir:
        assert await today(weir, 1) == used


async def test_nobody_is_locked_out_by_the_old_figures_for_members(bot):
    calls = [("2027-03-10 11:00", 900)]
    config = {"limited_groups": [1], "user_daily_token_limit": 500}
    old_plugin(bot.data, config, user_usage_48h=members(1, 7, calls, "2027-03-10 11:30"))
    add_runs(bot.data, [("2027-03-10 11:00", 1, 900), ("2027-03-10 11:45", "8_1", 500)])
    async with bot.running() as weir:
        assert await today(weir, 1) == 1400
        assert [await spend(weir, Caller(1, user)) for user in (7, 8)] == ["main", "spent"]


async def test_statistics_that_arrive_after_the_history_add_only_what_is_newer(bot):
    old_plugin(bot.data, history_usage=history({1: {"2027-03-10 11:00": 300}}, "2027-03-10 11:20"))
    async with bot.running():
        runs = [("2027-03-10 11:10", 1, 300), ("2027-03-10 11:15", 2, 7), ("2027-03-10 11:40", 1, 40)]
        add_runs(bot.data, runs)
    async with bot.running() as weir:
        assert await spent(weir) == {"1": 340, "2": 7}


async def test_any_mix_of_running_and_disabled_counts_each_call_once(bot, store):
    bot.settings["store"] = store
    draw, bill = random.Random(5), Counter()

    def calls():
        for _ in range(draw.randrange(3)):
            group, tokens = draw.choice("123"), draw.randrange(10, 1000)
            bill[group] += tokens
            yield group, tokens

    for _ in range(15):
        for call in calls():
            unmetered(bot, *call)
        bot.clock.advance(draw.choice([0, 60, 3 * 86_400]))
        async with bot.running() as weir:
            assert await spent(weir) == bill
            for call in calls():
                await metered(bot, weir, *call)


async def test_other_nodes_spend_hides_nothing_of_this_one(bot, server, tmp_path):
    bot.settings["store"] = server.fresh_url()

    async def another_node_spends():
        bot.clock.advance(1)
        async with Weir(bot.settings, tmp_path / "other", clock=bot.clock) as weir:
            await spend(weir, Caller(9, 7), 10)

    for expected in (100, 200):
        await another_node_spends()
        unmetered(bot, 1, 100)
        await another_node_spends()
        async with bot.running() as weir:
            assert (await spent(weir))["1"] == expected
        bot.clock.advance(10)


async def test_a_ledger_restored_without_the_record_counts_nothing_twice(bot, store):
    bot.settings["store"] = store
    old_plugin(bot.data, history_usage=history({1: {"2027-01-05 08:00": 1}}, "2027-01-06 00:00"))
    unmetered(bot, 1, 20)
    async with bot.running() as weir:
        await metered(bot, weir, 1, 300)
    unmetered(bot, 1, 4000)
    (bot.own / "imports.json").unlink()
    async with bot.running() as weir:
        assert await spent(weir) == {"1": 4321}


@pytest.mark.parametrize("restored", [False, True])
async def test_statistics_that_were_emptied_or_restored(bot, tmp_path, restored):
    unmetered(bot, 1, 10)
    shutil.copy(bot.data / "data_v4.db", tmp_path)
    unmetered(bot, 1, 200)
    async with bot.running():
        (bot.data / "data_v4.db").unlink()
        if restored:
            shutil.copy(tmp_path / "data_v4.db", bot.data)
    unmetered(bot, 1, 3000)
    async with bot.running() as weir:
        assert await spent(weir) == {"1": 3210}


async def test_rows_that_make_no_sense_disturb_nothing(bot):
    add_runs(bot.data, [("2027-03-10 11:00", 1, 100)] * 4 + [("2027-03-11 11:00", 1, 100)])
    with closing(sqlite3.connect(bot.data / "data_v4.db")) as db, db:
        db.execute("UPDATE provider_stats SET created_at = 'soon' WHERE id = 1")
        db.execute("UPDATE provider_stats SET umo = x'ff', provider_model = NULL WHERE id = 2")
        db.execute("UPDATE provider_stats SET token_output = -9, start_time = 'x' WHERE id = 3")
    async with bot.running() as weir:
        assert await spent(weir) == {"1": 190, "@unattributed": 100}


def many_runs(bot, count=5000):
    """Today's one row comes first, as after a restore; the rest are 10 tokens each."""
    start = seconds("2027-02-01 00:00")
    add_runs(bot.data, [("2027-03-10 11:00", 1, 500), *((start + 60 * n, 1, 10) for n in range(count))])


async def test_today_is_in_force_while_the_rest_is_still_coming(bot, monkeypatch):
    many_runs(bot)
    async with bot.starting() as (weir, startup):
        book, go_on = weir.store.book, asyncio.Semaphore(2)
        stalled = asyncio.Event()

        async def slowly(*batch):
            if go_on.locked():
                stalled.set()
            await go_on.acquire()
            return await book(*batch)

        monkeypatch.setattr(weir.store, "book", slowly)
        task = asyncio.create_task(startup.run())
        await startup.ready.wait()
        assert weir.progress
        assert await today(weir, 1) == 500
        await stalled.wait()
        assert await spend(weir, Caller(2, 7)) == "main"
        assert [entry[1:] for entry in weir.progress.values()] == [(2, 5000)]
        for _ in range(100):
            go_on.release()
        await task
        assert (weir.progress, (await spent(weir))["1"]) == ({}, 50_500)


@pytest.mark.parametrize("batches", range(9))
async def test_an_import_cut_short_at_any_batch_is_finished_by_the_next_start(bot, monkeypatch, batches):
    many_runs(bot, 1000)
    hours = {"2027-01-05 08:00": 1, "2027-01-20 08:00": 2, "2027-03-10 09:00": 4}
    old_plugin(bot.data, history_usage=history({1: hours}, "2027-03-10 10:00"))
    async with bot.starting() as (weir, startup):
        book, left = weir.store.book, iter(range(batches))

        async def until_the_crash(*batch):
            if next(left, None) is None:
                raise asyncio.CancelledError
            return await book(*batch)

        monkeypatch.setattr(weir.store, "book", until_the_crash)
        await asyncio.gather(startup.run(), return_exceptions=True)
        bot.clock.advance(1)
        await metered(bot, weir, 2, 60)
    unmetered(bot, 2, 800)
    bot.clock.advance(86_400)
    async with bot.running() as weir:
        assert await spent(weir) == {"1": 10_507, "2": 860}


@pytest.mark.starts_programs
async def test_a_run_spent_wholly_in_an_outage_is_not_counted_twice(bot, server):
    bot.settings["store"] = server.fresh_url()
    unmetered(bot, 1, 10)
    server.kill()
    try:
        async with bot.starting() as (weir, startup):
            task = asyncio.create_task(startup.run())
            await startup.ready.wait()
            assert "unavailable" in weir.problems.current["import/usage"].en
            await metered(bot, weir, 1, 200)
            task.cancel()
    finally:
        server.start()
    unmetered(bot, 1, 3000)
    async with bot.running() as weir:
        assert await spent(weir) == {"1": 3210}


async def test_a_failed_batch_is_tried_again_without_a_restart(bot, monkeypatch):
    many_runs(bot, 1500)
    async with bot.starting() as (weir, startup):
        book, outcomes = weir.store.book, iter([True, True, False])

        async def unsteady(*batch):
            if not next(outcomes, True):
                raise BotweirError(Text("disk full", "磁盘已满"))
            return await book(*batch)

        monkeypatch.setattr(weir.store, "book", unsteady)
        await startup.run()
        assert (await spent(weir), weir.problems.current) == ({"1": 15_500}, {})


async def test_a_damaged_record_is_left_alone_and_named(bot):
    unmetered(bot, 1, 10)
    async with bot.running():
        (bot.own / "imports.json").write_text('{"version": 2}')
    async with bot.starting() as (weir, startup):
        task = asyncio.create_task(startup.run())
        await startup.ready.wait()
        task.cancel()
        assert "imports.json" in weir.problems.current["import/record"].en
        assert ((bot.own / "imports.json").read_text(), await spent(weir)) == ('{"version": 2}', {"1": 10})


async def test_history_with_no_model_spends_no_money_until_it_is_given_a_price(bot):
    async def month(weir):
        await weir.pricing.keep_up()
        totals = (await weir.store.reports.totals("purpose", 0, weir.clock.now()))["imported"]
        return totals.cost / 10**9, totals.unpriced

    old_plugin(bot.data, history_usage=history({1: {"2027-03-05 08:00": 20_000_000}}, "2027-03-10 11:20"))
    priced = {"prices": [{"model": "unknown", "input": 1, "output": 1}]}
    for settings, expected in (({}, (0, 1)), ({"usd_rate": 8}, (0, 1)), (priced, (20, 0)), ({}, (0, 1))):
        bot.settings = {"timezone": "UTC", "monthly_budget": 200} | settings
        async with bot.running() as weir:
            assert await month(weir) == expected
            assert not weir.problems.urgent.keys() & {"guessed/unknown"}
            assert await spend(weir, Caller(1, 7)) == "main"
