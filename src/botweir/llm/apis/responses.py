"""OpenAI's Responses."""

from ..api import Api, Post
from ..failures import Failure, failure_in
from ..reader import UsageReader
from ..request import Request
from ..values import Json, as_object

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
        self.report(response.get("usage"), final=final)


class Responses(Api):
    name = routes = "responses"
    free_routes = (
        r"POST responses/(input_tokens|[\w-]+/cancel)"
        r"|(GET|DELETE) responses/[\w-]+(/input_items)?"
        r"|(GET|POST|DELETE) conversations(/[\w-]+(/items(/[\w-]+)?)?)?"
    )
    history_field = "input"
    reader = ResponsesReader

    def read(self, post: Post) -> Request:
        body = post.body
        stored = body.get("previous_response_id") or body.get("conversation") or ""
        continues = str(stored.get("id") if isinstance(stored, dict) else stored)
        return super().read(post)._replace(continues=continues, background=bool(body.get("background")))


API = Responses()
