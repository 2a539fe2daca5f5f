"""Routes that botweir cannot read, and that a provider's row lists to be booked by the call."""

from contextlib import suppress
from typing import Any

from ....common.units import Purpose
from ....llm.api import BadRequest, FormApi, Post, model_of
from ....llm.reader import UsageReader
from ....llm.request import Request
from ....llm.usage import Usage
from ....llm.values import Json


class _AnyAnswer(UsageReader):
    """Whatever is not an error was paid for."""

    def output_of(self, answer: Json) -> object:
        return ""

    def read_other(self, body: bytes) -> None:
        self.saw("")


class _Unread(dict[str, Any]):
    def __init__(self, data: bytes) -> None:
        self.data = data


class Listed(FormApi):
    """A call that names no model is booked under the route as it is listed."""

    name = "listed"
    reader = _AnyAnswer

    def __init__(self, route: str) -> None:
        self._route = route

    def decode(self, data: bytes) -> Json:
        with suppress(BadRequest):
            return super().decode(data)
        return _Unread(data)

    def encode(self, body: Json) -> list[bytes]:
        return [body.data] if isinstance(body, _Unread) else super().encode(body)

    def model(self, post: Post) -> str:
        with suppress(BadRequest):
            return model_of(post.body.get("model"))
        return self._route

    def read(self, post: Post) -> Request:
        # With no price, it is charged what an unknown picture is. It must not come out free.
        return Request(self.model(post), max_output=0, purpose=Purpose.OTHER, units=Usage(pictures=1))
