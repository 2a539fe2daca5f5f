"""Anthropic's messages, at its own address and at Vertex."""

from ..api import Api
from ..reader import UsageReader
from ..values import Json, as_object
from .gemini import MODEL_IN_ROUTE, MODELS

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    404: "not_found_error",
    413: "request_too_large",
    503: "overloaded_error",
}


class MessagesReader(UsageReader):
    output_field = "content"
    _counts: Json | None = None
    _has_last_count = False

    def end(self) -> None:
        # The count at the start knows nothing of the output.
        self.ended = True
        if self._has_last_count:
            super().end()

    def read_event(self, data: Json, raw: bytes) -> bytes:
        kind = data.get("type")
        if kind == "content_block_delta":
            self.saw_delta(data.get("delta"))
        elif kind == "message_start":
            self._overwrite(as_object(data.get("message")).get("usage"), final=False)
            self.saw("")  # the prompt is spent
        elif kind == "message_delta":
            self._has_last_count = bool(data.get("usage"))
            self._overwrite(data.get("usage"), final=self._has_last_count)
        elif kind == "message_stop":
            self.end()
        self.usage_follows = kind == "content_block_stop"
        return raw

    def _overwrite(self, usage: object, *, final: bool) -> None:
        # Compatible vendors send zero, not null, for what they do not repeat.
        self._counts = (self._counts or {}) | {name: n for name, n in as_object(usage).items() if n}
        self.report(self._counts, final=final)


class Messages(Api):
    name = routes = "messages"
    free_routes = "POST messages/count_tokens"
    sdk_header = "anthropic-version"
    reader = MessagesReader

    def error(self, status: int, code: str, message: str) -> Json:
        error = super().error(status, code, message)["error"]
        return {"type": "error", "error": error | {"type": _ERROR_TYPES.get(status, "api_error")}}


class VertexMessages(Messages):
    name = "rawPredict"
    routes = f"{MODELS}claude[^/]*:(?:rawPredict|streamRawPredict)"
    endings = ("rawPredict", "streamRawPredict")
    free_routes = f"POST {MODELS}count-tokens:rawPredict"
    sdk_header = ""
    model_in_route = MODEL_IN_ROUTE
    names_model_in_body = False


APIS = (Messages(), VertexMessages())
