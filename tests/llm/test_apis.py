"""Each API's requests and answers, with no socket between."""

import copy
import json
import random
from itertools import pairwise

import pytest

from botweir import Usage
from botweir.llm.api import BadRequest, Post
from botweir.llm.events import ObjectSplitter
from botweir.llm.failures import Failure
from botweir.llm.parts import Prompt
from botweir.llm.routes import recognize
from botweir.llm.trim import trim
from tests.support.answers import PIXEL, Asked, speaker_of
from tests.support.examples import EXAMPLES, PNG, Example, wav

each_example = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
JUNK = (None, True, -1, 1e400, 10**30, "", "x", [], [[]], [None], {}, {"text": 1}, [{"parts": 1}])


def posted(example):
    api, route = recognize("POST", example.path)
    return api, Post(route, api.decode(example.data))


def encoded(api, body):
    return b"".join(api.encode(body))


def reply_to(example):
    body = example.body | {"stream_options": {"include_usage": True}}
    sse = "alt=sse" in example.target or bool(example.extra_headers)
    return speaker_of(example.path)(Asked(example.path, body, 500, 60, sse))


def read(example, packets, content_type="application/json", status=200, **options):
    api, post = posted(example)
    request = api.read(post)
    reader = api.reader(status, content_type, stream=request.stream, asked=request.units, **options)
    passed = b"".join(map(reader.feed, packets)) + reader.close()
    return reader, passed


def cut(data, rng):
    places = sorted(rng.sample(range(1, len(data)), min(len(data) - 1, rng.choice((1, 5, 50)))))
    return [data[start:end] for start, end in pairwise([0, *places, len(data)])]


def spoiled(value, rng):
    """A copy with junk in one place."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.15:
        return rng.choice(JUNK)
    value, key = copy.copy(value), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoiled(value[key], rng)
    return value


@each_example
def test_the_bill_is_read_however_the_answer_is_cut(example):
    reply, rng = reply_to(example), random.Random(1)
    bytewise = [reply.data[at : at + 1] for at in range(len(reply.data))]
    for packets in ([reply.data], bytewise, *(cut(reply.data, rng) for _ in range(10))):
        reader, passed = read(example, packets, reply.content_type)
        assert passed == reply.data
        assert (reader.failure, reader.is_final) == (None, reply.is_reported)
        assert reader.usage == reply.bill or not reply.is_reported
        assert not reader.output_size or example.purpose in ("chat", "image")


@each_example
def test_a_stream_is_passed_on_as_it_comes(example):
    api, post = posted(example)
    reply, request = reply_to(example), api.read(post)
    reader = api.reader(200, reply.content_type, stream=request.stream, asked=request.units)
    passed = reader.feed(reply.data[:-5])
    assert bool(passed.strip()) == (request.stream or reply.content_type.startswith(("audio/", "text/event")))


@each_example
def test_junk_in_an_answer_raises_nothing_and_changes_nothing(example):
    reply, rng = reply_to(example), random.Random(2)
    objects = [event.data for event in ObjectSplitter().feed(reply.data) if event.data.startswith(b"{")]
    for _ in range(30):
        at = rng.randrange(len(reply.data))
        answers = [reply.data[:at], reply.data[:at] + rng.randbytes(3) + reply.data[at:]]
        if objects and not reply.content_type.startswith(("audio/", "text/plain")):
            part = rng.choice(objects)
            answers.append(reply.data.replace(part, json.dumps(spoiled(json.loads(part), rng)).encode()))
        for data in answers:
            assert read(example, [data], reply.content_type)[1] == data


@each_example
def test_junk_in_a_request_is_read_or_named(example):
    (api, post), rng = posted(example), random.Random(3)
    for _ in range(40):
        at = rng.randrange(len(example.data))
        junk = example.data[:at] + example.data[at + 2 :]
        data = junk if example.is_form else json.dumps(spoiled(example.body, rng)).encode()
        try:
            post = post._replace(body=api.decode(data))
            request = api.read(post)
        except BadRequest:
            continue
        assert Prompt(request.history, request.rest).size.tokens >= 0
        assert api.read(api.write(post, "other", request.history or None)).model == "other"


@each_example
def test_a_request_names_its_model_and_can_be_moved(example):
    api, post = posted(example)
    request = api.read(post)
    assert (request.model, request.purpose) == (example.model, example.purpose)
    assert api.write(post, request.model, None) == post
    assert not example.is_form or encoded(api, post.body) == example.data

    route, body = api.write(post, "cheap", None)
    assert api.read(Post(route, api.decode(encoded(api, body)))).model == "cheap"
    assert request.model.encode() not in route.encode() + encoded(api, body)
    assert encoded(api, post.body) == encoded(api, posted(example)[1].body)


@each_example
def test_an_error_costs_nothing(example):
    api, _ = posted(example)
    error = json.dumps(api.error(402, "insufficient_quota", "insufficient balance")).encode()
    for status in (200, 402):
        reader, passed = read(example, [error], status=status)
        assert (reader.usage, reader.failure, passed) == (None, Failure.NO_BALANCE, error)
        assert reader.output_size is None


@each_example
def test_a_reseller_s_error_inside_a_status_200_costs_nothing(example):
    reader, _ = read(example, [b'{"code": 500, "msg": "no channel", "data": null}'])
    assert (reader.usage, reader.failure, reader.output_size) == (None, Failure.REJECTED, None)


def test_talk_that_reports_no_tokens_is_estimated():
    answer = {"choices": [{"message": {"content": "hello"}}], "usage": {"prompt_tokens": 0, "duration": 2}}
    reader, _ = read(EXAMPLES["chat"], [json.dumps(answer).encode()])
    assert (reader.usage, bool(reader.output_size)) == (None, True)


def _gemini_turns(text):
    call, result = {"functionCall": {"name": "f"}}, {"functionResponse": {"name": "f", "response": {}}}
    turns = [("user", {"text": text}), ("model", call), ("user", result), ("model", {"text": "ok"})]
    return [{"role": role, "parts": [part]} for role, part in turns]


def _plain_turns(text):
    turns = [("user", text), ("assistant", ""), ("tool", "4"), ("assistant", "ok")]
    return [{"role": role, "content": content} for role, content in turns]


@pytest.mark.parametrize(
    ("name", "turns", "wrap"),
    [
        ("gemini", _gemini_turns, lambda turns: {"contents": turns}),
        ("ollama chat", _plain_turns, lambda turns: {"messages": turns}),
        ("dashscope", _plain_turns, lambda turns: {"input": {"messages": turns}}),
    ],
)
def test_a_conversation_is_cut_between_turns_and_keeps_its_shape(name, turns, wrap):
    talk = [message for number in range(30) for message in turns(f"{number} " + "word " * 100)][:-1]
    example = EXAMPLES[name]
    api, post = posted(example._replace(body=example.body | wrap(talk)))
    request = api.read(post)
    assert (request.purpose, request.typed[:3]) == ("tool", "29 ")
    kept = trim(request.history, 2000).messages
    assert len(kept) % 4 == 3
    assert len(kept) < len(talk) / 2
    sent = json.loads(encoded(api, api.write(post, "main", kept).body))
    assert sent == example.body | wrap(talk[-len(kept) :])


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("gemini", {"contents": {"parts": {"inline_data": {"mime_type": "image/png", "data": "@"}}}}),
        ("ollama chat", {"messages": [{"role": "user", "content": "look", "images": ["@"]}]}),
        ("ollama generate", {"images": ["@"]}),
        ("dashscope", {"input": {"messages": [{"role": "user", "content": [{"image": "@"}]}]}}),
        ("pictures", {"image": ["@"]}),
    ],
)
def test_a_picture_is_not_sized_as_text(name, body):
    example = EXAMPLES[name]
    api, post = posted(
        example._replace(body=example.body | json.loads(json.dumps(body).replace("@", "A" * 9000)))
    )
    request = api.read(post)
    size = Prompt(request.history, request.rest).size
    assert (size.pictures, size.picture_bytes) == (1, 9000)
    assert size.text < 200


@pytest.mark.parametrize(
    ("sound", "seconds"), [(wav(7), 7), (b"\x02#!SILK_V3" + bytes(15_000), 10), (b"ID3" + bytes(39_000), 10)]
)
def test_the_length_of_sound_is_estimated_if_the_answer_does_not_say(sound, seconds):
    example = Example("/v1/audio/transcriptions", {"model": "SenseVoiceSmall", "file": sound})
    reader, _ = read(example, [b'{"text": "hello"}'])
    assert (reader.usage, reader.is_final) == (Usage(seconds=seconds), False)


def test_a_form_keeps_its_files_when_a_field_is_taken_out():
    example = Example("/v1/images/edits", {"user": "7:8", "image": PNG, "prompt": "猫"})
    api, post = posted(example)
    del post.body["user"]
    assert encoded(api, post.body) == example._replace(body={"image": PNG, "prompt": "猫"}).data


def test_a_form_of_very_many_parts_is_refused():
    with pytest.raises(BadRequest):
        posted(Example("/v1/images/edits", {"image": PNG} | {f"f{n}": "" for n in range(2000)}))


@pytest.mark.parametrize(
    "message", [{"content": f"![image](data:image/png;base64,{PIXEL})"}, {"images": [{"type": "image_url"}]}]
)
def test_a_chat_model_that_draws_has_its_pictures_counted(message):
    example = EXAMPLES["chat"]._replace(body=EXAMPLES["chat"].body | {"model": "gemini-2.5-flash-image"})
    answer = {"choices": [{"message": message}], "usage": {"prompt_tokens": 5, "completion_tokens": 1290}}
    assert read(example, [json.dumps(answer).encode()])[0].usage == Usage(5, 0, 1290, pictures=1)


@pytest.mark.parametrize(
    ("choices", "more", "is_passed"),
    [([], {}, False), ([], {"cost": 0.01}, True), ([{"delta": {}, "finish_reason": "stop"}], {}, True)],
)
def test_only_the_usage_that_we_asked_for_is_hidden(choices, more, is_passed):
    data = b"data: %b\n\n" % json.dumps({"choices": choices, "usage": {"prompt_tokens": 5, **more}}).encode()
    reader, passed = read(EXAMPLES["chat stream"], [data], hides_usage=True)
    assert (reader.usage.input, passed) == (5, data * is_passed)
