"""What botweir must know of a vendor's API. Only what metering needs is read; the vendor judges the rest."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from ..common.text import BotweirError, Text
from .reader import UsageReader
from .request import LARGEST_COUNT, Request, last_turn
from .values import Json, as_objects

_LONGEST_MODEL = 200
OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OWN_TOOLS = (None, "function", "custom")
# Each vendor's switch for its own search, and the like.
_FETCHING = ("web_search_options", "enable_search", "search_parameters", "plugins", "mcp_servers", "prompt")

_NOT_JSON = Text("The body is not a JSON object: {error}", "请求体不是 JSON 对象：{error}")
_TOO_DEEP = Text("The body is nested too deeply.", "请求体嵌套过深。")
_NO_MODEL = Text("`model` must be a name of up to 200 characters.", "model 必须是不超过 200 个字符的名称。")
_WRONG_TYPE = Text("`{field}` has the wrong type.", "{field} 的类型不对。")


class BadRequest(BotweirError):
    """The request cannot be read, and so cannot be metered."""


class Post(NamedTuple):
    """A request as it goes over HTTP."""

    route: str  # the end of the path, which names the API
    body: Json


class Api:
    """The defaults suit a JSON body that names its model and carries a conversation."""

    name: str  # for messages and metrics
    routes: str  # a pattern for the routes that spend when they are posted to
    free_routes = ""  # a pattern for "METHOD route", of those that spend nothing
    history_field = "messages"  # empty: the API has no conversation
    reader = UsageReader

    def decode(self, data: bytes) -> Json:
        return parse_body(data)

    def encode(self, body: Json) -> bytes:
        return to_json(body)

    def read(self, post: Post) -> Request:
        body = post.body
        history = typed_field(body, self.history_field, list | str) or []
        if isinstance(history, str):
            history = [{"role": "user", "content": history}]
        typed, has_tools = last_turn(history)
        return Request(
            model_of(body),
            history,
            {**body, self.history_field: None},
            max_output=output_cap(body),
            choices=_count(body, "n") or 1,
            purpose="tool" if has_tools else "chat",
            typed=typed,
            stream=bool(typed_field(body, "stream", bool)),
            fetches_input=_fetches_input(body),
        )

    def write(self, post: Post, model: str, history: Sequence[Any] | None) -> Post:
        """A copy for `model`, and with a shorter history if one is given."""
        shorter = {} if history is None else {self.history_field: history}
        return Post(post.route, {**post.body, "model": model, **shorter})

    def asking_for_usage(self, post: Post) -> Post | None:
        """A copy that makes a stream report its usage. None: it will as it is."""
        return None

    def refuses_usage(self, status: int, error: bytes) -> bool:
        """Whether this error says that the vendor does not know what `asking_for_usage` added."""
        return False

    def result_route(self, stored_id: str) -> str:
        """Where to ask after an answer that runs in the background."""
        return f"{self.name}/{stored_id}"


def parse_body(data: bytes) -> Json:
    try:
        try:
            body = from_json(data)
        except ValueError:
            # A bot that shortens a message may keep half an emoji, and sends it again with every turn.
            mended = json.dumps(json.loads(data.decode("utf-8-sig")), ensure_ascii=False)
            body = from_json(mended.encode(errors="replace"))
    except (ValueError, RecursionError) as error:
        is_deep = "recursion" in str(error)
        raise BadRequest(_TOO_DEEP if is_deep else _NOT_JSON.format(error=error)) from None
    if not isinstance(body, dict):
        raise BadRequest(_NOT_JSON.format(error=type(body).__name__))
    return body


def model_of(body: Json) -> str:
    model = body.get("model")
    if not isinstance(model, str) or not 0 < len(model) <= _LONGEST_MODEL:
        raise BadRequest(_NO_MODEL)
    return model


def output_cap(body: Json) -> int | None:
    return max((_count(body, name) for name in OUTPUT_CAPS if name in body), default=0) or None


def typed_field(body: Json, name: str, kind: Any) -> Any:
    value = body.get(name)
    if value is None or isinstance(value, kind):
        return value
    raise BadRequest(_WRONG_TYPE.format(field=name))


def _count(body: Json, name: str) -> int:
    count = typed_field(body, name, int | float) or 0
    return int(min(count, LARGEST_COUNT)) if count > 0 else 0


def _fetches_input(body: Json) -> bool:
    tools = as_objects(typed_field(body, "tools", list))
    return any(tool.get("type") not in _OWN_TOOLS for tool in tools) or any(
        body[name] not in (None, False, "", []) for name in _FETCHING if name in body
    )
