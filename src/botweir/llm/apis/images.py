"""OpenAI's pictures, which Zhipu, Volcengine, SiliconFlow and xAI draw in the same way."""

from ..api import AZURE, FormApi, Post, count_field, is_on
from ..forms import FormBody
from ..reader import UsageReader
from ..request import Request
from ..turns import attached
from ..usage import Usage, sum_usage, usage_in
from ..values import Json, as_object, as_objects

_PICTURE_FIELDS = ("image", "images", "mask", "image_url", "image_urls", "subject_reference")


class ImagesReader(UsageReader):
    def read_whole(self, answer: Json) -> None:
        self.report(_usage(answer, self.pictures_in(answer)), final=True)

    def read_event(self, data: Json, raw: bytes) -> bytes:
        kind = str(data.get("type"))
        if kind.endswith(".completed"):
            # OpenAI completes each picture. Volcengine completes them all, and counts them.
            self.report(sum_usage([self.usage, _usage(data, int("b64_json" in data))]), final=True)
        elif kind.endswith((".partial_image", ".partial_succeeded")):
            self.saw("")
        return raw

    def pictures_in(self, answer: Json) -> int:
        listed = answer.get("data") or answer.get("images")
        return sum(not as_object(item).get("error") for item in listed) if isinstance(listed, list) else 0

    def output_of(self, answer: Json) -> object:
        return "" if any("task_id" in item for item in as_objects(answer.get("data"))) else None


def _usage(answer: Json, pictures: int) -> Usage:
    usage = usage_in(answer) or Usage()
    return usage._replace(
        pictures=usage.pictures or pictures, image_output=usage.image_output or usage.output
    )


class Images(FormApi):
    name = "images/generations"
    routes = f"(?:{AZURE})?images/(?:generations|edits|variations)"
    endings: tuple[str, ...] = ("generations", "edits", "variations")
    default_model = "dall-e-2"
    reader: type[UsageReader] = ImagesReader

    def read(self, post: Post) -> Request:
        body = post.body
        series = as_object(body.get("sequential_image_generation_options"))
        count = max(
            1, count_field(body, "n"), count_field(body, "batch_size"), count_field(series, "max_images")
        )
        uploads = [{"type": "image"} for _ in body.files] if isinstance(body, FormBody) else []
        return drawing(self.model(post), body, count, uploads)._replace(stream=is_on(body.get("stream")))


def drawing(model: str, asked: Json, count: int, uploads: object = None) -> Request:
    """`asked` holds the prompt, and any pictures to start from."""
    prompt = asked.get("prompt")
    return Request(
        model,
        rest=(prompt, uploads, [attached("image", asked.get(name)) for name in _PICTURE_FIELDS]),
        choices=count,
        purpose="image",
        typed=prompt if isinstance(prompt, str) else "",
        units=Usage(pictures=count),
    )


APIS = (Images(),)
