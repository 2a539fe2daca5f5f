"""Reranking, as Cohere, Jina, SiliconFlow, Zhipu, NVIDIA and vLLM offer it."""

from ..api import Api, Post
from ..reader import UsageReader
from ..request import Request
from ..usage import Usage, parse_usage, usage_in
from ..values import Json, as_object

_MOST_REPEATED = 1 << 22  # characters; a small request must not grow large


class RerankReader(UsageReader):
    def read_whole(self, answer: Json) -> None:
        meta = answer.get("meta")
        meta = as_object(meta[0] if isinstance(meta, list) and meta else meta)
        billed = parse_usage(meta.get("billed_units"))
        counted = parse_usage(meta.get("tokens") or answer.get("tokens"))
        self.report(usage_in(answer) or billed or counted, final=True)

    def output_of(self, answer: Json) -> object:
        return "" if any(map(answer.get, ("results", "rankings", "data", "output"))) else None


class Rerank(Api):
    name = "rerank"
    routes = "rerank(?:s|ing)?"
    endings: tuple[str, ...] = ("rerank", "reranks", "reranking")
    history_field = ""
    reader: type[UsageReader] = RerankReader

    def read(self, post: Post) -> Request:
        asked = as_object(post.body.get("input")) or post.body
        documents = asked.get("documents") or asked.get("passages")
        # The model reads the query once for each document.
        query = asked.get("query")
        repeats = (
            min(len(documents), _MOST_REPEATED // (len(str(query)) + 1)) if isinstance(documents, list) else 0
        )
        return Request(
            self.model(post),
            rest=(documents, str(query) * max(1, repeats)),
            max_output=0,
            purpose="rerank",
            units=Usage(searches=1),
        )

    def error(self, status: int, code: str, message: str) -> Json:
        return {**super().error(status, code, message), "message": message}


APIS = (Rerank(),)
