"""What one call asks of a model, whichever API or host it comes by."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .roles import role_of, starts_turn
from .usage import Usage

LARGEST_COUNT = 10**9
_LONGEST_TYPED = 100_000  # characters, or a pasted document would be kept twice


class Addition(NamedTuple):
    """What a plugin did to one part of a prompt, where the host can tell."""

    plugin: str
    part: str  # system, tools, history or turn
    weight: int  # that it added
    mark: int  # a hash, which is the same for as long as the plugin does the same


class Request(NamedTuple):
    model: str
    history: Sequence[Any] = ()  # the conversation, which the context cap may shorten
    rest: object = None  # all else that is sent
    max_output: int | None = None  # of each choice
    choices: int = 1
    purpose: str = "chat"
    typed: str = ""  # what the user wrote last
    stream: bool = False
    window: int = 0  # the model's, if the history must fit it whatever the context cap is
    continues: str = ""  # the id under which the vendor keeps the earlier turns
    fetches_input: bool = False  # the vendor adds input of its own: search results, a stored prompt
    background: bool = False  # it runs on at the vendor, whatever becomes of the connection
    seller: str = ""  # the base URL or the host that it goes to, which has its own prices
    units: Usage = Usage()  # the pictures, characters, seconds or searches that it asks for
    additions: Sequence[Addition] = ()


def last_turn(history: Sequence[Any]) -> tuple[str, bool]:
    """What the user wrote last, and whether tools have run since."""
    has_tools = False
    for index in range(len(history) - 1, -1, -1):
        role = role_of(history[index])
        if role == "user" and (not index or starts_turn(history[index], role_of(history[index - 1]))):
            return _typed(history[index].get("content")), has_tools
        has_tools = has_tools or role == "tool"
    return "", has_tools


def _typed(content: object) -> str:
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        # Frameworks add their own notes to the user's turn, as <system_reminder> and the like.
        content = next((t for t in texts if isinstance(t, str) and not t.startswith("<system")), "")
    return content[:_LONGEST_TYPED] if isinstance(content, str) else ""
