"""Gemini's own API, at Google AI and at Vertex. The model is in the path."""

import re
from collections.abc import Sequence
from typing import Any

from ..api import Api, Post, count_field, purpose_by_output, typed_field
from ..history import RawHistory
from ..reader import UsageReader
from ..request import Request, last_turn
from ..turns import Turn, as_turns, attached, originals, text_part
from ..usage import Usage, parse_usage, sum_usage, usage_in
from ..values import Json, as_object, as_objects, snake_case
from .embeddings import EmbeddingsReader
from .images import drawing

_PLACE = r"(?:v1(?:alpha|beta1?)/)?(?:projects/[^/]+/locations/[^/]+/)?(?:publishers/[^/]+/)?"
MODELS = f"{_PLACE}(?:models|tunedModels|endpoints)/"
MODEL_IN_ROUTE = re.compile(f"{MODELS}(?:models/)?(.+):")
_OWN_TOOLS = {"functionDeclarations", "function_declarations"}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    404: "NOT_FOUND",
    413: "INVALID_ARGUMENT",
    504: "DEADLINE_EXCEEDED",
}


class GeminiReader(UsageReader):
    output_field = "candidates"
    streams_objects = True
    _has_finished = False

    def read_whole(self, answer: Json) -> None:
        self._has_finished = True
        self.read_event(answer, b"")

    def read_event(self, data: Json, raw: bytes) -> bytes:
        """Any event may repeat the usage so far. The last one often has no parts, or no candidates."""
        for candidate in as_objects(data.get("candidates")):
            self._has_finished |= bool(candidate.get("finishReason"))
            for part in as_objects(as_object(candidate.get("content")).get("parts")):
                self.saw((part.get("text"), part.get("functionCall")))
                self.drew(_kind(_either(part, "inlineData")) == "image" and not part.get("thought"))
        self._has_finished |= "blockReason" in as_object(data.get("promptFeedback"))
        usage = usage_in(data)
        if usage and (usage.output or not self.usage):
            self.report(usage, final=self._has_finished and bool(usage.output))
        self.usage_follows = self._has_finished
        return raw

    def close(self) -> bytes:
        rest = super().close()
        if self._has_finished:
            self.end()
        return rest

    def end(self) -> None:
        self.ended = True
        # The first events count only the prompt.
        if self.usage and (self.usage.output or not self.output_size):
            super().end()

    def output_of(self, answer: Json) -> object:
        return "" if answer.keys() & {"candidates", "promptFeedback"} else None


class EmbedReader(EmbeddingsReader):
    def read_whole(self, answer: Json) -> None:
        # Vertex counts each text by itself.
        vectors = (as_object(item.get("embeddings")) for item in as_objects(answer.get("predictions")))
        counts = ({"total_tokens": as_object(v.get("statistics")).get("token_count")} for v in vectors)
        self.report(usage_in(answer) or sum_usage(map(parse_usage, counts)), final=True)

    def output_of(self, answer: Json) -> object:
        return "" if answer.get("predictions") else super().output_of(answer)


class ImagenReader(UsageReader):
    def read_whole(self, answer: Json) -> None:
        drawn = (
            item.keys() & {"bytesBase64Encoded", "gcsUri"} for item in as_objects(answer.get("predictions"))
        )
        self.report(Usage(pictures=sum(map(bool, drawn))), final=True)


class _Google(Api):
    model_in_route = MODEL_IN_ROUTE
    names_model_in_body = False
    history_field = ""

    def error(self, status: int, code: str, message: str) -> Json:
        return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "UNAVAILABLE")}}


class Generate(_Google):
    name = "generateContent"
    routes = f"{MODELS}.+:(?:generateContent|streamGenerateContent)"
    endings = ("generateContent", "streamGenerateContent")
    free_routes = rf"GET {_PLACE}models(/[\w.@-]+)?|POST {MODELS}.+:(countTokens|computeTokens)"
    history_field = "contents"
    reader = GeminiReader

    @staticmethod
    def as_turn(message: Any) -> Turn:
        return _turn(message)

    def read(self, post: Post) -> Request:
        body = post.body
        contents = typed_field(body, "contents", RawHistory | list | dict) or []
        history = as_turns([contents] if isinstance(contents, dict) else contents, _turn)
        config = as_object(_either(body, "generationConfig"))
        typed, has_tools = last_turn(history)
        request = Request(
            self.model(post),
            history,
            {**body, "contents": None},
            max_output=count_field(config, "maxOutputTokens")
            or count_field(config, "max_output_tokens")
            or None,
            choices=count_field(config, "candidateCount") or count_field(config, "candidate_count") or 1,
            purpose="tool" if has_tools else "chat",
            typed=typed,
            stream=post.route.endswith("streamGenerateContent"),
            continues=str(_either(body, "cachedContent") or ""),
            fetches_input=any(tool.keys() - _OWN_TOOLS for tool in as_objects(body.get("tools"))),
        )
        modalities = _either(config, "responseModalities")
        if str(modalities).lower() == "['audio']":
            return request._replace(purpose="speech", units=Usage(characters=len(typed)))
        return purpose_by_output(request, modalities)

    def with_history(self, body: Json, history: Sequence[Any]) -> Json:
        return {**body, "contents": originals(history)}


class Embed(_Google):
    name = "embedContent"
    routes = f"{MODELS}(?:.+:(?:embedContent|batchEmbedContents)|[^/]*embedding[^/]*:predict)"
    endings = ("embedContent", "batchEmbedContents", "predict")
    reader = EmbedReader

    def read(self, post: Post) -> Request:
        body = post.body
        contents = [
            _turn(asked.get("content"))["content"] for asked in as_objects(body.get("requests")) or [body]
        ]
        return Request(
            self.model(post), rest=(contents, body.get("instances")), max_output=0, purpose="embedding"
        )

    def write(self, post: Post, model: str, history: Sequence[Any] | None) -> Post:
        moved = super().write(post, model, history)
        if moved is post:
            return post
        named = {"model": f"models/{model}"}  # the body repeats it
        if "requests" in post.body:
            return Post(
                moved.route, {"requests": [asked | named for asked in as_objects(post.body["requests"])]}
            )
        return Post(moved.route, post.body | named) if "model" in post.body else moved


class Imagen(_Google):
    name = "predict"
    routes = f"{MODELS}[^/]*imagen[^/]*:predict"
    reader = ImagenReader

    def read(self, post: Post) -> Request:
        instance = next(iter(as_objects(post.body.get("instances"))), {})
        count = count_field(as_object(post.body.get("parameters")), "sampleCount") or 4
        return drawing(self.model(post), instance, count)


def _turn(content: object) -> Turn:
    parts = as_object(content).get("parts")
    parts = [parts] if isinstance(parts, dict) else as_objects(parts)
    role = "assistant" if as_object(content).get("role") == "model" else "user"
    is_result = any(_either(part, "functionResponse") for part in parts)
    return Turn(content, "tool" if is_result else role, map(_part, parts))


def _part(part: Json) -> object:
    if "text" in part:
        return text_part(part["text"])
    if media := as_object(_either(part, "inlineData") or _either(part, "fileData")):
        return attached(_kind(media), media.get("data") or "link")[0]
    return {**part, "thoughtSignature": None, "thought_signature": None}


def _kind(media: object) -> str:
    return "image" if str(_either(as_object(media), "mimeType")).startswith("image/") else "file"


def _either(fields: Json, name: str) -> object:
    """Google takes each name in camel case or in snake case."""
    return fields.get(name) or fields.get(snake_case(name))


APIS = (Generate(), Embed(), Imagen())
