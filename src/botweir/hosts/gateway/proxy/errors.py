"""The gateway's own errors, in the shape of the API that was called."""

from collections.abc import Mapping

from aiohttp import web

from ....budget.refusal import Refused
from ....common.text import BotweirError, Text
from ....llm.api import Api

_BUSY_SECONDS = "5"


class Rejection(BotweirError):
    def __init__(self, status: int, code: str, text: Text, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.status = status
        self.code = code
        self.headers = headers

    def body(self, api: Api) -> bytes:
        return api.own_error(self.status, self.code, self.text)

    def response(self, api: Api) -> web.Response:
        return web.Response(
            status=self.status, body=self.body(api), content_type="application/json", headers=self.headers
        )


def invalid(text: Text) -> Rejection:
    return Rejection(400, "invalid_request", text)


def busy(text: Text) -> Rejection:
    return Rejection(503, "busy", text, {"Retry-After": _BUSY_SECONDS})


def from_refusal(refused: Refused) -> Rejection:
    if refused.reason == "busy":
        return busy(refused.text)
    return Rejection(402, "insufficient_quota", refused.text, {"X-Should-Retry": "false"})
