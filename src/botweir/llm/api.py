"""What botweir must know of a vendor's API. Only what metering needs is read; the vendor judges the rest."""

import json
import re
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from ..common.text import BotweirError, Text
from .failures import OWN_ERROR
from .forms import FormBody, is_form
from .history import RawHistory
from .reader import UsageReader
from .request import LARGEST_COUNT, Request, last_turn
from .usage import Usage
from .values import Json, as_objects

try:
    from .splitting import split
except ImportError:  # AstrBot has msgspec only if it could install our requirements
    split = None  # type: ignore[assignment]

AZURE = "(?:openai/)?deployments/[^/]+/"  # what may come before one of OpenAI's routes
OPENAI_SDK = "x-stainless-lang"
_DEPLOYMENT = re.compile("(?:openai/)?deployments/([^/]+)/")
_LONGEST_MODEL = 200
OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OWN_TOOLS = (None, "function", "custom")
# Each vendor's switch for its own search, and the like.
_FETCHING = ("web_search_options", "enable_search", "search_parameters", "plugins", "mcp_servers", "prompt")

_NOT_JSON = Text("The body is not a JSON object: {error}", "请求体不是 JSON 对象：{error}")
_NOT_A_FORM = Text("The body is not a whole multipart form.", "请求体不是完整的 multipart 表单。")
_TOO_DEEP = Text("The body is nested too deeply.", "请求体嵌套过深。")
_NO_MODEL = Text("`model` must be a name of up to 200 characters.", "model 必须是不超过 200 个字符的名称。")
_WRONG_TYPE = Text("`{field}` has the wrong type.", "{field} 的类型不对。")


class BadRequest(BotweirError):
    """The request cannot be read, and so cannot be metered."""


class Post(NamedTuple):
    """A request as it goes over HTTP."""

    route: str  # the end of the path, which names the API
    body: Json

    @property
    def content_type(self) -> str:
        return self.body.content_type if isinstance(self.body, FormBody) else "application/json"


class Api:
    """The defaults suit a JSON body that names its model and carries a conversation."""

    name: str  # for messages and metrics
    routes: str  # a pattern for the routes that spend when they are posted to
    endings: tuple[str, ...] = ()  # their last words, if not just that of `name`
    sdk_header = ""  # for a route that is a common word: what shows a vendor, if the base URL does not
    free_routes = ""  # a pattern for "METHOD route", of those that spend nothing
    history_field = "messages"  # empty: the API has no conversation
    model_in_route = _DEPLOYMENT
    names_model_in_body = True
    default_model = ""
    reader = UsageReader

    @staticmethod
    def as_turn(message: Any) -> Any:
        """A message of this API's, in the shape of OpenAI's."""
        return message

    def decode(self, data: bytes) -> Json:
        return (split is not None and split(data, self.history_field, self.as_turn)) or parse_body(data)

    def encode(self, body: Json) -> list[bytes]:
        """In pieces, so that a long conversation need not be copied."""
        if not isinstance(history := body.get(self.history_field), RawHistory):
            return [to_json(body)]
        rest = {name: value for name, value in body.items() if value is not history}
        pieces = [b","] * (2 * len(history) + 1)
        pieces[1::2] = history.pieces
        pieces[0], pieces[-1] = to_json({**rest, self.history_field: []}).removesuffix(b"]}"), b"]}"
        return pieces

    def model(self, post: Post) -> str:
        # An Azure deployment's name is the operator's own, so the body's says more.
        named = post.body.get("model") if self.names_model_in_body else None
        in_route = self.model_in_route.match(post.route)
        return model_of(named or (in_route[1] if in_route else self.default_model))

    def read(self, post: Post) -> Request:
        body = post.body
        history = typed_field(body, self.history_field, RawHistory | list | str) or []
        if isinstance(history, str):
            history = [{"role": "user", "content": history}]
        typed, has_tools = last_turn(history)
        return Request(
            self.model(post),
            history,
            {**body, self.history_field: None},
            max_output=output_cap(body),
            choices=count_field(body, "n") or 1,
            purpose="tool" if has_tools else "chat",
            typed=typed,
            stream=bool(typed_field(body, "stream", bool)),
            fetches_input=_fetches_input(body),
        )

    def write(self, post: Post, model: str, history: Sequence[Any] | None) -> Post:
        """A copy for `model`, and with a shorter history if one is given. `post` itself if neither."""
        if history is not None:
            post = Post(post.route, self.with_history(post.body, history))
        if model == self.model(post):
            return post
        route, body = post.route, copy(post.body)
        if in_route := self.model_in_route.match(route):
            route = route[: in_route.start(1)] + model + route[in_route.end(1) :]
        if self.names_model_in_body:
            body["model"] = model
        return Post(route, body)

    def with_history(self, body: Json, history: Sequence[Any]) -> Json:
        return {**body, self.history_field: history}

    def asking_for_usage(self, post: Post) -> Post | None:
        """A copy that makes a stream report its usage. None: it will as it is."""
        return None

    def refuses_usage(self, status: int, error: bytes) -> bool:
        """Whether this error says that the vendor does not know what `asking_for_usage` added."""
        return False

    def error(self, status: int, code: str, message: str) -> Json:
        """An error as this API's clients expect it."""
        usual = "server_error" if status >= 500 else "invalid_request_error"
        kind = "insufficient_quota" if status == 402 else usual
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def own_error(self, status: int, code: str, text: Text) -> bytes:
        """The body of an answer that botweir gives in the vendor's place."""
        # AstrBot takes any error whose text holds these digits for a rate limit, and tries again.
        message = f"{OWN_ERROR}{text}".replace("429", "4\N{WORD JOINER}29")
        return to_json(self.error(status, code, message))


class FormApi(Api):
    """One that also takes a multipart form."""

    history_field = ""

    def decode(self, data: bytes) -> Json:
        if not is_form(data):
            return super().decode(data)
        try:
            return FormBody(data)
        except ValueError:
            raise BadRequest(_NOT_A_FORM) from None

    def encode(self, body: Json) -> list[bytes]:
        return [body.encode() if isinstance(body, FormBody) else to_json(body)]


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


def model_of(model: object) -> str:
    if not isinstance(model, str) or not 0 < len(model) <= _LONGEST_MODEL:
        raise BadRequest(_NO_MODEL)
    return model


def output_cap(body: Json) -> int | None:
    return max((count_field(body, name) for name in OUTPUT_CAPS if name in body), default=0) or None


def typed_field(body: Json, name: str, kind: Any) -> Any:
    value = body.get(name)
    if value is None or isinstance(value, kind):
        return value
    raise BadRequest(_WRONG_TYPE.format(field=name))


def count_field(body: Json, name: str) -> int:
    count = body.get(name)
    if isinstance(body, FormBody) and isinstance(count, str):
        count = float(count) if count.strip().isdecimal() else 0
    else:
        count = typed_field(body, name, int | float) or 0
    return int(min(count, LARGEST_COUNT)) if count > 0 else 0


def is_on(value: object) -> bool:
    """A switch, in JSON or in a form."""
    return value in (True, "true", "True")


def purpose_by_output(request: Request, modalities: object) -> Request:
    """Some chat models draw. Resellers serve them with nothing but the name to show it."""
    if "image" in request.model.lower() or (modalities and "image" in str(modalities).lower()):
        return request._replace(purpose="image", units=Usage(pictures=request.choices))
    return request


def _fetches_input(body: Json) -> bool:
    tools = as_objects(typed_field(body, "tools", list))
    return any(tool.get("type") not in _OWN_TOOLS for tool in tools) or any(
        body[name] not in (None, False, "", []) for name in _FETCHING if name in body
    )
