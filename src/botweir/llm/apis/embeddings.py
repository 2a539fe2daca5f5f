"""OpenAI's embeddings, and Volcengine's of pictures."""

from ..api import AZURE, Api, Post
from ..reader import UsageReader
from ..request import Request
from ..usage import parse_usage, usage_in
from ..values import Json


class EmbeddingsReader(UsageReader):
    """For any answer that is a list of numbers."""

    def read_whole(self, answer: Json) -> None:
        if usage := usage_in(answer) or parse_usage(answer):
            self.report(usage._replace(pictures=0), final=True)  # those that it counts were only read

    def output_of(self, answer: Json) -> object:
        return "" if any(map(answer.get, ("data", "embedding", "embeddings", "output"))) else None


class Embeddings(Api):
    name = "embeddings"
    routes = f"(?:{AZURE})?embeddings(?:/multimodal)?"
    endings: tuple[str, ...] = ("embeddings", "multimodal")
    history_field = ""
    reader: type[UsageReader] = EmbeddingsReader

    def read(self, post: Post) -> Request:
        return Request(self.model(post), rest=post.body, max_output=0, purpose="embedding")


APIS = (Embeddings(),)
