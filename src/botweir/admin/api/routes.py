"""The admin API, the same under every host. It trusts its caller: the host signs people in."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from ...common.text import BotweirError, Language, Text
from ...settings.typed import Unreadable
from ...weir import Weir
from . import adjusting, advice, breakdown, editing, feed, history, month, usage, welcome
from .export import export
from .params import ApiError, Params
from .shapes import Json

_NO_ROUTE = Text("There is no such route.", "没有这个接口。")
_WRONG_METHOD = Text("This route does not take that method.", "该接口不支持此请求方法。")

_EXPORT = ("GET", "export")
_VIEWS: dict[tuple[str, str], Callable[[Weir, Params], Awaitable[Json]]] = {
    ("GET", "status"): feed.status,
    ("GET", "usage"): usage.usage,
    ("GET", "month"): month.month,
    ("GET", "members"): usage.members,
    ("GET", "calls"): usage.calls,
    ("GET", "history"): history.history,
    ("GET", "breakdown"): breakdown.breakdown,
    ("GET", "advice"): advice.advice,
    ("GET", "activity"): feed.activity,
    ("GET", "settings"): editing.settings,
    ("GET", "group"): editing.group,
    ("GET", "choices"): editing.choices,
    ("GET", "welcome"): welcome.welcome,
    ("GET", "estimate"): welcome.estimate,
    ("POST", "welcome"): welcome.end_welcome,
    ("POST", "settings"): editing.change_settings,
    ("POST", "group"): editing.change_group,
    ("POST", "grant"): adjusting.grant,
    ("POST", "reset"): adjusting.reset,
    ("POST", "revoke"): adjusting.revoke,
}


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes
    filename: str | None = None  # set for a download; plain ASCII


class AdminApi:
    routes: Sequence[tuple[str, str]] = (*_VIEWS, _EXPORT)

    def __init__(self, weir: Weir) -> None:
        self._weir = weir

    async def handle(self, method: str, name: str, query: Mapping[str, str], body: bytes = b"") -> Reply:
        params = Params(query)
        try:
            if (method, name) == _EXPORT:
                filename, content_type, content = await export(self._weir, params)
                return Reply(200, content_type, content, filename)
            view = _VIEWS.get((method, name))
            if view is None:
                is_known = any(name == known for _, known in self.routes)
                raise ApiError(_WRONG_METHOD, 405) if is_known else ApiError(_NO_ROUTE, 404)
            if method == "POST":
                params = Params.from_body(body)
            return json_reply(await view(self._weir, params))
        except ApiError as error:
            return refusal(error, params.language)
        except (BotweirError, Unreadable) as error:
            return refusal(ApiError(error.text), params.language)


def json_reply(value: Json, status: int = 200) -> Reply:
    try:
        body = to_json(value)  # several times faster than `json`, and the bot waits meanwhile
    except PydanticSerializationError:  # QQ cuts names in the middle of an emoji
        body = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return Reply(status, "application/json", body)


def refusal(error: ApiError, language: Language) -> Reply:
    """In the form that AstrBot's bridge understands."""
    return json_reply(
        {"status": "error", "message": error.text.pick(language), **error.details}, error.status
    )
