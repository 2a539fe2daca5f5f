"""The size of a prompt, without a tokenizer.

Weight is bytes of UTF-8. No token is shorter than a byte, so weight is a ceiling on tokens; a
quarter of it is a fair estimate in English and in Chinese.
"""

from pydantic import BaseModel

IMAGE_SIZE = 4000
IMAGE_PARTS = ("image_url", "image", "input_image")

_ENCODED_FIELDS = ("data", "file_data")
_ENCODED_BYTES_PER_TOKEN = 8


def estimate(size: int) -> int:
    return (size + 3) // 4


def size_of(value: object) -> int:
    """Weigh text, or messages and tools as JSON values or pydantic models."""
    size = 0
    pending = [value]
    for item in pending:
        if isinstance(item, str):
            length = len(item) if item.isascii() else len(item.encode(errors="replace"))
            is_encoded = length > IMAGE_SIZE and item.startswith("data:") and ";base64," in item[:100]
            size += length // _ENCODED_BYTES_PER_TOKEN if is_encoded else length
        elif isinstance(item, dict):
            if item.get("type") in IMAGE_PARTS:
                size += IMAGE_SIZE
                continue
            for key, inner in item.items():
                if key in _ENCODED_FIELDS and isinstance(inner, str) and inner.isascii() and " " not in inner:
                    size += len(inner) // _ENCODED_BYTES_PER_TOKEN
                elif inner is not None:
                    size += len(str(key))
                    pending.append(inner)
        elif isinstance(item, (list, tuple)):
            pending += item
        elif isinstance(item, BaseModel):
            pending.append(vars(item))
        elif item is not None:
            size += 4  # a number, such as a token id in an embeddings request
    return size
