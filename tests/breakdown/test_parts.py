"""What prompts are made of, in every API."""

import json

import pytest

from botweir import Caller, Usage
from botweir.llm.api import Post
from botweir.llm.parts import Prompt
from botweir.llm.request import Addition
from botweir.llm.routes import recognize
from botweir.llm.size import size_of
from tests.breakdown.talk import OPEN, PERSONA, Talk, get

SYSTEM, TOOL, OLD, NEW = "s" * 4000, "t" * 3000, "h" * 1000, "u" * 1000
PICTURE = "data:image/png;base64," + "A" * 9000
TOOLS = [{"name": "look", "description": TOOL}]


def talk(last, *, system=True):
    first = [{"role": "system", "content": SYSTEM}] * system
    return [
        *first,
        *({"role": role, "content": OLD} for role in ("user", "assistant")),
        {"role": "user", **last},
    ]


def parts(*content):
    return {"content": [{"type": "text", "text": NEW}, *content]}


BODIES = {
    "/v1/chat/completions": {
        "messages": talk(parts({"type": "image_url", "image_url": {"url": PICTURE}})),
        "tools": TOOLS,
    },
    "/v1/messages": {
        "system": [{"type": "text", "text": SYSTEM}],
        "messages": talk(parts({"type": "image", "source": {"data": PICTURE}}), system=False),
        "tools": TOOLS,
    },
    "/v1/responses": {
        "instructions": SYSTEM,
        "input": talk(parts({"type": "input_image", "image_url": PICTURE}), system=False),
        "tools": TOOLS,
    },
    "/v1beta/models/m:generateContent": {
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "contents": [
            *({"role": role, "parts": [{"text": OLD}]} for role in ("user", "model")),
            {
                "role": "user",
                "parts": [{"text": NEW}, {"inlineData": {"mimeType": "image/png", "data": PICTURE}}],
            },
        ],
        "tools": [{"functionDeclarations": TOOLS}],
    },
    "/api/chat": {"messages": talk({"content": NEW, "images": [PICTURE]}), "tools": TOOLS},
    "/api/v1/services/aigc/multimodal-generation/generation": {
        "input": {"messages": talk({"content": [{"text": NEW}, {"image": PICTURE}]})},
        "parameters": {"tools": TOOLS},
    },
}


@pytest.mark.parametrize("path", BODIES)
def test_each_api_gives_the_same_parts_and_the_size_that_holds_use(path):
    found = recognize("POST", path, ["anthropic-version", "x-stainless-lang"])
    request = found.api.read(Post(found.route, {"model": "m", **BODIES[path]}))
    prompt = Prompt(request.history, request.rest)
    expected = {"system": 4000, "tools": 3000, "history": 2000, "turn": 1000, "media": 4000}
    assert prompt.parts == pytest.approx(expected, abs=120)
    assert prompt.size.weight == size_of((request.history, request.rest))


@pytest.mark.parametrize(
    "sent",
    [None, "text", [], [1, 2], [{"role": "user"}], {"messages": "x", "prompt": [1]}, ({"tools": 3}, None, 5)],
)
def test_whatever_a_program_passes_is_weighed_whole(sent):
    for history in ((), ["odd", None, {"role": "system"}]):
        prompt = Prompt(history, sent)
        assert prompt.size.weight == size_of((history, sent)) == sum(prompt.parts.values())


async def test_the_parts_add_up_to_the_bill_for_each_group_and_outlast_a_restart(start, clock):
    weir = await start(**OPEN)
    first, second = Talk(weir), Talk(weir, Caller(2, 7))
    for _ in range(5):
        await first.say(additions=[Addition("memory", "system", 1000, 0), Addition("tiny", "system", 20, 0)])
    await second.say(tools=TOOLS)
    async with weir.meter(Caller(1, 7), "main", "some text", purpose="embedding") as call:
        call.report(Usage(500))
    weir = await start(**OPEN)
    one, two, bot = [await get(weir, group_id=group) for group in (1, 2, "")]
    assert sum(one["prompt"].values()) == sum(u.input + u.cached for u in first.vendor.usages)
    assert bot["prompt"] == {part: tokens + two["prompt"][part] for part, tokens in one["prompt"].items()}
    assert one["prompt"]["tools"] == two["prompt"]["history"] == 0
    [added] = one["added"]
    assert (added["plugin"], added["part"]) == ("memory", "system")
    assert added["tokens"] == pytest.approx(one["prompt"]["system"] * 1000 / len(PERSONA), rel=0.02)

    clock.advance(70 * 86_400)
    await weir.purge()
    assert (await get(weir, range="all"))["prompt"] == bot["prompt"]
    assert not any((await get(weir, range="30d"))["prompt"].values())


async def test_no_text_of_a_prompt_is_stored(start, tmp_path):
    weir = await start(**OPEN)
    await Talk(weir, name="question-secret").say("system-secret", [{"name": "tool-secret"}])
    assert "secret" not in json.dumps(await get(weir))
    await weir.close()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]
