"""Reads the usual body without decoding its conversation.

A bot sends all of a conversation again with each turn. So the body is only split into its messages, and
one is decoded and measured just the first time that its bytes are seen. Its text is not remembered.
"""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

from msgspec import DecodeError, Raw
from msgspec.json import Decoder

from .history import Known, RawHistory, Seen, look_at
from .size import Frozen
from .values import Json

T = TypeVar("T")

_USUAL_DEPTH = 100  # well within what `parse_body` takes
_ASKED_AGAIN = 8  # a request's last few messages are read several times, and so stay decoded
_MOST_TOOLS = 128 << 10  # bytes of a list of them that is remembered

_decode = Decoder().decode
_decode_object = Decoder(dict).decode
_split_lists = Decoder(dict[str, list[Raw] | dict[str, Any] | str | int | float | bool | None]).decode
# By `as_turn`, since the same bytes may mean something else in another API.
_known: defaultdict[object, Known] = defaultdict(Known)


def split(data: bytes, field: str, as_turn: Callable[[Any], Any]) -> Json | None:
    """The body, with a `RawHistory` under `field`. None: it is not a plain JSON object."""
    _message.cache_clear()  # or the last request's picture would stay
    try:
        if not field:
            return _shallow(_decode_object(data))
        body: Json = _split_lists(data)
        lists = {name: value for name, value in body.items() if value and isinstance(value, list)}
        _shallow({**body, **dict.fromkeys(lists)})
        for name, items in lists.items():
            if name == field:
                body[name] = _history(list(map(bytes, items)), as_turn)
            else:
                listed = b"[%b]" % b",".join(items)
                body[name] = (
                    _tools(listed) if name == "tools" and len(listed) < _MOST_TOOLS else _read(listed)
                )
    except (DecodeError, ValueError, RecursionError):
        return None
    return body


def _history(pieces: list[bytes], as_turn: Callable[[Any], Any]) -> RawHistory:
    def read(piece: bytes) -> Any:
        return as_turn(_message(piece))

    def seen(indices: list[int]) -> Iterator[Seen]:
        new = [pieces[index] for index in indices]
        if earlier := new[:-_ASKED_AGAIN]:  # a conversation's first call
            yield from map(look_at, map(as_turn, _shallow(list(map(_decode, earlier)))))
        yield from map(look_at, map(read, new[-_ASKED_AGAIN:]))

    return RawHistory(pieces, _known[as_turn].measures(list(map(hash, pieces)), seen), read)


def _read(piece: bytes) -> Any:
    return _shallow(_decode(piece))


_message = lru_cache(_ASKED_AGAIN)(_read)


@lru_cache(16)
def _tools(listed: bytes) -> Frozen:
    """A bot offers the same ones with every call."""
    return Frozen(_read(listed))


def _shallow(value: T) -> T:
    level: list[object] = [value]
    for _ in range(_USUAL_DEPTH):
        if not (level := gc.get_referents(*level)):  # all that these lists and dicts hold
            return value
    raise RecursionError
