"""Decodes the usual body in half the time, with a library that `llm` cannot use since AstrBot lacks it."""

import gc

import msgspec

from ....llm.api import Api
from ....llm.values import Json

_USUAL_DEPTH = 100  # well within what `Api.decode` takes

_decode_object = msgspec.json.Decoder(dict).decode


def decode(api: Api, data: bytes) -> Json:
    """As `api.decode`, which still judges whatever is not a plain JSON object."""
    return _plain_object(data) or api.decode(data)


def _plain_object(data: bytes) -> Json | None:
    try:
        body: Json = _decode_object(data)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    level: list[object] = [body]
    for _ in range(_USUAL_DEPTH):
        if not (level := gc.get_referents(*level)):  # all that these lists and dicts hold
            return body
    return None
