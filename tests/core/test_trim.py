import copy
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botweir import Caller
from botweir.llm.size import estimate, size_of
from botweir.llm.trim import trim

SYSTEM = {"role": "system", "content": "Be brief. " * 20}


def chat_round(ids):
    calls = [{"id": i, "type": "function", "function": {"name": "f", "arguments": "{}"}} for i in ids]
    return [
        {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": i, "content": "x" * 40} for i in ids),
    ]


def anthropic_round(ids):
    return [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": i, "name": "f", "input": {}} for i in ids],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": i, "content": "x" * 40} for i in ids],
        },
    ]


def responses_round(ids):
    return [
        {"type": "reasoning", "id": f"r{ids[0]}"},
        *({"type": "function_call", "call_id": i, "name": "f"} for i in ids),
        *({"type": "function_call_output", "call_id": i, "output": "x" * 40} for i in ids),
    ]


def turn(number, size=40, steps=()):
    return [
        {"role": "user", "content": f"{number}:" + "问" * size},
        *steps,
        {"role": "assistant", "content": "a" * size},
    ]


def flat(turns):
    return list(itertools.chain.from_iterable(turns))


@pytest.mark.parametrize("tool_round", [chat_round, anthropic_round, responses_round])
def test_at_every_cap_only_whole_turns_go(tool_round):
    turns = [turn(n, steps=tool_round([f"{n}-{k}" for k in range(1 + n % 3)])) for n in range(20)]
    turns[-1].pop()
    messages = [SYSTEM, *flat(turns)]
    untouched = copy.deepcopy(messages)
    allowed = [[SYSTEM, *flat(turns[first:])] for first in range(17)]
    for cap in range(1, estimate(size_of(messages)) + 300, 3):
        assert trim(messages, cap).messages in allowed
    assert trim(messages, 1).messages == allowed[-1]
    assert messages == untouched


def test_the_prompt_cache_survives():
    history, previous, hits = [SYSTEM], None, 0
    for number in range(200):
        question, answer = turn(number)
        sent = trim([*history, question], 2000).messages
        assert estimate(size_of(sent)) <= 2000
        if number >= 100:
            hits += sent[: len(previous)] == previous
        previous = sent
        history += [question, answer]
    assert hits >= 90


def test_a_cut_goes_down_to_about_half():
    history = [SYSTEM]
    while not (trimmed := trim(history, 4000)).saved:
        history += turn(len(history))
    assert 1700 < estimate(trimmed.size) < 2200
    assert trimmed.saved == estimate(size_of(history) - trimmed.size)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 400), st.booleans()), min_size=1, max_size=40), st.integers(1, 3000))
def test_trimming_keeps_what_it_must_and_fits_when_it_can(shapes, cap):
    turns = [turn(n, size) + [SYSTEM] * has_system for n, (size, has_system) in enumerate(shapes)]
    messages = flat(turns)
    sent, _, size = trim(messages, cap)
    must_stay = [message for message in flat(turns[-4:]) if message is not SYSTEM]
    spoken = [message for message in sent if message is not SYSTEM]
    assert sent.count(SYSTEM) == messages.count(SYSTEM)
    assert spoken[-len(must_stay) :] == must_stay
    assert spoken[0]["role"] == "user"
    assert size == size_of(sent)
    assert estimate(size) <= cap or spoken == must_stay


def test_an_inline_image_is_not_weighed_as_text():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 10**6}}
    assert size_of([{"role": "user", "content": [image]}]) < 5000


@pytest.mark.parametrize(("limit", "cap"), [(None, 5000), (4_000_000, 20_000), (-1, None)])
async def test_the_cap_is_half_a_percent_of_the_groups_limit(start, limit, cap):
    weir = await start(groups=[{"group_id": 1, "context_limit_05": True, "daily_token_limit": limit}])
    assert weir.rules.context_cap(Caller(1, 7)) == cap
    assert weir.trim(Caller(2, 7), [SYSTEM]) is None


def test_chinese_text_is_not_taken_for_base64():
    document = {"type": "document", "source": {"type": "text", "data": "汉" * 8000}}
    assert size_of(document) >= 24_000


@pytest.mark.parametrize("tool_round", [chat_round, anthropic_round, responses_round])
def test_a_bot_that_answers_through_a_tool_is_still_capped(tool_round):
    turns = [[{"role": "user", "content": "x" * 200}, *tool_round([f"call{n}"])] for n in range(50)]
    assert trim(flat(turns), 1).messages == flat(turns[-4:])


def test_images_that_tools_return_start_no_turn():
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}
    messages = [{"role": "user", "content": "look"}, *flat([[*chat_round([n]), image] for n in range(9)])]
    assert trim(messages, 1).messages == messages
