"""Reads the usual body without decoding its conversation.

A bot sends all of a conversation again with each turn. So the body is only split into its messages, and
one is decoded and measured just the first time that its bytes are seen. No text is remembered.
"""

import gc
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import compress, count
from operator import not_
from typing import Any, TypeVar

from msgspec import DecodeError, Raw
from msgspec.json import Decoder

from .history import Measure, RawHistory
from .parts import measure
from .values import Json

T = TypeVar("T")

_USUAL_DEPTH = 100  # well within what `parse_body` takes
_MESSAGES = 25_000  # the latest are remembered, and up to as many before them, in about 250 bytes each

_decode = Decoder().decode
_decode_object = Decoder(dict).decode
_split_lists = Decoder(dict[str, list[Raw] | dict[str, Any] | str | int | float | bool | None]).decode


def split(data: bytes, field: str, as_turn: Callable[[Any], Any]) -> Json | None:
    """The body, with a `RawHistory` under `field`. None: it is not a plain JSON object."""
    _message.cache_clear()  # or the last request's picture would stay
    try:
        if not field:
            return _shallow(_decode_object(data))
        body: Json = _split_lists(data)
        pieces = []
        for name, value in body.items():
            if value and isinstance(value, list):
                if name == field:
                    pieces, body[name] = list(map(bytes, value)), None
                else:
                    body[name] = _decode(b"[%b]" % b",".join(value))
        _shallow(body)
        if pieces:
            body[field] = _known(as_turn).history(pieces)
    except (DecodeError, ValueError, RecursionError):
        return None
    return body


class _Known:
    """The measures of the messages that were seen lately, by a hash of their bytes."""

    def __init__(self, as_turn: Callable[[Any], Any]) -> None:
        self._as_turn = as_turn
        self._latest: dict[int, Measure] = {}
        self._earlier: dict[int, Measure] = {}

    def history(self, pieces: list[bytes]) -> RawHistory:
        measures: list[Any] = list(map(self._latest.get, map(hash, pieces)))
        for index in compress(count(), map(not_, measures)):
            if len(self._latest) >= _MESSAGES:
                self._latest, self._earlier = {}, self._latest
            key = hash(piece := pieces[index])
            measures[index] = self._latest[key] = self._earlier.get(key) or measure(self._read(piece))
        return RawHistory(pieces, measures, self._read)

    def _read(self, piece: bytes) -> Any:
        return self._as_turn(_message(piece))


_known = cache(_Known)  # the same bytes may mean something else in another API


@lru_cache(8)
def _message(piece: bytes) -> Any:
    """The last few of a request are asked for again and again."""
    return _shallow(_decode(piece))


def _shallow(value: T) -> T:
    level: list[object] = [value]
    for _ in range(_USUAL_DEPTH):
        if not (level := gc.get_referents(*level)):  # all that these lists and dicts hold
            return value
    raise RecursionError
