"""The event-stream parser and the usage readers, fuzzed."""

import json
import re
from itertools import pairwise

from hypothesis import example, given, settings
from hypothesis import strategies as st

from botweir.llm.apis import APIS
from botweir.llm.events import EventSplitter

seeded = settings(derandomize=True, deadline=None, max_examples=400, database=None)

PIECES = [b"data:", b"data: ", b"event: x", b":", b"\n", b"\n", b"\r", b"\r\n", b"{}", b"\xe4\xbd", b"a"]
streams = st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join)


def by_the_standard(stream):
    """Each event's data, from the whole stream at once."""
    found, data = [], []
    for line in [*re.split(rb"\r\n|\n|\r", stream), b""]:
        if not line:
            found.append(b"\n".join(data))
            data = []
        elif line.startswith(b"data:"):
            data.append(line[5:].strip())
    return [data for data in found if data]


@seeded
@given(streams, st.sets(st.integers(1, 100)))
@example(b"data: a\r\ndata: a\r\n\r\n", {8})
def test_no_cut_changes_the_events_or_loses_a_byte(stream, cuts):
    splitter, edges = EventSplitter(), [0, *sorted(cuts), len(stream) + 100]
    events = [event for a, b in pairwise(edges) for event in splitter.feed(stream[a:b])]
    assert splitter.pending == len(stream) - sum(len(event.raw) for event in events)
    events += splitter.close()
    assert b"".join(event.raw for event in events) == stream
    assert [event.data for event in events if event.data] == by_the_standard(stream)


KEYS = "type usage choices delta content tool_calls function message response status error prompt_tokens data"
KINDS = (
    "message_start message_delta message_stop content_block_delta response.completed response.failed error"
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(KINDS.split()),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@seeded
@given(st.lists(values.map(json.dumps).map(str.encode) | st.binary(max_size=10), max_size=3))
def test_an_answer_of_any_shape_passes_unchanged(answers):
    events = [b"data: %b\n\n" % data for data in answers]
    for api in APIS:
        for stream, packets in ((True, events), (True, answers), (False, answers)):
            reader = api.reader(200, "", stream=stream)
            assert b"".join(map(reader.feed, packets)) + reader.close() == b"".join(packets)
