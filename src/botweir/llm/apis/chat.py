"""OpenAI's chat completions, which most vendors speak."""

import json

from ..api import Api, Post, typed_field
from ..reader import UsageReader
from ..request import Request
from ..usage import Usage, parse_usage
from ..values import Json, as_objects


class ChatReader(UsageReader):
    output_field = "choices"
    _by_choice: dict[str, Usage] | None = None

    def read_whole(self, answer: Json) -> None:
        for choice in as_objects(answer.get("choices")):
            self.report(choice.get("usage"), final=True)
        super().read_whole(answer)

    def read_event(self, data: Json, raw: bytes) -> bytes:
        choices = data.get("choices")
        for choice in as_objects(choices):
            self.saw_delta(choice.get("delta"))
            if choice.get("finish_reason"):
                self.usage_follows = True
            if "usage" in choice:
                self._report_choice(choice)
        if not (usage := data.get("usage")):
            return raw
        self.report(usage, final=not choices)
        if not self._hides_usage:
            return raw
        if not (choices or data.get("error")):
            return b""
        return b"data: %b\n\n" % json.dumps({**data, "usage": None}).encode()

    def _report_choice(self, choice: Json) -> None:
        """Moonshot reports in each choice: the same prompt, and that choice's own output."""
        if usage := parse_usage(choice["usage"]):
            self._by_choice = {**(self._by_choice or {}), str(choice.get("index")): usage}
            output = sum(part.output for part in self._by_choice.values())
            self.report(usage._replace(output=output), final=False)


class Chat(Api):
    name = routes = "chat/completions"
    free_routes = r"GET models(/\w[\w.:@+-]*)*"
    reader = ChatReader

    def read(self, post: Post) -> Request:
        typed_field(post.body, "stream_options", dict)
        return super().read(post)

    def asking_for_usage(self, post: Post) -> Post | None:
        options = post.body.get("stream_options") or {}
        if options.get("include_usage"):
            return None
        return Post(post.route, {**post.body, "stream_options": {**options, "include_usage": True}})

    def refuses_usage(self, status: int, error: bytes) -> bool:
        return status in (400, 422) and b"stream_options" in error


API = Chat()
