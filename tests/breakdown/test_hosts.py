"""The same figures from the gateway's wire, and on every node of one Redis."""

from botweir import Weir
from tests.breakdown.talk import OPEN, PERSONA, Talk, breaks, get
from tests.support import proxy
from tests.support.nodes import cut_the_log
from tests.support.qq import until


async def test_the_gateway_sees_a_new_system_prompt_but_not_a_cache_marker_that_moves():
    async with proxy.running() as rig:
        history = []
        for turn in range(6):
            history.append({"role": "user", "content": [{"type": "text", "text": f"question {turn}"}]})
            messages = [*history]
            for index in range(len(history))[-3::2]:
                marked = history[index]["content"][0] | {"cache_control": {"type": "ephemeral"}}
                messages[index] = {"role": "user", "content": [marked]}
            await rig.ask("messages", messages=messages, system=f"{turn == 5} {PERSONA}")
            history.append({"role": "assistant", "content": f"answer {turn}"})
        where = await rig.gateway.admin("breakdown", group_id=rig.group)
    assert [(found["cause"], found["calls"]) for found in where["cache_breaks"]] == [("system", 1)]
    assert where["prompt"]["system"] > 10 * where["prompt"]["history"] > 0


async def test_a_node_that_joins_later_shows_the_same(tmp_path, redis_server):
    settings = OPEN | {"store": redis_server.fresh_url()}
    async with Weir(settings, tmp_path / "first") as first:
        talk = Talk(first)
        for turn in range(4):
            await talk.say(f"{turn} {PERSONA}")
            if turn == 1:
                await cut_the_log(first.store)
        async with Weir(settings, tmp_path / "second") as second:

            async def agree():
                return await get(second) == await get(first)

            await until(agree)
            assert await breaks(second) == [("system", None, 3)]
