"""What a prompt is made of. One walk gives its size, the weight of each part, and hashes to compare it by.

Every API's prompt is taken to run: system prompt, tools, history, the current turn.
"""

from collections.abc import Sequence
from itertools import chain
from operator import add
from typing import Any

from .history import RawHistory, measures_of
from .roles import role_of, starts_turn
from .size import Size, counted, dense_in, size_with, take_apart
from .trim import Cut, find_cut

PARTS = ("system", "tools", "history", "turn", "media")
BLOCK = 256  # bytes of a system prompt or of tools under one hash: about what vendors cache by

# The fields, in any API or host, that hold a part of the prompt.
_FIELDS = {
    **dict.fromkeys(
        ("system", "system_prompt", "instructions", "systemInstruction", "system_instruction"), "system"
    ),
    **dict.fromkeys(("tools", "functions"), "tools"),
    "messages": "messages",
    "prompt": "prompt",
}


class Prompt:
    """The hashes are Python's own, so they mean nothing outside this process."""

    def __init__(self, history: Sequence[Any], rest: object) -> None:
        found = _sorted_out(rest, has_history=bool(history))
        prompts = found["prompt"]
        more = [*chain.from_iterable(found["messages"]), *prompts]
        messages = [*history, *more] if more else history
        measures = measures_of(messages)
        if prompts:
            measures[-len(prompts) :] = (("user", *each[1:]) for each in measures[-len(prompts) :])
        lead = next((index for index, each in enumerate(measures) if each[0] != "system"), len(measures))

        self._attached: list[tuple[str, int]] = []
        system, tools = self._text((found["system"], [*messages[:lead]])), self._text(found["tools"])
        other = self._text(found["other"])
        fixed = system + tools + other
        self._fixed = len(fixed)
        # From here on, messages are those after the system prompt.
        self._messages = messages[lead:]
        fields: list[Any] = list(chain.from_iterable(measures[lead:]))  # `zip` would take twice as long
        self.roles, self.hashes, self.weights, texts, dense, media = (fields[at::6] for at in range(6))
        self.turn = self._turn_start()

        counts = counted(self._attached)
        for more_counts in filter(None, media):
            counts = tuple(map(add, counts, more_counts))
        self.size: Size = size_with(len(fixed) + sum(texts), dense_in(fixed) + sum(dense), counts)
        self.system, self.tools = _blocks(system), _blocks(tools)
        self.system_weight, self.tools_weight = len(system), len(tools)
        self.parts = dict.fromkeys(PARTS, 0) | {"system": len(system), "tools": len(tools)}
        self.parts["turn"], self.parts["media"] = len(other), self.size.weight - self.size.text
        for part, span in (("history", slice(self.turn)), ("turn", slice(self.turn, None))):
            self.parts[part] += sum(texts[span])
            if "system" in self.roles[span]:
                pairs = zip(texts[span], self.roles[span], strict=True)
                notes = sum(length for length, role in pairs if role == "system")
                self.parts[part] -= notes
                self.parts["system"] += notes

    def cut_at(self, cap: int) -> Cut:
        """What a context cap would do to it."""
        return find_cut(self._messages, self.weights, self.roles, cap, self._fixed)

    def _text(self, sent: object) -> bytes:
        text, attached = take_apart(sent)
        self._attached += attached
        return text.encode(errors="replace")

    def _turn_start(self) -> int:
        """The last message of the user's, with the notes just before it."""
        roles = self.roles
        for index in range(len(roles) - 1, 0, -1):
            if roles[index] == "user" and starts_turn(self._messages[index], roles[index - 1]):
                while roles[index - 1] == "system":
                    index -= 1
                return index
        return 0


def _sorted_out(rest: object, *, has_history: bool) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {kind: [] for kind in (*_FIELDS.values(), "other")}
    for given in rest if isinstance(rest, tuple) else (rest,):
        item = list(given) if isinstance(given, RawHistory) else given
        if isinstance(item, dict) and not item.keys().isdisjoint(_FIELDS) and "type" not in item:
            for name, value in item.items():
                if value is not None:
                    kind = _FIELDS.get(name, "other")
                    if not value or (kind == "messages" and not isinstance(value, list)):
                        kind = "other"
                    found[kind].append(value)
                    found["other"].append(str(name))
        elif not has_history and isinstance(item, list) and item and role_of(item[0]) != "tool":
            found["messages"].append(item)  # a conversation that must go as it is
        else:
            found["other"].append(item)
    return found


def _blocks(data: bytes) -> list[int]:
    return [hash(data[start : start + BLOCK]) for start in range(0, len(data), BLOCK)]
