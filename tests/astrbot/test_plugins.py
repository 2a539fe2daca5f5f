"""What other plugins spend is counted, charged to the right account, and refused cleanly."""

import base64
from collections import Counter, defaultdict
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio

from tests.support.any_vendor import AnyVendor
from tests.support.astrbot import BOTWEIR, PLUGIN, PROBE, VERSIONS, Rig
from tests.support.examples import EXAMPLES
from tests.support.llm import Answer

pytestmark = pytest.mark.asyncio(loop_scope="module")

SPENDER = PROBE.with_name("spender_plugin")
NAME = "rig_spender"
CALM = {"block_message": "stop", "loop_breaker": {"enabled": False}}


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def shared_rig(request):
    async with Rig({BOTWEIR: None, PROBE: None, SPENDER: None}, version=request.param) as rig:
        yield rig


@asynccontextmanager
async def own_vendor(rig, examples):
    async with AnyVendor() as vendor:
        requests = [
            {"target": one.target, "headers": one.headers, "data": base64.b64encode(one.data).decode()}
            for one in examples
        ]
        await rig.api("/api/plug/spender/requests", {"url": vendor.url, "requests": requests})
        yield vendor


async def finish(rig):
    async def is_idle():
        return not (await rig.api("/api/plug/spender/tasks"))["running"]

    await rig.drain()
    await rig.until(is_idle)


async def payers(rig, group):
    return [(call["user_id"], call["plugin"] or "") for call in await rig.ledger(group)]


def stopped(group):
    return [{"group_id": group, "daily_token_limit": 0}]


def three(group):
    return group, group + 500_000, group + 600_000


async def test_every_client_and_api_is_booked_exactly_and_one_group_stops_while_others_go_on(rig, group):
    groups = three(group)
    cap = {"scope": "group", "unit": "calls", "limit": 40, "groups": [str(groups[1])]}
    await rig.configure(budgets=[cap], daily_token_limit=-1, **CALM)
    first = len(rig.log())
    async with own_vendor(rig, EXAMPLES.values()) as vendor:
        for way in range(9):
            await rig.qq.say(groups[way // 3], way + 1, f"/spend {way}", at=False)
        await rig.drain()
    bill, ledger = defaultdict(list), defaultdict(list)
    for line in vendor.bill:
        bill[tuple(line.target.split("/")[1:3])].append(line)
    for chat in groups:
        for call in await rig.ledger(chat):
            ledger[str(chat), call["user_id"]].append(call)
    assert len(bill) == 9 and bill.keys() == ledger.keys()
    for member, lines in bill.items():
        for example, line, call in zip(EXAMPLES.values(), lines, ledger[member], strict=False):
            assert (call["plugin"], call["purpose"]) == (NAME, example.purpose.replace("chat", "plugin"))
            assert call["used_tokens"] == line.usage.tokens or not line.is_reported, (member, line.target)
        assert len(lines) == len(ledger[member])
    calls = Counter(line.target.split("/")[1] for line in vendor.bill)
    assert [calls[str(chat)] for chat in groups] == [3 * len(EXAMPLES), 40, 3 * len(EXAMPLES)]
    [notice] = rig.qq.heard(groups[1])
    assert "额度" in notice and rig.qq.heard(groups[0]) == rig.qq.heard(groups[2]) == ["spent"] * 3
    assert not rig.llm.calls and "Traceback" not in rig.log()[first:]


async def test_switching_the_hooks_off_leaves_the_providers_metered(rig, group):
    async with own_vendor(rig, [EXAMPLES["chat"]]) as vendor:
        await rig.configure(watch_clients=False)
        assert await rig.tell(group, 1, "/spend 0", at=False) == ["spent"]
        assert await rig.tell(group, 2, "/gen", at=False) == ["ok"]
        await rig.configure(daily_token_limit=0)
        await rig.api("/api/plugin/off", {"name": PLUGIN})
        try:
            assert await rig.tell(group, 3, "/spend 5", at=False) == ["spent"]
        finally:
            await rig.api("/api/plugin/on", {"name": PLUGIN})
        await rig.configure()
        assert await rig.tell(group, 4, "/spend 5", at=False) == ["spent"]
    assert len(vendor.bill) == 3
    assert await payers(rig, group) == [("2", "rig_probe"), ("4", NAME)]


async def test_a_member_pays_for_commands_tools_and_dialogues(rig, group):
    await rig.configure(groups=[{"group_id": group, "only_at_bot_llm": True}], **CALM)
    for user, text in enumerate(("/later", "draw me", "/interview", "the weather"), 1):
        await rig.tell(group, min(user, 3), text, at=False)
        await (rig.drain() if text == "/interview" else finish(rig))
    answers = iter([Answer(tool=("paint", {}))])
    rig.llm.script = lambda body: next(answers, Answer())
    await rig.tell(group, 4, "paint")
    assert await payers(rig, group) == [
        ("1", NAME),
        ("2", NAME),
        ("3", NAME),
        ("4", ""),
        ("4", NAME),
        ("4", ""),
    ]


OVERHEARD = ("judge", "judge later", "chime in", "judge and wake")


async def test_overheard_talk_is_the_groups_and_leaves_the_member_their_allowance(rig, group):
    await rig.configure(user_daily_token_limit=1000, **CALM)
    for text in OVERHEARD:
        await rig.tell(group, 1, text, at=False)
        await finish(rig)
    assert await rig.tell(group, 1, "hi") == ["ok"]
    assert await payers(rig, group) == [("", NAME)] * 4 + [("", ""), ("1", "")]


async def test_where_only_a_mention_counts_overheard_talk_costs_nothing(rig, group):
    await rig.configure(groups=[{"group_id": group, "only_at_bot_llm": True}], **CALM)
    for text in OVERHEARD:
        assert await rig.tell(group, 1, text, at=False) == []
        await finish(rig)
    assert not rig.llm.calls
    assert await rig.tell(group, 1, "judge") == ["ok"]


async def test_a_chats_memory_is_not_refused_by_the_last_speakers_cap(rig, group):
    await rig.configure(user_daily_token_limit=1000)
    assert await rig.tell(group, 1, "memorise") == ["ok"]
    await finish(rig)
    assert await payers(rig, group) == [("1", ""), ("", NAME), ("", NAME)]


async def test_a_worker_is_not_charged_to_whoever_woke_it_first(rig, group):
    await rig.configure()
    groups, before = three(group), len(await rig.ledger("@unattributed"))
    for user, chat in enumerate(groups, 1):
        await rig.tell(chat, user, "/enqueue event", at=False)
    await rig.tell(groups[1], 4, "/enqueue bare", at=False)
    await finish(rig)
    assert [await payers(rig, chat) for chat in groups] == [[(user, NAME)] for user in "123"]
    assert (await payers(rig, "@unattributed"))[before:] == [("", NAME)]


POOL = """
import asyncio
jobs, workers = asyncio.Queue(), []

async def run(job):
    workers[:] = workers or [asyncio.create_task(work())]
    jobs.put_nowait((job, result := asyncio.Future()))
    return await result

async def work():
    while True:
        job, result = await jobs.get()
        result.set_result(await job())
"""


async def test_a_librarys_worker_charges_no_chat_for_another(rig, group):
    await rig.configure()
    (rig.root / "pool.py").write_text(POOL)
    before = len(await rig.ledger("@unattributed"))
    for chat in three(group):
        assert await rig.tell(chat, 1, "/delegate", at=False) == ["ok"]
    assert not await rig.ledger(group)
    assert (await payers(rig, "@unattributed"))[before:] == [("", NAME)] * 3


async def test_a_schedule_is_charged_to_each_chat_and_a_stopped_one_harms_no_other(rig, group):
    (asker, halted, healthy), before = three(group), len(await rig.ledger("@unattributed"))
    await rig.configure(groups=stopped(halted))
    await rig.tell(asker, 1, f"/schedule none,{halted},{healthy}", at=False)
    await finish(rig)
    assert [await payers(rig, chat) for chat in (asker, halted, healthy)] == [[], [], [("", NAME)] * 3]
    assert (await payers(rig, "@unattributed"))[before:] == [("", NAME)] * 3
    assert len(rig.llm.calls) == 6 and not rig.qq.heard(halted)


async def test_one_call_for_several_groups_is_charged_to_none(rig, group):
    await rig.configure()
    (asker, *others), before = three(group), len(await rig.ledger("@unattributed"))
    await rig.tell(asker, 1, f"/overview {others[0]},{others[1]}", at=False)
    await finish(rig)
    assert (await payers(rig, "@unattributed"))[before:] == [("", NAME)]


async def test_refusals_do_not_trip_a_plugins_circuit_breaker(rig, group):
    await rig.configure(groups=stopped(group), **CALM)
    assert [await rig.tell(group, user, "/analyse", at=False) for user in range(1, 4)] == [["stop"], [], []]
    assert await rig.tell(group + 500_000, 1, "/analyse", at=False) == ["okokok"]


async def test_a_plugins_complaints_become_one_stop_message(rig, group):
    await rig.configure(groups=stopped(group), **CALM)
    first = len(rig.log())
    for user, how in enumerate(("yield", "send", "words") * 2, 1):
        await rig.tell(group, user, f"/complain {how}", at=False)
    assert rig.qq.heard(group) == ["stop"]
    assert await rig.tell(group, 1, "/bp", at=False) == ["bp done"]
    assert "Traceback" not in rig.log()[first:]


async def test_a_stopped_chat_hears_why_even_if_a_plugin_decides_in_the_background(rig, group):
    await rig.configure(groups=stopped(group), **CALM)
    await rig.tell(group, 1, "judge later")
    await finish(rig)
    assert rig.qq.heard(group) == ["stop"]


async def test_a_plugins_own_budget_stops_only_that_plugin(rig, group):
    await rig.configure(budgets=[{"scope": "group", "limit": 0, "plugins": [NAME]}], **CALM)
    first = len(rig.log())
    assert await rig.tell(group, 1, "memorise") == ["ok"]
    await finish(rig)
    assert await rig.tell(group, 1, "/gen", at=False) == ["ok"]
    assert await payers(rig, group) == [("1", ""), ("1", "rig_probe")]
    assert "Traceback" not in rig.log()[first:]
