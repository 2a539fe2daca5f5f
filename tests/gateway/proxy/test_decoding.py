"""The proxy's quick decoding reads every body as the API's own does."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botweir.hosts.gateway.proxy.decoding import decode
from botweir.llm.api import Api, BadRequest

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


def outcome(read, data):
    try:
        return repr(read(Api(), data))
    except BadRequest as error:
        return error.text


@settings(derandomize=True, deadline=None, max_examples=100)
@given(VALUES, st.booleans())
def test_any_json_is_read_alike(value, is_escaped):
    data = json.dumps({"a": value}, ensure_ascii=is_escaped).encode(errors="surrogatepass")
    assert outcome(decode, data) == outcome(Api.decode, data)


@pytest.mark.parametrize("around", [b'{"a":%s}', b'\xef\xbb\xbf{"a":%s}', b"%s"])
def test_odd_bodies_are_read_or_refused_alike(around):
    for value in ODD:
        assert outcome(decode, around % value) == outcome(Api.decode, around % value), value[:40]
