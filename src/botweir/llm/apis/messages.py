"""Anthropic's messages."""

from ..api import Api
from ..reader import UsageReader
from ..values import Json, as_object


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
    reader = MessagesReader


API = Messages()
