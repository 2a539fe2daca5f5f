"""Each example in docs/tasks.md does what its text says, and the text names real controls."""

import re
from functools import partial

import pytest
from ruamel.yaml import YAML

from botweir import Caller, Usage
from botweir.admin.quota.command import quota
from botweir.guard.chat.messages import Message
from tests.support.docs import ROOT, examples
from tests.support.weirs import spend

PAGE = "docs/tasks.md"
ADMIN = Caller(900001, 9, is_admin=True)
# A token costs a fen on the main model.
PRICES = [
    {"model": "main", "input": 10_000, "output": 10_000},
    {"model": "cheap", "input": 5000, "output": 5000},
]


@pytest.fixture
def follow(start):
    """Starts a bot with one example of a task."""

    async def follow(task, index=0, **more):
        example = YAML(typ="safe").load(examples(PAGE, "yaml", task)[index])
        return await start(**{"language": "en", "prices": PRICES} | more | example)

    return follow


async def send(weir, task, caller=ADMIN):
    """The answers to a task's commands."""
    lines = examples(PAGE, "text", task)[0].splitlines()
    return [await quota(weir, caller, line.removeprefix("/quota")) for line in lines]


async def until_stopped(weir, caller, tokens=10, **options):
    """The model of each call that was served."""
    served = []
    while (model := await spend(weir, caller, tokens, **options)) != "spent":
        served.append(model)
        assert len(served) < 1000
    return served


async def test_cap_my_month(follow):
    admin = await follow("Cap my month")
    weir, heavy = admin.weir, Caller(900001, 7)
    assert 0 < len(await until_stopped(weir, heavy)) * 0.1 < 200 / 5
    assert await spend(weir, Caller(900001, 8), 10) == "main"
    assert (await admin.group("900001"))["state"] == "normal"
    assert weir.rules.group_budget("900001", weir.clock.now()) is None
    admin.clock.advance(86_400)
    assert await spend(weir, heavy, 10) == "main"


async def test_give_one_group_more(follow):
    weir = (await follow("Give one group more")).weir
    served = [len(await until_stopped(weir, Caller(group, 7), 500_000)) for group in (900001, 900002)]
    assert served == [10, 2]


async def test_give_one_group_more_in_chat(start):
    admin = await start()
    await send(admin.weir, "Give one group more")
    for calls in (11, 10):
        assert len(await until_stopped(admin.weir, Caller(900001, 7), 500_000)) == calls
        admin.clock.advance(86_400)


@pytest.mark.parametrize(
    ("task", "index", "favoured", "times"),
    [
        ("Give one group more", 0, Caller(900001, 7), 1),
        ("Give one group more", 1, Caller(900001, 7), 3),
        ("Spare myself and my sponsors", 0, Caller(900001, 10001), 5),
    ],
)
async def test_only_a_tier_raises_a_share(follow, task, index, favoured, times):
    weir = (await follow(task, index, monthly_budget=200)).weir

    async def share(caller):
        return next(one.limit for one in await weir.admission.readings(caller) if one.budget.pace == "share")

    assert await share(favoured) == pytest.approx(times * await share(Caller(900002, 8)))


async def test_stop_one_person_hogging(follow):
    weir = (await follow("Stop one person hogging")).weir
    assert len(await until_stopped(weir, Caller(900001, 7), 100_000)) == 2
    assert [await spend(weir, other) for other in (Caller(900001, 8), Caller(900002, 7))] == ["main"] * 2


async def test_limit_just_one_person(follow):
    weir = (await follow("Stop one person hogging", 1)).weir
    assert len(await until_stopped(weir, Caller(900001, 10001))) == 20
    assert await spend(weir, Caller(900002, 10001)) == "spent"
    assert [await spend(weir, Caller(900001, 8)) for _ in range(21)] == ["main"] * 21


async def test_limit_each_members_pictures(follow):
    weir = (await follow("Limit a drawing plugin")).weir
    for member in (Caller(900001, 7), Caller(900001, 8)):
        assert len(await until_stopped(weir, member, Usage(pictures=1), purpose="image")) == 5
        assert await spend(weir, member) == "main"


async def test_limit_a_plugins_money(follow):
    weir = (await follow("Limit a drawing plugin", 1)).weir
    drawing = partial(Caller, plugin="astrbot_plugin_draw")
    assert len(await until_stopped(weir, drawing(900001, 7), 50)) == 4
    assert await spend(weir, drawing(900002, 8)) == "spent"
    assert await spend(weir, Caller(900001, 7, plugin="other")) == "main"


async def test_limit_a_plugins_command(follow):
    weir = (await follow("Limit a drawing plugin", 2)).weir
    waits = [await weir.cooldowns.check(Caller(900001, user), ["draw"]) for user in (7, 7, 7, 8)]
    assert [wait and wait.retry_after for wait in waits] == [None, None, 600, None]


async def test_use_a_cheaper_model_when_it_is_tight(follow):
    weir = (await follow("Use a cheaper model when it is tight")).weir
    served = await until_stopped(weir, Caller(900001, 7))
    assert served == sorted(served, reverse=True)
    assert served.count("cheap") > 0 and served.count("main") > 0
    assert await spend(weir, Caller(900001, 8), 10) == "main"


async def test_a_group_moves_to_the_cheaper_model_too(follow):
    free = [{"model": model, "per_call": 0} for model in ("main", "cheap")]
    weir = (await follow("Use a cheaper model when it is tight", prices=free)).weir
    assert await until_stopped(weir, Caller(900001, 7), 500_000) == ["main", "main", "cheap", "cheap"]


@pytest.mark.parametrize("asker", [ADMIN, Caller(900001, 8, role="owner")])
async def test_find_out_why_the_bot_was_silent(follow, asker):
    admin = await follow("Stop one person hogging")
    await until_stopped(admin.weir, Caller(900001, 7, nickname="hog"), 100_000)
    [answer] = await send(admin.weir, "Find out why the bot was silent", asker)
    assert "200,000/200,000" in answer and "2027-03-11 00:00" in answer
    [note] = (await admin.get("activity", search="hog"))["notes"]
    assert note["rule"] == "user_daily_token_limit"


async def test_find_what_costs_most(start):
    weir = (await start(prices=PRICES, language="en")).weir
    await spend(weir, Caller(900001, 7, nickname="light"), 100)
    await spend(weir, Caller(900001, 8, nickname="heavy", plugin="draw"), 900)
    month, top = await send(weir, "Find what costs most")
    assert all(fact in month for fact in ("10.00", "900001", "draw"))
    assert top.index("heavy") < top.index("light")


async def test_make_long_chats_cheaper(follow):
    weir = (await follow("Make long chats cheaper")).weir
    history = [{"role": ("user", "assistant")[turn % 2], "content": f"{turn} " * 1000} for turn in range(99)]
    async with weir.meter(Caller(900001, 7), "main", messages=history) as call:
        assert len(call.messages) < len(history) == 99
        assert call.messages[-1] == history[-1]


async def test_give_each_group_a_monthly_sum(follow):
    admin = await follow("Give each group a monthly sum")
    spent = 0
    for _ in range(7):
        for member in range(5):
            spent += len(await until_stopped(admin.weir, Caller(900001, member + 1))) * 0.1
        admin.clock.advance(86_400)
    assert 10 < spent < 30
    assert await spend(admin.weir, Caller(900002, 7)) == "main"


async def test_spare_myself(follow):
    admin = await follow("Spare myself and my sponsors")
    assert [await spend(admin.weir, ADMIN, 1_000_000) for _ in range(2)] == ["main"] * 2
    assert (await admin.group("900001"))["used_tokens"] == 2_000_000
    assert await spend(admin.weir, Caller(900001, 10001)) == "spent"


async def test_keep_the_bot_quiet(follow):
    admin = await follow("Keep the bot quiet")
    weir, member = admin.weir, Caller(900002, 7)
    assert await spend(weir, Caller(900001, 7)) == "spent"
    assert not await weir.messages.admit_chat(Message(member, "overheard"))
    for hour, outcome in (("03", "spent"), ("07", "main")):
        admin.clock.set(f"2027-03-11T{hour}:00+08:00")
        assert await spend(weir, member) == outcome


async def test_correct_a_price(follow):
    admin = await follow("Correct a price")
    await spend(admin.weir, Caller(900001, 7), Usage(1_000_000, 0, 1_000_000), "my-model")
    await spend(admin.weir, Caller(900002, 7), model="gemini-3-pro")
    assert [float((await admin.group(group))["cost"]) for group in ("900001", "900002")] == [10, 0.05]


async def test_hear_when_a_limit_is_near(follow):
    admin = await follow("Hear when a limit is near")
    weir, host = admin.weir, admin.weir.host
    host.admins, host.ways_to = list, lambda admin: [host.tell] * (admin == "10000")
    for tokens in (800_000, 200_000):
        await spend(weir, Caller(900001, 7), tokens)
        await weir.alerts.deliver()
    admin.clock.advance(86_400)
    await weir.alerts.deliver()
    near, stopped, summary = host.told
    assert "80%" in near and "stopped" in stopped and "2027-03-10" in summary


@pytest.mark.parametrize(("ending", "language"), [(".md", "en"), (".zh-CN.md", "zh")])
def test_the_words_in_bold_are_those_on_the_screen(ending, language):
    sources = [*ROOT.glob("src/botweir/settings/*.py"), ROOT / "web/src/i18n/breakdown.ts"]
    sources += ROOT.glob(f"web/src/i18n/{language}*.ts")
    screen = "".join(path.read_text("utf-8") for path in sources)
    bold = re.findall(r"\*\*(.+?)\*\*", (ROOT / f"docs/tasks{ending}").read_text("utf-8"))
    assert [name for path in bold for name in path.split(" → ") if f'"{name}"' not in screen] == []
