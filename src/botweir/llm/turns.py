"""Other vendors' messages in the shape of OpenAI's, so that one piece of code sizes and trims them all."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .history import RawHistory
from .values import Json


class Turn(dict[str, Any]):
    """Stands for `original`, which is what is sent."""

    def __init__(self, original: object, role: object, content: Iterable[object]) -> None:
        super().__init__(role=role, content=list(content))
        self.original = original


def as_turns(messages: Sequence[object], as_turn: Callable[[object], Turn]) -> Sequence[Turn]:
    return messages if isinstance(messages, RawHistory) else list(map(as_turn, messages))


def originals(history: Sequence[Turn]) -> Sequence[object]:
    return history if isinstance(history, RawHistory) else [turn.original for turn in history]


def text_part(text: object) -> Json:
    return {"type": "text", "text": text}


def attached(kind: str, sources: object) -> list[Json]:
    """A part for each picture or file, be it a link or base64. `kind` is "image" or "file"."""
    listed = sources if isinstance(sources, list) else [sources]
    return [{"type": kind, "data": source} for source in listed if source]
