"""OpenAI's speech, whose answer is the sound itself."""

from typing import Any

from ..api import AZURE, Api, Post, typed_field
from ..reader import UsageReader
from ..request import Request
from ..usage import Usage, usage_in
from ..values import Json


class SpeechReader(UsageReader):
    """The text is billed in full as soon as any sound comes."""

    def __init__(self, status: int, content_type: str, **options: Any) -> None:
        super().__init__(status, content_type, **options)
        self._is_sound = status < 300 and not (
            self.is_stream or "json" in self._label or "text/" in self._label
        )
        self.is_stream |= self._is_sound

    def feed(self, packet: bytes) -> bytes:
        if not self._is_sound:
            return super().feed(packet)
        self.heard({})
        return packet

    def error_event(self, error: bytes) -> bytes:
        return b"" if self._is_sound else super().error_event(error)

    def read_whole(self, answer: Json) -> None:
        self.read_event(answer, b"")

    def read_event(self, data: Json, raw: bytes) -> bytes:
        if any(map(data.get, ("audio", "choices", "data", "url", "usage"))):
            self.heard(data)
        return raw

    def read_other(self, body: bytes) -> None:
        self.heard({})

    def heard(self, data: Json) -> None:
        usage = usage_in(data) or self.usage or Usage()
        characters = usage.characters or self.asked.characters
        self.report(usage._replace(characters=characters, audio_output=usage.output, seconds=0), final=True)
        self.saw("")


class Speech(Api):
    name = "audio/speech"
    routes = f"(?:{AZURE})?audio/speech"
    free_routes = "GET audio/voice(s|/list)"
    history_field = ""
    reader: type[UsageReader] = SpeechReader

    def read(self, post: Post) -> Request:
        request = speaking(self.model(post), post.body, "input")
        return request._replace(stream=post.body.get("stream_format") == "sse")


def speaking(model: str, asked: Json, text_field: str) -> Request:
    text = typed_field(asked, text_field, str) or ""
    return Request(model, rest=text, purpose="speech", units=Usage(characters=len(text)))


APIS = (Speech(),)
