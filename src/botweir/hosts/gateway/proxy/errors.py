"""The gateway's own errors, in the shape of the API that was called."""

from collections.abc import Mapping

import msgspec
from aiohttp import web

from ....budget.refusal import Refused
from ....common.text import BotweirError, Text
from ....llm.failures import OWN_ERROR

_BUSY_SECONDS = "5"
# For each status: OpenAI's type, and Anthropic's.
_TYPES = {
    401: ("invalid_request_error", "authentication_error"),
    402: ("insufficient_quota", "billing_error"),
    404: ("invalid_request_error", "not_found_error"),
    413: ("invalid_request_error", "request_too_large"),
    503: ("server_error", "overloaded_error"),
}


class Rejection(BotweirError):
    def __init__(self, status: int, code: str, text: Text, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.status = status
        self.code = code
        self.headers = headers

    def body(self, *, anthropic: bool) -> bytes:
        usual = ("server_error", "api_error") if self.status >= 500 else ("invalid_request_error",) * 2
        kind = _TYPES.get(self.status, usual)[anthropic]
        # AstrBot takes any error whose text holds these digits for a rate limit, and tries again.
        message = f"{OWN_ERROR}{self.text}".replace("429", "4\N{WORD JOINER}29")
        error = {"message": message, "type": kind, "param": None, "code": self.code}
        return msgspec.json.encode({"type": "error", "error": error} if anthropic else {"error": error})

    def response(self, *, anthropic: bool) -> web.Response:
        body = self.body(anthropic=anthropic)
        return web.Response(
            status=self.status, body=body, content_type="application/json", headers=self.headers
        )


def is_anthropic(request: web.BaseRequest) -> bool:
    return "/messages" in request.path or "anthropic-version" in request.headers


def invalid(text: Text) -> Rejection:
    return Rejection(400, "invalid_request", text)


def busy(text: Text) -> Rejection:
    return Rejection(503, "busy", text, {"Retry-After": _BUSY_SECONDS})


def from_refusal(refused: Refused) -> Rejection:
    if refused.reason == "busy":
        return busy(refused.text)
    return Rejection(402, "insufficient_quota", refused.text, {"X-Should-Retry": "false"})
