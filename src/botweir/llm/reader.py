"""Reads what an answer used, from its bytes as they pass."""

from .events import Event, EventSplitter, ObjectSplitter
from .failures import Failure, failure_in, failure_of_non_answer, failure_of_status
from .outcome import Outcome
from .usage import Usage, parse_usage, usage_in
from .values import Json, as_object, as_objects, parse_answer

_TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "refusal", "text", "thinking", "partial_json")
_NOTHING = Usage()


class UsageReader(Outcome):
    """`feed` it each packet of one answer, then `close` it. Both return what the client is to get now.

    This serves an API with no streams. A subclass for each of the others reads its events.
    """

    output_field = "data"  # of a whole answer
    streams_objects = False  # a stream may be bare JSON objects, and not server-sent events

    def __init__(
        self,
        status: int,
        content_type: str,
        *,
        stream: bool,
        hides_usage: bool = False,
        asked: Usage = _NOTHING,
    ) -> None:
        """`stream` and `asked` are the request's `stream` and `units`.

        `hides_usage`: we asked for it, and the client did not.
        """
        self.asked = asked
        self.ended = False  # nothing that costs money can follow
        self.usage_follows = False  # the reply is whole, and only its usage is still to come
        self.is_running = False  # by the vendor's last word
        self._status = status
        self._label = content_type.lower()
        self._hides_usage = hides_usage
        # Resellers mislabel their answers and the SDKs read them all the same, so no label spares a reading.
        self.is_stream = status < 300 and (stream or "event-stream" in self._label)
        self._events: EventSplitter | ObjectSplitter = EventSplitter()
        self._may_be_objects = self.streams_objects
        self._last_object = b""
        self._pictures = 0
        self._body = bytearray()

    @property
    def pending(self) -> int:
        """How many bytes are kept back."""
        return self._events.pending + len(self._body)

    def feed(self, packet: bytes) -> bytes:
        if self.is_stream:
            if self._may_be_objects:
                if not (start := packet.lstrip()):
                    return packet
                self._may_be_objects = False
                if start.startswith((b"{", b"[")):
                    self._events = ObjectSplitter()
            return b"".join(map(self._event, self._events.feed(packet)))
        # A busy vendor sends blank lines before its JSON, to keep the client from timing out.
        if self._status < 300 and not self._body and packet.isspace():
            return packet
        self._body += packet
        return b""

    def close(self) -> bytes:
        rest = bytes(self._body)
        if self.is_stream:
            rest = b"".join(map(self._last_event, self._events.close()))
            if self.usage_follows:
                self.end()
            if self._last_object and not (self.usage or self.failure) and self.output_size is None:
                self.read_body(self._last_object)  # no stream after all, but one plain answer
        elif self._status < 300:
            self.read_body(rest)
        else:
            self.failure = failure_of_status(self._status, self._label, str(parse_answer(rest) or rest))
        if "html" in self._label and not (self.failure or self.usage) and self.output_size is None:
            self.failure = Failure.REJECTED  # a web page, which is what a wrong base URL gives
        self.ended = True
        return rest

    def read_whole(self, answer: Json) -> None:
        self.report(usage_in(answer), final=True)

    def read_other(self, body: bytes) -> None:
        """A whole answer that is neither JSON nor a web page."""

    def output_of(self, answer: Json) -> object:
        """What to estimate the output by, in a whole answer with no usage. None: it is no answer."""
        return answer.get(self.output_field)

    def read_event(self, data: Json, raw: bytes) -> bytes:
        """What the client gets of it."""
        self.report(usage_in(data), final=False)
        return raw

    def error_event(self, error: bytes) -> bytes:
        """What tells the client of a stream that it broke off. Empty: its form has no way to."""
        return b"event: error\ndata: %b\n\n" % error if isinstance(self._events, EventSplitter) else b""

    def drew(self, pictures: int) -> None:
        """Count pictures that come among text. They join the usage that is reported after them."""
        self._pictures += pictures

    def report(self, report: object, *, final: bool) -> bool:
        usage = parse_usage(report) if report else None
        # Talk has tokens. A report of none, with only a cost or a count beside them, is no count of it.
        if not usage or not (usage.tokens or any(self.asked)):
            return False
        return super().report(
            usage._replace(pictures=self._pictures) if self._pictures else usage, final=final
        )

    def end(self) -> None:
        """The stream ended as it should, so the last usage stands."""
        self.ended = True
        self.is_final |= bool(self.usage and not self.failure)

    def saw(self, output: object) -> None:
        super().saw(output)
        self.usage_follows = False

    def saw_delta(self, delta: object) -> None:
        for name, value in as_object(delta).items():
            if value and name in _TEXT_FIELDS:
                self.saw(value)
            elif value and name == "tool_calls":
                self.saw([[*as_object(tool.get("function")).values()] for tool in as_objects(value)])

    def read_body(self, body: bytes) -> None:
        """Read an answer that came in one piece."""
        if not (answer := parse_answer(body)):
            if body and "html" not in self._label:
                self.read_other(body)
            return
        if self.output_field not in answer and self.output_field in as_object(answer.get("data")):
            answer = answer["data"]  # some resellers wrap it
        self.failure = failure_in(answer)
        self.read_whole(answer)
        if self.usage or self.failure or self.is_running:
            return
        if (output := self.output_of(answer)) is not None:
            self.saw(output)
        elif answer.keys() & {"task_id", "task_status"}:
            self.saw("")  # the vendor has taken the work on, and hands it over later
        else:
            self.failure = failure_of_non_answer(answer)

    def _event(self, event: Event) -> bytes:
        if event.data == b"[DONE]":
            self.end()
        elif event.data:
            if event.data is event.raw:
                self._last_object = event.data
            data = parse_answer(event.data)
            self.failure = failure_in(data) or self.failure
            return self.read_event(data, event.raw)
        return event.raw

    def _last_event(self, event: Event) -> bytes:
        """What no blank line followed: an event, or a plain answer where a stream was expected."""
        if not event.data and b"{" in event.raw:
            self.read_body(event.raw)
        return self._event(event)
