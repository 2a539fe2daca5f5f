"""What a request asks of the model, whichever API it speaks."""

import json
from typing import Any

import msgspec

from ....budget.meters import Purpose
from ....common.text import Text
from ....llm.trim import role_of, starts_turn
from .errors import invalid

Json = dict[str, Any]

_LONGEST_MODEL = 200
LARGEST_COUNT = 10**9
_OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OWN_TOOLS = (None, "function", "custom")
# Each vendor's switch for its own search, and the like.
_FETCHING = ("web_search_options", "enable_search", "search_parameters", "plugins", "mcp_servers", "prompt")
_REFERENCES = ("file", "input_file", "document", "file_url", "audio_url", "video_url", "item_reference")

_NOT_JSON = Text("The body is not a JSON object: {error}", "请求体不是 JSON 对象：{error}")
_TOO_DEEP = Text("The body is nested too deeply.", "请求体嵌套过深。")
_NO_MODEL = Text("`model` must be a name of up to 200 characters.", "model 必须是不超过 200 个字符的名称。")
_WRONG_TYPE = Text("`{field}` has the wrong type.", "{field} 的类型不对。")

_decode = msgspec.json.Decoder(dict).decode


def parse_body(data: bytes) -> Json:
    try:
        try:
            return _decode(data)
        except msgspec.DecodeError:
            # A bot that shortens a message may keep half an emoji, and sends it again with every turn.
            mended = json.dumps(json.loads(data.decode("utf-8-sig")), ensure_ascii=False)
            return _decode(mended.encode(errors="replace"))
    except ValueError as error:
        raise invalid(_NOT_JSON.format(error=error)) from None
    except RecursionError:
        raise invalid(_TOO_DEEP) from None


class Ask:
    """Reads only what metering needs. All else is for the vendor to judge."""

    def __init__(self, body: Json, history_key: str | None) -> None:
        """`history_key` names the field that carries the conversation. None: the API has none."""
        model = body.get("model")
        if not isinstance(model, str) or not 0 < len(model) <= _LONGEST_MODEL:
            raise invalid(_NO_MODEL)
        self.body = body
        self.model = model
        self.stream = bool(self._field("stream", bool))
        self._field("stream_options", dict)
        self.choices = self._count("n") or 1
        self.history_key = history_key
        history = self._field(history_key, list | str) if history_key else None
        self.history: list[Any] = (
            [{"role": "user", "content": history}] if isinstance(history, str) else history or []
        )
        caps = [self._count(name) for name in _OUTPUT_CAPS if name in body]
        self.max_output = (max(caps, default=0) or None) if history_key else 0
        content, has_tools = self._last_turn()
        self.typed = _typed(content)
        self.purpose = Purpose.TOOL if has_tools else Purpose.CHAT if history_key else Purpose.EMBEDDING

    @property
    def stored_history(self) -> str:
        """The id under which the vendor keeps the earlier turns, if it does."""
        stored = self.body.get("previous_response_id") or self.body.get("conversation") or ""
        return str(stored.get("id") if isinstance(stored, dict) else stored)

    @property
    def fetches_input(self) -> bool:
        """Whether the vendor will add input of its own: search results, a stored prompt, a file."""
        if any(self.body[name] not in (None, False, "", []) for name in _FETCHING if name in self.body):
            return True
        tools = self._field("tools", list) or ()
        if any(isinstance(tool, dict) and tool.get("type") not in _OWN_TOOLS for tool in tools):
            return True
        for message in self.history:
            content = message.get("content") if isinstance(message, dict) else None
            if any(map(_is_reference, content)) if isinstance(content, list) else _is_reference(message):
                return True
        return False

    def ask_for_usage(self) -> bool:
        """Make a chat stream report usage. False: the client had asked for it itself."""
        options = self.body.get("stream_options") or {}
        self.body["stream_options"] = {**options, "include_usage": True}
        return not options.get("include_usage")

    def _last_turn(self) -> tuple[object, bool]:
        """The content of the last message that the user wrote, and whether tools have run since."""
        history, has_tools = self.history, False
        for index in range(len(history) - 1, -1, -1):
            role = role_of(history[index])
            if role == "user" and (not index or starts_turn(history[index], role_of(history[index - 1]))):
                return history[index].get("content"), has_tools
            has_tools = has_tools or role == "tool"
        return None, has_tools

    def _field(self, name: str, kind: Any) -> Any:
        value = self.body.get(name)
        if value is None or isinstance(value, kind):
            return value
        raise invalid(_WRONG_TYPE.format(field=name))

    def _count(self, name: str) -> int:
        return int(min(max(self._field(name, int | float) or 0, 0), LARGEST_COUNT))


def _typed(content: object) -> str:
    """What the user wrote, of a message's content."""
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        # Frameworks add their own notes to the user's turn, as <system_reminder> and the like.
        content = next((t for t in texts if isinstance(t, str) and not t.startswith("<system")), "")
    return content if isinstance(content, str) else ""


def _is_reference(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in _REFERENCES
