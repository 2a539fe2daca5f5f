"""OpenAI's Responses."""

from ..api import OPENAI_SDK, Api, Post
from ..failures import Failure, failure_in
from ..reader import UsageReader
from ..request import Request
from ..usage import parse_usage
from ..values import Json, as_object, as_objects

_ENDS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesReader(UsageReader):
    output_field = "output"

    def read_whole(self, answer: Json) -> None:
        self._read_response(answer, final=True)

    def read_event(self, data: Json, raw: bytes) -> bytes:
        kind = data.get("type")
        if isinstance(delta := data.get("delta"), str):
            self.saw(delta)
        elif response := as_object(data.get("response")):
            self._read_response(response, final=kind in _ENDS)
            if kind == "response.failed":
                self.failure = failure_in(response) or Failure.REJECTED
            if kind in _ENDS:
                self.is_running = False
                self.end()
        self.usage_follows = str(kind).endswith(".done")
        return raw

    def _read_response(self, response: Json, *, final: bool) -> None:
        self.stored_id = str(response.get("id") or self.stored_id)
        self.is_running = response.get("status") in ("queued", "in_progress")
        if usage := parse_usage(response.get("usage")):
            # The vendor's own tools are billed by the use, beside the tokens.
            used = [item.get("type") for item in as_objects(response.get("output"))]
            searches = usage.searches or used.count("web_search_call")
            self.report(
                usage._replace(pictures=used.count("image_generation_call"), searches=searches), final=final
            )


class Responses(Api):
    name = "responses"
    routes = "(?:openai/)?responses(?:/compact)?"
    endings = ("responses", "compact")
    sdk_header = OPENAI_SDK
    free_routes = (
        r"POST responses/(input_tokens|[\w-]+/cancel)"
        r"|(GET|DELETE) (openai/)?responses/[\w-]+(/input_items)?"
        r"|(GET|POST|DELETE) conversations(/[\w-]+(/items(/[\w-]+)?)?)?"
    )
    history_field = "input"
    reader = ResponsesReader

    def read(self, post: Post) -> Request:
        body = post.body
        stored = body.get("previous_response_id") or body.get("conversation") or ""
        continues = str(stored.get("id") if isinstance(stored, dict) else stored)
        return super().read(post)._replace(continues=continues, background=bool(body.get("background")))


APIS = (Responses(),)
