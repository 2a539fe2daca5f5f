"""DashScope's own API, which wraps requests in `input` and `parameters`, and answers in `output`."""

from collections.abc import Sequence
from typing import Any

from ..api import Api, Post, count_field, output_cap, purpose_by_output, typed_field
from ..failures import failure_of_non_answer
from ..reader import UsageReader
from ..request import Request, last_turn
from ..turns import Turn, attached, originals, text_part
from ..values import Json, as_object, as_objects
from .embeddings import Embeddings
from .images import drawing
from .rerank import Rerank
from .speech import speaking

_SERVICES = "(?:api/v1/)?services/"


class DashScopeReader(UsageReader):
    output_field = "output"

    def read_event(self, data: Json, raw: bytes) -> bytes:
        """Each event has the usage so far. Its text may be all the text so far, so that is not counted."""
        output = as_object(data.get("output"))
        if not output and data.get("code"):
            self.failure = failure_of_non_answer(data)
            return raw
        reasons = (part.get("finish_reason") for part in (output, *as_objects(output.get("choices"))))
        self.saw("")
        self.report(data.get("usage"), final=any(reason not in (None, "null") for reason in reasons))
        return raw

    def output_of(self, answer: Json) -> object:
        output = as_object(answer.get("output"))
        return (output.get("text") or output.get("choices") or "") if output else None


class _DashScope(Api):
    def error(self, status: int, code: str, message: str) -> Json:
        return {"code": code, "message": message, "request_id": ""}


class Generation(_DashScope):
    """One route serves talk, pictures, speech and transcription."""

    name = "services/aigc/generation"
    routes = (
        f"{_SERVICES}(?:aigc/(?:text|multimodal|image)-generation/generation|audio/tts/SpeechSynthesizer)"
    )
    endings = ("generation", "SpeechSynthesizer")
    free_routes = r"GET (api/v1/)?tasks/[\w-]+"
    reader = DashScopeReader

    def read(self, post: Post) -> Request:
        model, asked, parameters = self.model(post), _input(post), as_object(post.body.get("parameters"))
        if "text" in asked:
            return speaking(model, asked, "text")
        history = [_turn(message) for message in typed_field(asked, "messages", list) or ()]
        typed, has_tools = last_turn(history)
        request = Request(
            model,
            history,
            ({**asked, "messages": None}, parameters),
            max_output=output_cap(parameters),
            choices=count_field(parameters, "n") or 1,
            purpose="transcription" if "-asr" in model else "tool" if has_tools else "chat",
            typed=typed or str(asked.get("prompt") or ""),
            fetches_input=bool(parameters.get("enable_search")),
        )
        return purpose_by_output(request, ["image"] if model.startswith("wan") else None)

    def with_history(self, body: Json, history: Sequence[Any]) -> Json:
        return {**body, "input": {**body["input"], "messages": originals(history)}}


class ImageSynthesis(_DashScope):
    """The answer only names a task, so the pictures that were asked for are booked, as an estimate."""

    name = "services/aigc/image-synthesis"
    routes = f"{_SERVICES}aigc/(?:text|image)2image/image-synthesis"
    history_field = ""
    reader = DashScopeReader

    def read(self, post: Post) -> Request:
        model = self.model(post)
        usual = 4 if model.startswith("wan") and "text2image" in post.route else 1
        return drawing(model, _input(post), count_field(as_object(post.body.get("parameters")), "n") or usual)


class Embedding(_DashScope, Embeddings):
    name = "services/embeddings"
    routes = f"{_SERVICES}embeddings/(?:text-embedding/text|multimodal-embedding/multimodal)-embedding"
    endings = ("text-embedding", "multimodal-embedding")

    def read(self, post: Post) -> Request:
        asked = _input(post)
        return super().read(post)._replace(rest=(asked.get("texts"), _parts(asked.get("contents"))))


class TextRerank(_DashScope, Rerank):
    name = "services/rerank"
    routes = f"{_SERVICES}rerank/text-rerank/text-rerank"
    endings = ("text-rerank",)


def _input(post: Post) -> Json:
    return typed_field(post.body, "input", dict) or {}


def _turn(message: object) -> Turn:
    fields = as_object(message)
    return Turn(message, fields.get("role"), [*_parts(fields.get("content")), fields.get("tool_calls")])


def _parts(content: object) -> list[Json]:
    if not isinstance(content, list):
        return [text_part(content)]
    parts = []
    for part in as_objects(content):
        parts += [text_part(part["text"])] if "text" in part else []
        parts += attached("image", part.get("image")) + attached(
            "file", part.get("audio") or part.get("video")
        )
    return parts


APIS = (Generation(), ImageSynthesis(), Embedding(), TextRerank())
