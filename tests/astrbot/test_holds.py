"""A burst of dear calls in real AstrBot passes the limit by one call at most."""

import pytest

from tests.support.llm import Answer

pytestmark = pytest.mark.asyncio(loop_scope="module")

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PICTURE = {"type": "image", "data": {"file": f"base64://{PIXEL}"}}
LIMIT = 400_000
DEAR = {
    "long answers": ("write a novel", [], 900, 60_000),
    "pictures": ("what are these", [PICTURE] * 4, 160_000, 100),
    "typed base64": ("data:text/plain;base64," + "Q0" * 60_000, [], 120_000, 100),
}


@pytest.mark.parametrize("kind", DEAR)
async def test_a_burst_of_dear_calls_passes_the_limit_by_one_at_most(rig, group, kind):
    text, pictures, prompt, output = DEAR[kind]
    await rig.configure(daily_token_limit=str(LIMIT), context_limit_05=True)
    rig.llm.script = lambda body: Answer(prompt_tokens=prompt, completion_tokens=output, delay=1)
    async with rig.astrbot_settings({"platform_settings": {"unique_session": True}}):
        for user in range(1, 11):
            await rig.qq.say(group, user, text, extra=pictures)
        await rig.drain()
    assert LIMIT <= rig.llm.billed() < LIMIT + prompt + output
