"""OpenAI's transcription and translation of sound."""

import math

from ..api import AZURE, FormApi, Post, is_on
from ..forms import FormBody
from ..reader import UsageReader
from ..request import Request
from ..usage import Usage, parse_usage, usage_in
from ..values import Json

# Bytes a second. Voice messages are AMR or SILK; the rest is taken for speech at 32 kbit/s.
_VOICE_RATE, _COMPRESSED_RATE = 1600, 4000
_WAV_HEAD = 44


class TranscriptionReader(UsageReader):
    def read_whole(self, answer: Json) -> None:
        usage = usage_in(answer) or parse_usage({"seconds": answer.get("duration")})
        if usage or answer.get("text") is not None:
            self._heard(usage)

    def read_event(self, data: Json, raw: bytes) -> bytes:
        if usage := usage_in(data):
            self._heard(usage)
        elif not self.usage and not self.failure:
            self._heard(None)
        self.saw("")
        return raw

    def end(self) -> None:
        self.ended = True  # an estimate of the length stays one

    def read_other(self, body: bytes) -> None:
        self._heard(None)  # plain text, or subtitles

    def _heard(self, reported: Usage | None) -> None:
        usage = reported or Usage()
        self.report(usage._replace(seconds=usage.seconds or self.asked.seconds), final=bool(reported))
        self.saw("")


class Transcription(FormApi):
    name = "audio/transcriptions"
    routes = f"(?:{AZURE})?audio/(?:transcriptions|translations)"
    endings = ("transcriptions", "translations")
    reader = TranscriptionReader

    def read(self, post: Post) -> Request:
        body = post.body
        seconds = sum(map(_seconds, body.files)) if isinstance(body, FormBody) else 0
        return Request(
            self.model(post),
            rest=body.get("prompt"),
            purpose="transcription",
            stream=is_on(body.get("stream")),
            units=Usage(seconds=max(1, math.ceil(seconds))),
        )


def _seconds(sound: bytes) -> float:
    if sound[8:16] == b"WAVEfmt " and (rate := int.from_bytes(sound[28:32], "little")):
        return (len(sound) - _WAV_HEAD) / rate
    return len(sound) / (_VOICE_RATE if b"#!" in sound[:3] else _COMPRESSED_RATE)


APIS = (Transcription(),)
