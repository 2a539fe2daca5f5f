"""The kinds of field that the settings model is built from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)

from ..common.text import Text
from . import typed

Kind = Literal[
    "switch",
    "whole",
    "amount",
    "decimal",
    "money",
    "text",
    "message",
    "time",
    "choice",
    "list",
    "section",
    "rows",
]
# What a form may offer to pick from.
Source = Literal["", "provider", "group", "command", "plugin"]

MOST_ROWS = 10_000
_NOT_POSITIVE = Text("must be above 0, and at most a billion", "必须大于 0，且不超过十亿")


@dataclass(frozen=True)
class Shape:
    """How a form shows a field. `amount` is a whole number that people type as `10M`."""

    kind: Kind
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class About:
    """A field's label and help, in English and Chinese."""

    title_en: str
    title_zh: str
    help_en: str = ""
    help_zh: str = ""
    source: Source = ""
    gateway_only: bool = False
    local: bool = False  # belongs to this node: never shared, and not changed from the dashboard

    @property
    def title(self) -> Text:
        return Text(self.title_en, self.title_zh)

    @property
    def help(self) -> Text:
        return Text(self.help_en, self.help_zh)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, value: object) -> object:
        if value is None:
            return {}
        if not isinstance(value, dict):
            return value
        # Blank means "inherit" only where a field may be absent; a blank limit elsewhere is an error.
        optional = _optional(cls)
        return {
            key: item
            for key, item in value.items()
            if key != "__template_key" and not (key in optional and typed.is_blank(item))
        }


@cache
def _optional(section: type[Section]) -> frozenset[str]:
    return frozenset(name for name, field in section.model_fields.items() if field.default is None)


def one_of(choices: Any) -> BeforeValidator:
    """Reads a Literal in any letter case."""
    return BeforeValidator(lambda value: typed.choice(value, get_args(choices)))


def list_of(choices: Any) -> BeforeValidator:
    """Reads a list of a Literal's values, or of a StrEnum's."""
    names = get_args(choices) or tuple(map(str, choices))
    return BeforeValidator(lambda value: [typed.choice(item, names) for item in typed.items(value)])


def length_in(unit: str) -> BeforeValidator:
    return BeforeValidator(partial(typed.length_in, unit))


def rate_in(unit: str) -> BeforeValidator:
    return BeforeValidator(partial(typed.rate_in, unit))


def signed(*signs: str) -> BeforeValidator:
    return BeforeValidator(lambda value: typed.without(value, *signs))


def no_row_twice(key: str, twice: Text, same: Callable[[Any], Hashable] | None = None) -> AfterValidator:
    """The mistake is at the later row's `key`. Rows are compared by that field, or by `same`."""

    def check(rows: tuple[Section, ...]) -> tuple[Section, ...]:
        seen = set()
        for index, row in enumerate(rows):
            if (case := same(row) if same else getattr(row, key)) in seen:
                raise typed.Unreadable(twice, getattr(row, key), at=(index, key))
            seen.add(case)
        return rows

    return AfterValidator(check)


def message(*variables: str) -> BeforeValidator:
    return BeforeValidator(lambda value: typed.template(value, variables))


def _rows(value: object) -> object:
    return () if typed.is_blank(value) else value


def _positive(value: Decimal) -> Decimal:
    if not Decimal("0.000001") <= value <= 10**9:
        raise typed.Unreadable(_NOT_POSITIVE, value)
    return value


def _decimal_text(value: Decimal) -> str:
    return f"{value.normalize():f}"


ROWS = BeforeValidator(_rows)
ROW_COUNT = Field(max_length=MOST_ROWS)

Switch = Annotated[bool, BeforeValidator(typed.switch), Shape("switch")]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(typed.count), Shape("whole")]
Whole = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(typed.count), Shape("whole")]
Limit = Annotated[int, Field(ge=-1), BeforeValidator(typed.limit), Shape("amount")]
Number = Annotated[
    Decimal,
    Field(ge=0),
    BeforeValidator(lambda value: typed.number(value)),
    PlainSerializer(_decimal_text, when_used="json"),
    Shape("decimal"),
]
Positive = Annotated[Number, AfterValidator(_positive)]
Line = Annotated[str, Field(max_length=1000), BeforeValidator(typed.text), Shape("text")]
Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(typed.text), Shape("text")]
Message = Annotated[str, Field(max_length=2000), Shape("message")]
ChatId = Annotated[str, BeforeValidator(typed.chat_id), Shape("text")]
ChatIds = Annotated[tuple[str, ...], BeforeValidator(typed.chat_ids), Shape("list")]
Names = Annotated[tuple[Name, ...], BeforeValidator(typed.items), Shape("list")]
