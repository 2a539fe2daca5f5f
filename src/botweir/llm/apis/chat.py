"""OpenAI's chat completions, which most vendors speak."""

from ..api import AZURE, Api, Post, purpose_by_output, typed_field
from ..reader import UsageReader
from ..request import Request
from ..usage import Usage, parse_usage, sum_usage
from ..values import Json, as_object, as_objects


class ChatReader(UsageReader):
    output_field = "choices"
    _by_choice: dict[str, Usage] | None = None

    def read_whole(self, answer: Json) -> None:
        for choice in as_objects(answer.get("choices")):
            self._count_pictures(choice.get("message"))
            self.report(choice.get("usage"), final=True)
        self.report(_usage(answer), final=True)

    def read_event(self, data: Json, raw: bytes) -> bytes:
        choices = data.get("choices")
        for choice in as_objects(choices):
            self.saw_delta(choice.get("delta") or choice)
            self._count_pictures(choice.get("delta"))
            if choice.get("finish_reason"):
                self.usage_follows = True
            if "usage" in choice:
                self._report_choice(choice)
        if not (usage := _usage(data)):
            return raw
        self.report(usage, final=not choices)
        # Asking adds one event with no choices. OpenRouter sends its own, with the cost, unasked.
        is_ours = self._hides_usage and not (choices or data.get("error") or "cost" in as_object(usage))
        return b"" if is_ours else raw

    def _report_choice(self, choice: Json) -> None:
        """Moonshot reports in each choice: the same prompt, and that choice's own output."""
        if usage := parse_usage(choice["usage"]):
            self._by_choice = {**(self._by_choice or {}), str(choice.get("index")): usage}
            output = sum(part.output for part in self._by_choice.values())
            self.report(usage._replace(output=output), final=False)

    def _count_pictures(self, message: object) -> None:
        """OpenRouter lists them. Other resellers write them into the text, as Markdown."""
        if self.asked.pictures and isinstance(message, dict):
            text = message.get("content")
            in_text = text.count("![") if isinstance(text, str) else 0
            self.drew(len(as_objects(message.get("images"))) or in_text)


def _usage(answer: Json) -> object:
    if "bot_usage" in answer:  # Volcengine's bots may call several models
        return sum_usage(map(parse_usage, as_objects(as_object(answer["bot_usage"]).get("model_usage"))))
    return answer.get("usage") or answer.get("usageMetadata")


class Chat(Api):
    name = "chat/completions"
    routes = f"(?:{AZURE}|bots/|context/)?chat/completions"
    free_routes = (
        r"GET (openai/)?models(/\w[\w.:@+-]*)*"
        r"|GET (user/(balance|info)|users/me/balance|credits|key|dashboard/billing/\w+)"
        r"|POST (tokenize|tokenizer|tokenization|tokenizers/estimate-token-count)"
    )
    reader: type[UsageReader] = ChatReader

    def read(self, post: Post) -> Request:
        typed_field(post.body, "stream_options", dict)
        return purpose_by_output(super().read(post), post.body.get("modalities"))

    def asking_for_usage(self, post: Post) -> Post | None:
        options = post.body.get("stream_options") or {}
        if options.get("include_usage") or as_object(post.body.get("usage")).get("include"):
            return None
        return Post(post.route, {**post.body, "stream_options": {**options, "include_usage": True}})

    def refuses_usage(self, status: int, error: bytes) -> bool:
        return status in (400, 422) and b"stream_options" in error


APIS = (Chat(),)
