"""What a prompt is made of. One walk gives its size, the weight of each part, and hashes to compare it by.

Every API's prompt is taken to run: system prompt, tools, history, the current turn.
"""

from collections.abc import Sequence
from typing import Any

from .size import Size, size_of_pieces, take_apart
from .trim import Cut, find_cut, role_of, starts_turn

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
        messages = [*history, *(message for listed in found["messages"] for message in listed)]
        roles = list(map(role_of, messages))
        lead = next((index for index, role in enumerate(roles) if role != "system"), len(roles))

        self._attached: list[tuple[str, int]] = []
        system, tools = self._text((found["system"], messages[:lead])), self._text(found["tools"])
        other = self._text(found["other"])
        self._fixed = len(system) + len(tools) + len(other)
        # From here on, messages are those after the system prompt.
        self._messages = [*messages[lead:], *found["prompt"]]
        self.roles = [*roles[lead:], *("user" for _ in found["prompt"])]
        self.turn = self._turn_start()
        self.hashes: list[int] = []
        self.weights: list[int] = []
        texts, attached_to_all = [], self._attached
        for message in self._messages:
            text, attached = take_apart(message)
            texts.append(data := text.encode("utf-8", "replace"))
            if attached:
                attached_to_all += attached
                self.hashes.append(hash((data, *attached)))
                self.weights.append(size_of_pieces(data, attached).weight)
            else:
                self.hashes.append(hash(data))
                self.weights.append(len(data))

        self.size: Size = size_of_pieces(b"".join([system, tools, other, *texts]), attached_to_all)
        self.system, self.tools = _blocks(system), _blocks(tools)
        self.system_weight, self.tools_weight = len(system), len(tools)
        self.parts = dict.fromkeys(PARTS, 0) | {"system": len(system), "tools": len(tools)}
        self.parts["turn"], self.parts["media"] = len(other), self.size.weight - self.size.text
        for part, span in (("history", slice(self.turn)), ("turn", slice(self.turn, None))):
            self.parts[part] += sum(map(len, texts[span]))
            if "system" in self.roles[span]:
                pairs = zip(texts[span], self.roles[span], strict=True)
                notes = sum(len(data) for data, role in pairs if role == "system")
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
    for item in rest if isinstance(rest, tuple) else (rest,):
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
