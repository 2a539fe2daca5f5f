"""Volcengine's speech. Its other routes are OpenAI's."""

from collections.abc import Sequence
from typing import Any

from ..api import Api, Post, model_of
from ..request import Request
from ..values import Json, as_object
from .speech import SpeechReader, speaking


class Speech(Api):
    """A request names a cluster of voices in place of a model."""

    name = routes = "api/v1/tts"
    history_field = ""
    reader = SpeechReader

    def model(self, post: Post) -> str:
        return model_of(as_object(post.body.get("app")).get("cluster"))

    def read(self, post: Post) -> Request:
        return speaking(self.model(post), as_object(post.body.get("request")), "text")

    def write(self, post: Post, model: str, history: Sequence[Any] | None) -> Post:
        if model == self.model(post):
            return post
        return Post(post.route, {**post.body, "app": {**post.body["app"], "cluster": model}})

    def error(self, status: int, code: str, message: str) -> Json:
        return {"code": status, "message": message}


APIS = (Speech(),)
