"""A body that is only split into its messages is read, sized, trimmed and sent on like a decoded one."""

import json
import random
import tracemalloc
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botweir.llm.api import Api, BadRequest, Post, parse_body
from botweir.llm.history import RawHistory, look_at
from botweir.llm.parts import Prompt
from botweir.llm.routes import recognize
from botweir.llm.trim import trim

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)
ODD = [
    *(b"-0", b"-0.0", b"1E2", b"1e999", b"1e-999", b"01", b"1.", b"NaN", b"0." + b"3" * 900),
    *(b"%d" % number for number in (2**63, 2**64, -(2**63) - 1, -(2**64) + 1, 2 * 10**19 + 1, 10**40)),
    *(b"9" * digits for digits in (19, 20, 4300, 4301)),
    *(rb'"\ud83d"', rb'"\ude00"', rb'"\ud83d\u0041"', rb'"\u0000"', b'"\n"', b'"\xff"', b'"\xed\xa0\xbd"'),
    *(b'1,"b":2,"a":3', b"1,", b"1}"),
    *(b"[" * depth + b"]" * depth for depth in (98, 99, 100, 199, 200, 201, 300, 5000)),
    *(b'{"a":' * depth + b"1" + b"}" * depth for depth in (98, 99, 100, 199, 200, 201, 300, 5000)),
]


PLACES = (
    b'{"a":%s}',
    b'{"a":[%s]}',
    b'{"messages":[%s]}',
    b'{"messages":[%s,1,2,3,4,5,6,7,8,9]}',
    b'{"messages":%s}',
    b'\xef\xbb\xbf{"a":%s}',
    b"%s",
)
PICTURE = "data:image/png;base64," + "A" * 900
WORDS = ("今天吃什么", "😂", '"quoted"', "\n", "\\u4e2d", "A1/b ", "é", "word ")
STYLES = ({"ensure_ascii": False, "separators": (",", ":")}, {}, {"indent": 2})


def outcome(read, data):
    try:
        body = read(data)
    except BadRequest as error:
        return error.text
    return repr(
        {name: list(value) if isinstance(value, RawHistory) else value for name, value in body.items()}
    )


@settings(derandomize=True, deadline=None, max_examples=100)
@given(VALUES, st.booleans())
def test_any_json_is_read_alike(value, is_escaped):
    body = {"a": value, "messages": [value, value]}
    data = json.dumps(body, ensure_ascii=is_escaped).encode(errors="surrogatepass")
    assert outcome(Api().decode, data) == outcome(parse_body, data)


@pytest.mark.parametrize("around", PLACES)
def test_odd_bodies_are_read_or_refused_alike(around):
    for value in ODD * 2:  # what was refused must not be remembered as sound
        assert outcome(Api().decode, around % value) == outcome(parse_body, around % value), value[:40]


def openai_message(draw, text):
    picture = {"type": "image_url", "image_url": {"url": PICTURE}}
    return draw.choice(
        [
            *({"role": role, "content": text} for role in ("user", "assistant") * 3),
            {"role": "system", "content": text},
            {"role": "user", "content": [{"type": "text", "text": text}, picture]},
            {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": text}}]},
            {"role": "tool", "content": text},
        ]
    )


def gemini_message(draw, text):
    part = draw.choice(
        [{"text": text}] * 4
        + [{"inlineData": {"mimeType": "image/png", "data": PICTURE}}, {"functionResponse": {"name": text}}]
    )
    return {"role": draw.choice(["user", "model"]), "parts": [part]}


def ollama_message(draw, text):
    role = draw.choice(["user", "assistant", "tool", "system"])
    return {"role": role, "content": text, "images": [PICTURE] * (draw.random() < 0.1)}


def all_that_is_known(api, post):
    request = api.read(post)
    trimmed = trim(request.history, 1500)
    known = [request.typed, request.purpose, trimmed.saved, trimmed.size]
    for history, rest in (
        (request.history, request.rest),
        (trimmed.messages, request.rest),
        ((), (request.history, request.rest)),  # as for a signed request
    ):
        prompt = Prompt(history, rest)
        known += [prompt.size, prompt.parts, prompt.hashes, prompt.system, prompt.turn, prompt.cut_at(900)]
    for sent in (post, api.write(post, "other", trimmed.messages)):
        known.append(json.loads(b"".join(api.encode(sent.body))))
    return known


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/v1/chat/completions", openai_message),
        ("/v1/responses", openai_message),
        ("/v1beta/models/m:generateContent", gemini_message),
        ("/api/chat", ollama_message),
    ],
)
def test_a_growing_conversation_is_the_same_however_it_is_written(path, message, monkeypatch):
    monkeypatch.setattr(
        "botweir.llm.history._REMEMBERED", 50
    )  # so that some are new, some known and some forgotten
    (api, route), draw, talk = recognize("POST", path), random.Random(path), []
    for _ in range(25):
        talk += (message(draw, "".join(draw.choices(WORDS, k=draw.randrange(60)))) for _ in range(3))
        body = {"model": "m", api.history_field: talk, "tools": [{"name": "查"}], "stop": ["\n"]}
        expected = all_that_is_known(api, Post(route, body))
        for style in STYLES:
            split = api.decode(json.dumps(body, **style).encode())
            assert isinstance(split[api.history_field], RawHistory)
            assert all_that_is_known(api, Post(route, split)) == expected


def test_the_same_message_is_measured_for_each_api_by_itself():
    data = json.dumps({"messages": [{"role": "user", "content": "", "images": ["A" * 900]}]}).encode()
    apis = [recognize("POST", path).api for path in ("/v1/chat/completions", "/api/chat")]
    assert [Prompt(api.decode(data)["messages"], None).size.pictures for api in apis] == [0, 1]


def test_of_a_repeated_field_only_the_one_that_was_read_is_sent_on():
    data = rb'{"model":"dear","messages":[1],"mod\u0065l":"cheap","messages":[2,3]}'
    assert b"".join(Api().encode(Api().decode(data))) == b'{"model":"cheap","messages":[2,3]}'


def test_a_message_that_was_changed_in_place_is_measured_anew():
    talk = [{"role": "user", "content": [{"type": "text", "text": "猫"}]}]
    before = Prompt(talk, None)
    talk[0]["content"][0]["text"] += "狗"
    after = Prompt(talk, None)
    assert (after.size.text - before.size.text, after.hashes == before.hashes) == (3, False)


@pytest.mark.parametrize("role", ["user", "assistant", "developer", "tool", None, ["user"]])
@pytest.mark.parametrize("content", ["猫 A", "", None, 7, [{"type": "tool_result"}]])
def test_a_plain_message_is_seen_as_a_walk_would_see_it(role, content):
    for message in {"role": role, "content": content}, {"content": content, "role": role}:
        assert look_at(message) == look_at(OrderedDict(message))


def test_what_is_remembered_of_a_message_does_not_grow_with_it():
    picture = {"type": "image_url", "image_url": {"url": PICTURE}}
    tracemalloc.start()
    for number in range(20):
        content = [{"type": "text", "text": f"{number} " * 5000}, *[picture] * 500]
        assert Prompt([{"role": "user", "content": content}], None).size.pictures == 500
    kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*size.py")])
    tracemalloc.stop()
    assert sum(trace.size for trace in kept.traces) < 200_000


def test_threads_that_forget_each_others_messages_still_measure_their_own(monkeypatch):
    monkeypatch.setattr("botweir.llm.history._REMEMBERED", 50)

    def is_right(seed):
        lengths = random.Random(seed).choices(range(150), k=200)
        data = json.dumps({"messages": ["a" * length for length in lengths]}).encode()
        return Prompt(Api().decode(data)["messages"], None).weights == lengths

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(is_right, range(200)))
