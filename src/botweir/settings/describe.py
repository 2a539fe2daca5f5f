"""The model as plain data, for forms and the reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from ..common.text import Language
from .choices import label
from .fields import About, Kind, Shape
from .model import Settings


@dataclass(frozen=True)
class Described:
    key: str
    kind: Kind
    about: About
    required: bool  # only in rows
    default: Any  # as JSON; None where the field is required or may stay empty
    choices: tuple[str, ...]
    fields: tuple["Described", ...]  # of a section or of each row

    def labels(self, language: Language) -> list[str]:
        """The words for each of `choices`."""
        return [label(self.key, choice).pick(language) for choice in self.choices]


@cache
def describe(model: type[BaseModel] = Settings) -> tuple[Described, ...]:
    return tuple(_field(key, field) for key, field in model.model_fields.items())


def _field(key: str, field: FieldInfo) -> Described:
    parts = [*field.metadata, *_parts(field.annotation)]
    about = next(part for part in parts if isinstance(part, About))
    inner = next((part for part in parts if isinstance(part, type) and issubclass(part, BaseModel)), None)
    if inner:
        shape = Shape("section" if inner is field.annotation else "rows")
    elif get_origin(field.annotation) is Literal:
        shape = Shape("choice", get_args(field.annotation))
    else:
        # A type that is built on another has its own shape after that one's.
        shapes = [part for part in field.metadata if isinstance(part, Shape)]
        shape = (shapes or [part for part in parts if isinstance(part, Shape)])[-1]
    required = field.is_required()
    default = None if required else TypeAdapter(Any).dump_python(field.default, mode="json")
    return Described(
        key, shape.kind, about, required, default, shape.choices, describe(inner) if inner else ()
    )


def _parts(annotation: object) -> Iterator[object]:
    """The annotation and all that is nested in it, such as the markers inside `Limit | None`."""
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
