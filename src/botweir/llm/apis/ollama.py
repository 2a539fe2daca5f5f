"""Ollama's own API. It streams lines of JSON unless it is told not to."""

from collections.abc import Sequence
from typing import Any

from ..api import Api, Post, count_field, typed_field
from ..history import RawHistory
from ..reader import UsageReader
from ..request import Request, last_turn
from ..turns import Turn, as_turns, attached, originals, text_part
from ..values import Json, as_object
from .embeddings import Embeddings


class OllamaReader(UsageReader):
    streams_objects = True

    def read_whole(self, answer: Json) -> None:
        self.read_event(answer, b"")

    def read_event(self, data: Json, raw: bytes) -> bytes:
        self.saw_delta(
            data.get("message") or {"text": data.get("response"), "thinking": data.get("thinking")}
        )
        if data.get("done"):
            self.report(data, final=True)
            self.end()
        return raw

    def output_of(self, answer: Json) -> object:
        return "" if "done" in answer else None

    def error_event(self, error: bytes) -> bytes:
        return b"%b\n" % error


class _Ollama(Api):
    def error(self, status: int, code: str, message: str) -> Json:
        return {"error": message}


class Chat(_Ollama):
    name = routes = "api/chat"
    free_routes = "GET api/(tags|ps|version)|POST api/show"
    reader = OllamaReader

    @staticmethod
    def as_turn(message: Any) -> Turn:
        return _turn(message)

    def read(self, post: Post) -> Request:
        history = as_turns(typed_field(post.body, "messages", RawHistory | list) or (), _turn)
        typed, has_tools = last_turn(history)
        request = _request(self.model(post), post.body, {**post.body, "messages": None})
        return request._replace(history=history, typed=typed, purpose="tool" if has_tools else "chat")

    def with_history(self, body: Json, history: Sequence[Any]) -> Json:
        return {**body, "messages": originals(history)}


class Generate(_Ollama):
    name = routes = "api/generate"
    history_field = ""
    reader = OllamaReader

    def read(self, post: Post) -> Request:
        body = post.body
        request = _request(self.model(post), body, {**body, "images": attached("image", body.get("images"))})
        return request._replace(typed=typed_field(body, "prompt", str) or "")


class Embed(_Ollama, Embeddings):
    name = "api/embeddings"
    routes = "api/embed(?:dings)?"
    endings = ("embed", "embeddings")


def _request(model: str, body: Json, rest: Json) -> Request:
    cap = count_field(as_object(body.get("options")), "num_predict")
    return Request(
        model, rest=rest, max_output=cap or None, stream=typed_field(body, "stream", bool) is not False
    )


def _turn(message: object) -> Turn:
    fields = as_object(message)
    parts = (text_part(fields.get("content")), fields.get("thinking"), fields.get("tool_calls"))
    return Turn(message, fields.get("role"), [*parts, *attached("image", fields.get("images"))])


APIS = (Chat(), Generate(), Embed())
