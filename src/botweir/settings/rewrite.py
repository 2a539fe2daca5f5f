"""Changes a settings file in place, so that every character that need not change stays as it was.

Dumping the YAML again would re-indent it, and would lose the comments that follow a removed row.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from pydantic import BaseModel
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from .document import Document, entries
from .model import Settings

_BARE = re.compile(r"(?!(?:true|false|null|yes|no|on|off)\Z)[^\W\d_][\w.-]*", re.IGNORECASE)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)?")
_COLON = re.compile(r"\s*:")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def rewrite(document: Document, old: Settings, new: Settings) -> str:
    """The text of `document`, which means `old`, changed to mean `new`."""
    found = re.search(r"\r\n?|\n", document.text)
    newline = found[0] if found else "\n"
    text = document.text if document.text[-1:] in "\r\n" else document.text + newline
    root = document.root
    if isinstance(root, MappingNode):
        edits = list(_Editor(text).section(root, old, new))
    else:
        edits = [_Edit(len(text), len(text), _lines(_changed(old, new), 0))]
    pieces: list[str] = []
    done = 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        pieces += text[done : edit.start], edit.text.replace("\n", newline)
        done = edit.end
    return "".join(pieces) + text[done:]


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text

    def section(self, node: MappingNode, old: BaseModel, new: BaseModel) -> Iterator[_Edit]:
        present, added = entries(node), {}
        for name, value in _changed(old, new).items():
            if name in present:
                key, inner = present[name]
                yield from self._value(inner, getattr(old, name), value, key, not node.flow_style)
            else:
                added[name] = value
        if added and node.flow_style:
            at = self._end(node.value[-1][1]) if node.value else node.end_mark.index - 1
            yield _Edit(at, at, ", " * bool(node.value) + _inline(added)[1:-1])
        elif added:
            at = self._next_line(self._end(node))
            yield _Edit(at, at, _lines(added, node.value[0][0].start_mark.column))

    def _value(
        self, node: Node, old: Any, new: Any, key: Node | None = None, in_block: bool = False
    ) -> Iterator[_Edit]:
        if isinstance(node, MappingNode) and isinstance(new, BaseModel):
            yield from self.section(node, old, new)
        elif isinstance(node, SequenceNode) and isinstance(new, tuple) and len(node.value) == len(old) > 0:
            yield from (self._flow_list if node.flow_style else self._block_list)(node, old, new)
        elif key and (colon := _COLON.match(self._text, key.end_mark.index)) and not _is_in_line(node):
            if in_block and not node.value and (isinstance(new, BaseModel) or _is_rows(new)):
                at = self._next_line(colon.end())
                yield _Edit(at, at, _lines({key.value: new}, key.start_mark.column).partition("\n")[2])
            else:
                yield _Edit(colon.end(), self._end(node) if node.value else colon.end(), " " + _inline(new))
        else:
            yield _Edit(node.start_mark.index, self._end(node), _inline(new))

    def _block_list(self, node: SequenceNode, old: tuple[Any, ...], new: tuple[Any, ...]) -> Iterator[_Edit]:
        starts = [self._dash_line(item) for item in node.value]
        indent = self._text.index("-", starts[0]) - starts[0]
        at = starts[0]
        for index, value in _pairs(old, new):
            if index is None:
                yield _Edit(at, at, f"{' ' * indent}- {_inline(value)}\n")
                continue
            at = self._next_line(self._end(node.value[index]))
            if value is None:
                yield _Edit(starts[index], at, "")
            elif value != old[index]:
                yield from self._value(node.value[index], old[index], value)

    def _flow_list(self, node: SequenceNode, old: tuple[Any, ...], new: tuple[Any, ...]) -> Iterator[_Edit]:
        at, is_first = node.value[0].start_mark.index, True
        for index, value in _pairs(old, new):
            if index is None:
                yield _Edit(at, at, ", " * (not is_first) + _inline(value))
                is_first = False
                continue
            item: Node = node.value[index]
            gap = self._text[at : item.start_mark.index]
            # An item owns the comma before it; the comments between items stay.
            if index and (value is None or is_first):
                rest = re.sub(r"(#.*)|, ?", r"\1", gap)
                yield _Edit(at, item.start_mark.index, rest.replace("\r\n", "\n"))
            elif not index and value is not None and not is_first:
                yield _Edit(at, at, ", ")
            at = item.end_mark.index
            if value is None:
                yield _Edit(item.start_mark.index, at, "")
                continue
            is_first = False
            if value != old[index]:
                yield from self._value(item, old[index], value)
        if is_first:
            yield _Edit(at, node.end_mark.index, "]")

    def _end(self, node: Node) -> int:
        """Where the value's own text ends. The parser's mark for a block lies past later comments."""
        if isinstance(node, ScalarNode) or node.flow_style:  # type: ignore[attr-defined]
            start = node.start_mark.index
            return int(start + len(self._text[start : node.end_mark.index].rstrip()))
        if isinstance(node, SequenceNode):
            return self._end(node.value[-1])
        key, value = node.value[-1]
        return self._end(value) if value.value or _is_in_line(value) else int(key.end_mark.index)

    def _next_line(self, at: int) -> int:
        rest = _REST_OF_LINE.match(self._text, at)
        return rest.end() if rest else at

    def _dash_line(self, item: Node) -> int:
        start: int = item.start_mark.index
        while True:
            line = max(self._text.rfind(end, 0, start) for end in "\r\n") + 1
            if not line or self._text[line:start].lstrip().startswith("-"):
                return line
            start = line - 1


def _is_in_line(node: Node) -> bool:
    """Whether the value can be replaced where it stands: it is neither absent nor a block."""
    if isinstance(node, ScalarNode):
        return bool(node.value or node.style)
    return bool(node.flow_style)  # type: ignore[attr-defined]


def _pairs(old: tuple[Any, ...], new: tuple[Any, ...]) -> Iterator[tuple[int | None, Any]]:
    """Each old item's index (None: it is new) with what it becomes (None: it goes)."""
    matcher = SequenceMatcher(None, [*map(_identity, old)], [*map(_identity, new)], autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from zip_longest(range(old_start, old_end), new[new_start:new_end])


def _identity(item: Any) -> Any:
    """A row is known by its first field, such as its group id."""
    return next(iter(item))[1] if isinstance(item, BaseModel) else item


def _changed(old: BaseModel, new: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in new if value != getattr(old, name)}


def _given(section: BaseModel) -> dict[str, Any]:
    fields = type(section).model_fields
    return {name: value for name, value in section if value != fields[name].default}


def _lines(values: dict[str, Any], indent: int) -> str:
    margin, lines = " " * indent, []
    for name, value in values.items():
        if isinstance(value, BaseModel) and (inner := _given(value)):
            lines.append(f"{margin}{name}:\n{_lines(inner, indent + 2)}")
        elif _is_rows(value):
            lines.append(f"{margin}{name}:\n" + "".join(f"{margin}  - {_inline(row)}\n" for row in value))
        else:
            lines.append(f"{margin}{name}: {_inline(value)}\n")
    return "".join(lines)


def _is_rows(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], BaseModel)


def _inline(value: object) -> str:
    if isinstance(value, BaseModel):
        value = _given(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_inline(inner)}" for name, inner in value.items()) + "}"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
