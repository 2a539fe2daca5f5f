"""What an answer cost, read from its body or from its events as they pass."""

import json

import msgspec

from ....guard.metering import MeteredCall
from ....llm.events import Event
from ....llm.usage import Usage, parse_usage
from .asks import Json

_TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "refusal", "text", "thinking", "partial_json")
_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed")

_decode = msgspec.json.Decoder().decode


class Tally:
    """Serves an API with no streams. The subclasses read each API's events."""

    hides_usage = False  # we asked for it, and the client did not
    response_id = ""  # under which the vendor keeps the answer
    is_running = False  # by the vendor's last word
    is_page = False  # labelled as a web page, which is what a wrong base URL gives

    def __init__(self, call: MeteredCall) -> None:
        self._call = call
        self.usage: Usage | None = None
        self.has_output = False
        self.failed = False  # the vendor reported an error inside a 200
        self.ended = False  # nothing that costs money can follow
        self.usage_follows = False  # the reply is whole, and only its usage is still to come

    @property
    def is_free(self) -> bool:
        return (self.failed or self.is_page) and not (self.usage or self.has_output)

    def whole(self, body: bytes) -> None:
        answer = _parse(body)
        self.ended, self.failed = True, bool(answer.get("error"))
        self._report(answer.get("usage"), final=True)
        self._read_whole(answer)
        output = answer.get("choices") or answer.get("output") or answer.get("content")
        if output and not (self.usage or self.failed or self.is_running):
            self._saw(output)

    def event(self, event: Event) -> bytes:
        """What the client gets of it."""
        if event.data == b"[DONE]":
            self.end()
        elif event.data:
            data = _parse(event.data)
            if data.get("error") or data.get("type") == "error":
                self.failed = True
            return self._read_event(data, event.raw)
        return event.raw

    def last(self, event: Event) -> bytes:
        """What no blank line followed: an event, or a plain answer where a stream was expected."""
        if not event.data and b"{" in event.raw:
            self.whole(event.raw)
        return self.event(event)

    def end(self) -> None:
        """The stream ended as it should, so the last usage stands."""
        self.ended = True
        if self.usage and not self.failed:
            self._call.report(self.usage)

    def _read_whole(self, answer: Json) -> None:
        pass

    def _read_event(self, data: Json, raw: bytes) -> bytes:
        self._report(data.get("usage"), final=False)
        return raw

    def _report(self, report: object, *, final: bool) -> None:
        if report and (usage := parse_usage(report)):
            self.usage = usage
            self._call.report(usage, final=final)

    def _saw(self, output: object) -> None:
        self.has_output, self.usage_follows = True, False
        self._call.saw(output)

    def _saw_delta(self, delta: object) -> None:
        if isinstance(delta, dict):
            for name, value in delta.items():
                if value and name in _TEXT_FIELDS:
                    self._saw(value)
                elif value and name == "tool_calls":
                    self._saw([[*_object(tool.get("function")).values()] for tool in _objects(value)])


class ChatTally(Tally):
    _by_choice: dict[str, Usage] | None = None

    def _read_whole(self, answer: Json) -> None:
        if not self.usage:
            for choice in _objects(answer.get("choices")):
                self._report(choice.get("usage"), final=True)

    def _read_event(self, data: Json, raw: bytes) -> bytes:
        choices = data.get("choices")
        for choice in _objects(choices):
            self._saw_delta(choice.get("delta"))
            if choice.get("finish_reason"):
                self.usage_follows = True
            if "usage" in choice:
                self._report_choice(choice)
        if not (usage := data.get("usage")):
            return raw
        self._report(usage, final=not choices)
        if not self.hides_usage:
            return raw
        if not (choices or data.get("error")):
            return b""
        return b"data: %b\n\n" % json.dumps({**data, "usage": None}).encode()

    def _report_choice(self, choice: Json) -> None:
        """Moonshot reports in each choice: the same prompt, and that choice's own output."""
        if usage := parse_usage(choice["usage"]):
            self._by_choice = {**(self._by_choice or {}), str(choice.get("index")): usage}
            output = sum(part.output for part in self._by_choice.values())
            self._report(usage._replace(output=output), final=False)


class MessagesTally(Tally):
    def __init__(self, call: MeteredCall) -> None:
        super().__init__(call)
        self._reported: Json = {}
        self._has_last_count = False

    def end(self) -> None:
        # The count at the start knows nothing of the output.
        self.ended = True
        if self._has_last_count:
            super().end()

    def _read_event(self, data: Json, raw: bytes) -> bytes:
        kind = data.get("type")
        if kind == "content_block_delta":
            self._saw_delta(data.get("delta"))
        elif kind == "message_start":
            self._overwrite(_object(data.get("message")).get("usage"), final=False)
            self._call.saw("")  # the prompt is spent, even if the process dies now
        elif kind == "message_delta":
            self._has_last_count = bool(data.get("usage"))
            self._overwrite(data.get("usage"), final=self._has_last_count)
        elif kind == "message_stop":
            self.end()
        self.usage_follows = kind == "content_block_stop"
        return raw

    def _overwrite(self, usage: object, *, final: bool) -> None:
        # Compatible vendors send zero, not null, for what they do not repeat.
        self._reported |= {name: count for name, count in _object(usage).items() if count}
        self._report(self._reported, final=final)


class ResponsesTally(Tally):
    def _read_whole(self, answer: Json) -> None:
        self.response_id = str(answer.get("id") or self.response_id)
        self.is_running = answer.get("status") in ("queued", "in_progress")

    def _read_event(self, data: Json, raw: bytes) -> bytes:
        kind = data.get("type")
        if isinstance(delta := data.get("delta"), str):
            self._saw(delta)
        elif response := _object(data.get("response")):
            self._read_whole(response)
            self._report(response.get("usage"), final=kind in _RESPONSE_ENDS)
            if kind in _RESPONSE_ENDS:
                self.failed, self.is_running = kind == "response.failed", False
                self.end()
        self.usage_follows = str(kind).endswith(".done")
        return raw


def _parse(data: bytes) -> Json:
    """Empty if it is no JSON object."""
    try:
        return _object(_decode(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    # Vendors cut a character in two, or write NaN. Their clients read that, so the usage beside it counts.
    try:
        return _object(json.loads(data.decode("utf-8-sig", "replace"), strict=False))
    except (ValueError, RecursionError):
        return {}


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
