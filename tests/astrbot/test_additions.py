"""The plugin that added a part of the prompt is named, as is the one that breaks the cache."""

from pathlib import Path

import pytest
import pytest_asyncio

from tests.support.astrbot import BOTWEIR, PROBE, VERSIONS, Rig
from tests.support.llm import Answer

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROMPTER, NAME = Path(__file__).with_name("prompt_plugin"), "rig_prompter"
CALM = {"event_limit": {"enabled": False}, "loop_breaker": {"enabled": False}}


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def shared_rig(request):
    async with Rig({BOTWEIR: None, PROBE: None, PROMPTER: None}, version=request.param) as rig:
        yield rig


async def talk(rig, group, word, turns, **settings):
    await rig.configure(**CALM, **settings)
    rig.llm.script = lambda body: Answer("word " * 100, prompt_tokens=20_000)
    for turn in range(turns):
        await rig.tell(group, 1 + turn % 2, f"{word} {turn}")
    found = await rig.admin("breakdown", group_id=group)
    assert sum(found["prompt"].values()) == 20_000 * turns and not await rig.faults()
    return found


@pytest.mark.parametrize("watch_clients", [True, False])
async def test_steady_additions_are_named_and_break_nothing(rig, group, watch_clients):
    found = await talk(rig, group, "hello", 4, watch_clients=watch_clients)
    added = {row["part"]: row["tokens"] for row in found["added"] if row["plugin"] == NAME}
    assert added.keys() == {"system", "tools", "turn"} and found["cache_breaks"] == []
    system = rig.llm.calls[-1].messages[0]["content"].encode()
    assert added["system"] / found["prompt"]["system"] == pytest.approx(4000 / len(system), abs=0.02)


@pytest.mark.parametrize(("word", "cause"), [("clock", "system"), ("forget", "history"), ("juggle", "tools")])
async def test_the_plugin_that_breaks_the_cache_is_named(rig, group, word, cause):
    [found] = (await talk(rig, group, word, 6))["cache_breaks"]
    assert (found["cause"], found["plugin"]) == (cause, NAME) and found["tokens"] > 0
