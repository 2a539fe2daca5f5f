import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botweir import Usage
from botweir.budget.margins import Margin
from botweir.llm.parts import Prompt
from botweir.llm.size import size_of

DATA = "QUJD" * 25_000
URL = f"data:image/png;base64,{DATA}"


@pytest.mark.parametrize(
    ("part", "pictures", "files"),
    [
        ({"type": "image_url", "image_url": {"url": URL}}, 1, 0),
        ({"type": "input_image", "image_url": URL}, 1, 0),
        ({"type": "image", "source": {"type": "base64", "data": DATA}}, 1, 0),
        ({"type": "tool_result", "content": [{"type": "image", "source": {"data": DATA}}]}, 1, 0),
        ({"type": "document", "source": {"type": "base64", "data": DATA}}, 0, 1),
        ({"type": "input_audio", "input_audio": {"data": DATA, "format": "wav"}}, 0, 1),
    ],
)
def test_pictures_and_files_are_not_their_bytes(part, pictures, files):
    size = Prompt([{"role": "user", "content": [part]}], None).size
    assert (size.pictures, size.files) == (pictures, files)
    assert len(DATA) <= size.picture_bytes + size.file_bytes <= len(URL)
    assert size.tokens < 4000


@pytest.mark.parametrize(
    "content",
    [
        URL,
        [{"type": "text", "text": URL}],
        [{"type": "tool_use", "input": {"data": DATA}}],
        [{"type": "document", "source": {"type": "text", "data": DATA}}],
        [{"type": "input_file", "file_data": f"data:text/plain;base64,{DATA}"}],
    ],
)
def test_text_is_text_whatever_it_looks_like(content):
    assert Prompt([{"role": "user", "content": content}], None).size.dense >= len(DATA)


words = st.sampled_from(["type", "image", "file", "text", "data"]) | st.text()
values = st.recursive(
    words | st.none() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(words, inner)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(values, st.lists(st.integers(0, 10**9), max_size=5), st.integers(0, 3))
def test_no_history_brings_a_hold_below_a_fair_estimate(sent, bills, ease):
    size, margin = Prompt((), sent).size, Margin(64_000)
    for billed in bills:
        margin = margin.after(size, Usage(billed, 0, billed))
    assert size.weight == size_of(sent)
    assert margin.hold(size, 64_000, ease).tokens >= size.tokens + 8000
