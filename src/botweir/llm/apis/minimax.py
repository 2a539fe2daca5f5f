"""MiniMax's own routes. It answers errors with status 200, in `base_resp`."""

from ..api import Api, Post, is_on
from ..request import Request
from ..values import Json, as_object
from .chat import Chat
from .images import Images, ImagesReader
from .speech import SpeechReader, speaking

_NO_BALANCE, _UNKNOWN = 1008, 1000


class _MiniMax(Api):
    def error(self, status: int, code: str, message: str) -> Json:
        said = {"status_code": _NO_BALANCE if status == 402 else _UNKNOWN, "status_msg": message}
        return {**super().error(status, code, message), "base_resp": said}


class ChatCompletion(_MiniMax, Chat):
    name = routes = "text/chatcompletion_v2"
    free_routes = ""


class VoiceReader(SpeechReader):
    def read_event(self, data: Json, raw: bytes) -> bytes:
        if data.get("data"):
            # It bills a Chinese character as two.
            self.heard({"usage": data.get("extra_info")})
        return raw


class Voice(_MiniMax):
    name = routes = "t2a_v2"
    history_field = ""
    reader = VoiceReader

    def read(self, post: Post) -> Request:
        return speaking(self.model(post), post.body, "text")._replace(stream=is_on(post.body.get("stream")))


class PicturesReader(ImagesReader):
    def pictures_in(self, answer: Json) -> int:
        drawn = as_object(answer.get("data"))
        return super().pictures_in({"data": drawn.get("image_urls") or drawn.get("image_base64")})


class Pictures(_MiniMax, Images):
    name = routes = "image_generation"
    endings = ()
    default_model = ""
    reader = PicturesReader


APIS = (ChatCompletion(), Voice(), Pictures())
