"""OpenAI's embeddings."""

from ..api import Api, Post, model_of
from ..request import Request


class Embeddings(Api):
    name = routes = "embeddings"
    history_field = ""

    def read(self, post: Post) -> Request:
        return Request(model_of(post.body), rest=post.body, max_output=0, purpose="embedding")


API = Embeddings()
