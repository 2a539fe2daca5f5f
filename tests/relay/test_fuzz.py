"""Seeded fuzzing of the CQ parser, the frame readers and the command matcher."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from botweir.admin.quota.command import NAMES
from botweir.hosts.gateway.relay.directory import Directory
from botweir.hosts.gateway.relay.frames import Malformed, failure, read_action, read_data, read_report
from botweir.hosts.gateway.relay.message import content, parse_cq
from botweir.hosts.gateway.relay.vocabulary import Vocabulary
from botweir.settings.parse import parse

seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)

PIECES = [
    "[",
    "]",
    "[CQ:",
    "at",
    "text",
    ",",
    "qq=",
    "=",
    "&",
    "amp;",
    "&amp;",
    "&#91;",
    "#93;",
    "&#44;",
    "\n",
]
tricky = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join)
segments = st.lists(
    st.tuples(st.just("text"), st.fixed_dictionaries({"text": tricky.filter(bool)}))
    | st.tuples(
        st.sampled_from(["at", "reply", "image"]),
        st.fixed_dictionaries({"file": tricky, "qq": tricky, "id": tricky}),
    ),
    max_size=5,
)
KEYS = (
    "post_type message sender data type text qq id group_id user_id params context operation echo role card"
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=3)
values = st.recursive(
    scalars | st.sampled_from(["text", "at", "reply", "\ud83d"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


def escape(text):
    return text.replace("&", "&amp;").replace("[", "&#91;").replace("]", "&#93;")


def as_cq(kind, data):
    if kind == "text":
        return escape(data["text"])
    return f"[CQ:{kind}" + "".join(f",{k}={escape(v).replace(',', '&#44;')}" for k, v in data.items()) + "]"


def read(message):
    texts, mentions, quote, _ = content(read_report(json.dumps({"message": message}).encode()).message)
    return "".join(texts), mentions, quote


@seeded
@given(segments)
@example([("text", {"text": "&#91;CQ:at,qq=1&#93;&#44;"}), ("at", {"qq": "&#44;,qq=2]"})])
def test_a_cq_string_reads_as_its_segments_do(parts):
    array = [{"type": kind, "data": data} for kind, data in parts]
    assert read("".join(as_cq(*part) for part in parts)) == read(array)


@seeded
@given(tricky)
def test_no_junk_hides_a_code_that_follows_it(junk):
    assert content(junk + "[CQ:at,qq=1]")[1][-1] == "1"


def test_a_number_out_of_range_in_an_answer_is_no_fault():
    assert read_data(read_report(b'{"data": {"message_id": 1e999}}').data) is None


def test_unclosed_codes_are_text_however_many():
    for junk in ("[CQ:" * 200_000, "[CQ:a" + "," * 800_000, "[CQ:a," * 200_000):
        [segment] = parse_cq(junk)
        assert segment.data.text == junk


@seeded
@given(st.dictionaries(st.sampled_from(KEYS.split()), values))
@example({"user_id": 2**64, "group_id": -(2**70), "message": [2**80], "sender": 2**64})
def test_any_json_object_can_be_read(frame):
    report = read_report(json.dumps(frame).encode())
    content(report.message)
    read_data(report.data)
    assert Directory().sender(report).role == "member"
    for action in ("send_msg", ".handle_quick_operation"):
        call = read_action(json.dumps(frame | {"action": action}).encode())
        call.recipient()
        assert json.loads(failure(1429, "no", call))["retcode"] == 1429


@seeded
@given(st.data())
def test_a_damaged_frame_is_read_or_called_malformed(data):
    whole = json.dumps({"post_type": "message", "message": [{"data": {"text": "é"}}], "echo": [1]}).encode()
    cut = data.draw(st.integers(0, len(whole)))
    damaged = whole[:cut] + data.draw(st.binary(max_size=3)) + whole[cut + data.draw(st.integers(0, 3)) :]
    try:
        read_report(damaged)
    except Malformed:
        return
    assert isinstance(json.loads(damaged.decode()), dict)


invisible = st.text("\u200b\u200c\u200d\u2060\ufeff\u00ad\u202e\ufe0f\u3164\u2800", max_size=40)


@seeded
@given(st.data(), st.sampled_from(["bp", "天气", "café", "math add"]))
def test_no_disguise_hides_a_command(data, name):
    letters = [
        data.draw(invisible) + data.draw(st.sampled_from([letter, letter.upper()]))
        for letter in f" /{name} 1"
    ]
    cut = data.draw(st.integers(0, len(letters)))
    vocabulary = Vocabulary(parse({}), ["bp", "天气", "café", "math add", "math"], NAMES)
    texts = ["".join(letters[:cut]), "".join(letters[cut:])]
    assert name in vocabulary.intent(texts, addressed=False).commands
