"""OpenAI's completions of plain text, which DeepSeek and local servers still offer."""

from ..api import AZURE, OPENAI_SDK, Post, count_field, output_cap, typed_field
from ..request import Request
from .chat import Chat


class Completions(Chat):
    name = "completions"
    routes = f"(?:{AZURE})?completions"
    free_routes = history_field = ""
    sdk_header = OPENAI_SDK

    def read(self, post: Post) -> Request:
        body = post.body
        typed_field(body, "stream_options", dict)
        prompt = typed_field(body, "prompt", list | str) or ""
        # A list holds several prompts, or the token ids of one.
        prompts = 1 if isinstance(prompt, str) or isinstance(prompt[0], int) else len(prompt)
        return Request(
            self.model(post),
            rest=body,
            max_output=output_cap(body),
            choices=prompts * max(1, count_field(body, "n"), count_field(body, "best_of")),
            typed=prompt if isinstance(prompt, str) else "",
            stream=bool(typed_field(body, "stream", bool)),
        )


APIS = (Completions(),)
