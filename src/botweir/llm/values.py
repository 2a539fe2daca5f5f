"""JSON as bots and vendors really write it, and the SDK objects that stand for it."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

Json = dict[str, Any]

_CAPITAL = re.compile("(?<=[a-z])(?=[A-Z])")


def parse_answer(data: bytes) -> Json:
    """Empty if it is no JSON object."""
    try:
        return as_object(from_json(data))
    except ValueError:
        pass
    # Vendors cut a character in two. Their clients read that, so the usage beside it counts.
    try:
        return as_object(json.loads(data.decode("utf-8-sig", "replace"), strict=False))
    except (ValueError, RecursionError):
        return {}


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def fields_of(value: object) -> Mapping[str, Any]:
    """The fields of a mapping or of an SDK's object."""
    if value is None:
        return {}
    if isinstance(value, (dict, Mapping)):
        return value
    # An SDK's model keeps the fields that it does not know apart.
    return {**getattr(value, "__dict__", {}), **(getattr(value, "__pydantic_extra__", None) or {})}


@lru_cache(512)
def snake_case(name: str) -> str:
    return _CAPITAL.sub("_", name).lower()
