"""Words for people, in both languages."""

from dataclasses import dataclass
from typing import Literal

Language = Literal["zh", "en"]


@dataclass(frozen=True, slots=True)
class Text:
    """Chat picks one language by the setting, the dashboard by its locale; logs show both."""

    en: str
    zh: str

    def pick(self, language: Language) -> str:
        return self.zh if language == "zh" else self.en

    def format(self, **values: object) -> "Text":
        """Fill in the fields. A value that is itself a Text is filled in per language."""
        return Text(_fill(self.en, "en", values), _fill(self.zh, "zh", values))

    def __str__(self) -> str:
        return f"{self.en} | {self.zh}"


def _fill(template: str, language: Language, values: dict[str, object]) -> str:
    return template.format_map(
        {name: value.pick(language) if isinstance(value, Text) else value for name, value in values.items()}
    )


class BotweirError(Exception):
    """A fault that the operator can mend. The text names the cause."""

    def __init__(self, text: Text) -> None:
        super().__init__(str(text))
        self.text = text
