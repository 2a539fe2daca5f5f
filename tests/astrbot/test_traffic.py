"""Floods, commands, pacing and loops in real AstrBot."""

import time

import pytest
import pytest_asyncio

from tests.support.astrbot import ADMIN, BOTWEIR, PLUGIN, PROBE, VERSIONS, Rig
from tests.support.docs import examples

pytestmark = pytest.mark.asyncio(loop_scope="module")

SLOW = {"rate": "0.001", "capacity": 5}


def cooldown(name, scope="user", capacity=1, **more):
    row = {"name": name, "capacity": capacity, "refill_period": 1, "unit": "hours", "scope": scope}
    return {"commands": [row | more], "cooldown_message": "wait {command} {seconds}"}


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def shared_rig(request, tmp_path_factory):
    dice = tmp_path_factory.mktemp("dice")
    (dice / "metadata.yaml").write_text("name: a_dice\ndesc: dice\nversion: 1.0.0\nauthor: rig\n")
    (dice / "main.py").write_text(examples("docs/reference/astrbot.md", "python")[0], "utf-8")
    # AstrBot loads plugins in the order of the folder's listing, so make sure that this one is early.
    prelude = "import os; listdir = os.listdir; os.listdir = lambda *args: sorted(listdir(*args))"
    plugins = {dice: None, BOTWEIR: None, PROBE: None}
    async with Rig(plugins, version=request.param, prelude=prelude) as rig:
        yield rig


async def command(rig, group, user, text):
    return await rig.tell(group, user, text, at=False)


async def test_a_flood_is_dropped_in_its_own_chat_and_admins_pass(rig, group):
    await rig.configure(event_limit=SLOW)
    for user in range(1, 61):
        await rig.qq.say(group, user, "/bp", at=False)
    await rig.drain()
    assert rig.qq.heard(group) == ["bp done"] * 5
    assert await command(rig, group, 1, "/many") == [], "not even a usage error"
    assert await command(rig, group, ADMIN, "/bp") == ["bp done"]
    assert await command(rig, group + 500_000, 1, "/bp") == ["bp done"]
    [note] = (await rig.admin("activity", group_id=group))["notes"]
    assert (note["kind"], note["times"]) == ("event", 56)


async def test_events_wait_their_turn_within_the_bound(rig, group):
    await rig.configure(event_limit={"rate": 10, "capacity": 1, "timeout_ms": 2000})
    began = time.monotonic()
    for user in range(1, 11):
        await rig.qq.say(group, user, "/bp", at=False)
    await rig.drain()
    assert rig.qq.heard(group) == ["bp done"] * 10
    assert rig.qq.replies[-1].at - began >= 0.9


async def test_notices_count_as_events(rig, group):
    await rig.configure(event_limit=SLOW)
    for _ in range(5):
        await rig.qq.post(
            post_type="notice", notice_type="notify", sub_type="poke", group_id=group, user_id=1
        )
    await rig.drain()
    assert await command(rig, group, 1, "/bp") == []


async def test_a_command_and_its_aliases_share_a_bucket_and_a_refusal_is_said_once(rig, group):
    await rig.configure(**cooldown("best", capacity=2))
    answers = [await command(rig, group, group, text) for text in ("/bp", "/best", "/bp", "/best now")]
    answers.append(await rig.tell(group, group, "bp"))
    done, also_done, [notice], *silence = answers
    assert done == also_done == ["bp done"] and silence == [[], []]
    assert notice.startswith("wait best ") and 3400 < int(notice.split()[-1]) <= 3600
    assert not rig.llm.calls, "a refused command fell through to the LLM"
    assert await command(rig, group, group + 1, "/bp") == ["bp done"]


@pytest.mark.parametrize(("scope", "served"), [("user", 2), ("channel", 2), ("global", 1)])
async def test_command_scopes(rig, group, scope, served):
    await rig.configure(**cooldown("bp", scope), send_cooldown_message=False)
    callers = [(chat, user) for chat in (group, group + 500_000) for user in (group, group + 500_000)]
    assert sum([len(await command(rig, chat, user, "/bp")) for chat, user in callers]) == served


@pytest.mark.parametrize(
    ("name", "first", "again"),
    [("osu card", "/osu card", "/osu c"), ("osu", "/osu c", "/osu card"), ("roll", "roll 1", "roll 2")],
)
async def test_sub_commands_and_regex_handlers_can_be_limited(rig, group, name, first, again):
    await rig.configure(**cooldown(name, "channel"))
    assert (await command(rig, group, 1, first))[0].endswith("done")
    assert (await command(rig, group, 1, again))[0].startswith(f"wait {name}")


async def test_no_notice_goes_to_a_chat_outside_astrbots_whitelist(rig, group):
    await rig.configure(**cooldown("bp", "channel"), daily_token_limit=0)
    async with rig.astrbot_settings(
        {"platform_settings": {"enable_id_white_list": True, "id_whitelist": ["1"]}}
    ):
        assert [await command(rig, group, 1, text) for text in ("/bp", "/bp", "/hello")] == [[], [], []]
    assert await command(rig, group, 1, "/bp") == ["bp done"]


async def test_a_profile_that_lists_other_plugins_is_still_guarded(rig, group):
    await rig.configure(daily_token_limit=1000, block_message="stop")
    async with rig.astrbot_settings({"plugin_set": ["rig_probe"]}):
        assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]


async def test_the_manuals_decorated_command(rig, group):
    assert rig.log().index("a_dice") < rig.log().index(PLUGIN)
    await rig.configure(cooldown_message="wait {command}")
    assert await command(rig, group, group, "/dice 20") == ["rolling a d20"]
    await rig.configure(cooldown_message="wait {command}")
    answers = [await command(rig, group, group, "/d") for _ in range(3)]
    assert answers == [["rolling a d6"], ["wait dice"], []]
    assert not rig.llm.calls

    await rig.api("/api/plugin/off", {"name": PLUGIN})
    assert await command(rig, group, group, "/d") == ["rolling a d6"]
    await rig.api("/api/plugin/on", {"name": PLUGIN})
    assert await command(rig, group, group, "/d") == []


async def test_sends_are_paced_in_order_and_dropped_only_past_the_bound(rig, group):
    await rig.configure(send_limit={"rate": 10, "capacity": 2, "max_wait_seconds": 1})
    began = time.monotonic()
    sent = await command(rig, group, 1, "/spam 40")
    assert sent[:12] == [str(n) for n in range(12)] and len(sent) < 40
    assert rig.qq.replies[-1].at - began >= 0.9
    [note] = (await rig.admin("activity", group_id=group))["notes"]
    assert (note["kind"], note["times"]) == ("send", 40 - len(sent))


async def test_default_pacing_drops_nothing(rig, group):
    await rig.configure()
    assert await command(rig, group, 1, "/spam 40") == [str(n) for n in range(40)]


async def test_sends_on_other_platforms_are_paced_too(rig, group):
    await rig.configure(send_limit=SLOW | {"capacity": 1})
    assert [await rig.tell_elsewhere(group, 1, "hi") for _ in range(2)] == [["ok"], []]


async def test_an_endless_exchange_with_another_bot_ends_and_people_are_still_served(rig, group):
    await rig.configure()

    async def other_bot(reply):
        await rig.qq.say(group, 42, "and what do you think of that? " * 10)

    async def is_broken():
        return (await rig.admin("activity", group_id=group))["notes"]

    rig.qq.on_reply = other_bot
    await rig.qq.say(group, 42, "hello")
    [note] = await rig.until(is_broken)
    await rig.drain()
    assert (note["kind"], note["user_id"]) == ("loop", "42")
    turns = len(rig.llm.calls)
    assert 20 <= turns <= 25
    assert await rig.tell(group, 1, "hi") == ["ok"]
    await rig.drain()
    assert len(rig.llm.calls) == turns + 1


async def test_a_command_whose_answer_is_dropped_does_not_reach_the_llm(rig, group):
    await rig.configure(send_limit={"rate": "0.001", "capacity": 2})
    assert [await command(rig, group, 1, "/bp") for _ in range(3)] == [["bp done"], ["bp done"], []]
    assert [await rig.tell_elsewhere(group, 1, "bp") for _ in range(3)] == [["bp done"], ["bp done"], []]
    assert not rig.llm.calls


async def test_a_row_may_carry_the_wake_prefix_and_one_that_fits_nothing_is_reported(rig, group):
    rows = [*cooldown("#bp", "channel")["commands"], *cooldown("pb")["commands"]]
    await rig.configure(commands=rows, send_cooldown_message=False)
    async with rig.astrbot_settings({"wake_prefix": ["#"]}):
        assert [await command(rig, group, 1, "#bp") for _ in range(2)] == [["bp done"], []]
        problem = (await rig.problems())["settings:commands"]
    assert "pb" in problem and "#bp" not in problem
    await rig.configure(**cooldown("bp", "channel"))
    await command(rig, group, 1, "/bp")
    assert "settings:commands" not in await rig.problems()
