"""The size of a prompt, without a tokenizer.

Weight is bytes of UTF-8. No token is shorter than a byte, so weight is a ceiling on tokens; a
quarter of it is a fair estimate in English and in Chinese.
"""

from pydantic import BaseModel

IMAGE_WEIGHT = 4000
IMAGE_PARTS = ("image_url", "image", "input_image")

_ENCODED_FIELDS = ("data", "file_data")
_ENCODED_BYTES_PER_WEIGHT = 8


def estimate(weight: int) -> int:
    return (weight + 3) // 4


def weigh(value: object) -> int:
    """Weigh text, or messages and tools as JSON values or pydantic models."""
    weight = 0
    pending = [value]
    for item in pending:
        if isinstance(item, str):
            size = len(item) if item.isascii() else len(item.encode(errors="replace"))
            is_encoded = size > IMAGE_WEIGHT and item.startswith("data:") and ";base64," in item[:100]
            weight += size // _ENCODED_BYTES_PER_WEIGHT if is_encoded else size
        elif isinstance(item, dict):
            if item.get("type") in IMAGE_PARTS:
                weight += IMAGE_WEIGHT
                continue
            for key, inner in item.items():
                if key in _ENCODED_FIELDS and isinstance(inner, str) and inner.isascii() and " " not in inner:
                    weight += len(inner) // _ENCODED_BYTES_PER_WEIGHT
                elif inner is not None:
                    weight += len(str(key))
                    pending.append(inner)
        elif isinstance(item, (list, tuple)):
            pending += item
        elif isinstance(item, BaseModel):
            pending.append(vars(item))
        elif item is not None:
            weight += 4  # a number, such as a token id in an embeddings request
    return weight
