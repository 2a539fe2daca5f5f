"""A settings file's text, read as YAML. Every value stays text, to be read as it was typed."""

import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from ..common.text import BotweirError, Text
from . import parse
from .model import Settings
from .tidy import tidy
from .typed import unquoted

MOST_BYTES = 4 << 20
_MOST_VALUES = 500_000  # aliases can multiply a small file
_DEEPEST = 20
_MOST_LISTED = 20
_NULLS = ("", "~", "null", "Null", "NULL")

_AT = Text("{path}, line {line}: {reason}", "{path} 第 {line} 行：{reason}")
_OF_KEY = Text("{key}: {reason}", "{key}：{reason}")
_NOT_UTF8 = Text("this is not UTF-8 text; save the file as UTF-8", "不是 UTF-8 文本；请以 UTF-8 编码保存")
_NOT_YAML = Text("this is not YAML. {cause}", "不是有效的 YAML。{cause}")
_ADVICE = Text(
    "Check this line and the one above: indent evenly, write `key: value` with a space after the colon, and "
    "quote text with special characters",
    "请检查这一行和上一行：缩进要对齐，要写成“键: 值”（冒号后加空格），含特殊字符的文本请加引号",
)
_CAUSES = (
    (r"^```", Text("Remove the lines with ```", "请删除 ``` 所在的行")),
    (r"^\s*[\w.-]+ *=", Text("Use a colon and a space in place of =", "请把等号换成英文冒号加空格")),
    (r"(^|\s)//", Text("Start a comment with # in place of //", "注释请以 # 开头，不要用 //")),
    (
        r'"[^"]*\\',
        Text("Put text that has a backslash in single quotes", "含反斜杠的文本请改用单引号"),
    ),
    (r"^[^:]*：", Text("Use an English colon and a space in place of ：", "请把全角冒号换成英文冒号加空格")),
    (r"\t", Text("Use spaces in place of the tab", "请把 Tab 换成空格")),
    (
        "[\u00a0\u3000]",
        Text(
            "Retype its spaces: one is non-breaking or full-width", "其中有全角或不换行空格，请重新输入空格"
        ),
    ),
)
_WRONG_COLON = re.compile(r" *(- )?[a-z_.-]+(：|:[^ \r]| *=)")
_TWICE = Text("it appears twice; keep one", "出现了两次，请只保留一处")
_TOO_LARGE = Text(
    "the file is too deeply nested, or larger than 4 MiB or 500,000 values",
    "文件嵌套过深，或超过了 4 MiB 或 50 万个值",
)


class Document:
    """Raises BotweirError with the line of each mistake. It never quotes a line, which may hold a key."""

    def __init__(self, path: Path, data: bytes, *, is_ours: bool = True) -> None:
        """Another program's file is not tidied, since that program does not tidy it."""
        self._path = path
        self._values_left = _MOST_VALUES
        self.encoding = json.detect_encoding(data)
        if len(data) > MOST_BYTES:
            raise self._error(0, _TOO_LARGE)
        try:
            self._typed = data.decode(self.encoding)
            self.text = tidy(self._typed) if is_ours else self._typed
            yaml = YAML(typ="base", pure=True)
            yaml.max_depth = _DEEPEST
            self.root: Node | None = yaml.compose(self.text)
            self.values = self._value(self.root) if self.root else None
        except UnicodeError as error:
            raise self._error(data.count(b"\n", 0, getattr(error, "start", 0)), _NOT_UTF8) from None
        except (MaxDepthExceededError, RecursionError):  # the latter: an alias inside its own anchor
            raise self._error(0, _TOO_LARGE) from None
        except YAMLError as error:
            raise self._not_yaml(self._line_of(error)) from None
        if self.root and not isinstance(self.values, dict | None):
            raise self._not_yaml(self.root.start_mark.line)

    def settings(self) -> Settings:
        try:
            return parse.parse(self.values)
        except parse.SettingsError as error:
            found = sorted(error.mistakes[:_MOST_LISTED], key=lambda mistake: self._line(mistake.path))
            texts = [
                self._error(self._line(m.path), _OF_KEY.format(key=m.key, reason=m.reason)).text
                for m in found
            ]
            raise BotweirError(Text("\n".join(t.en for t in texts), "\n".join(t.zh for t in texts))) from None

    def _value(self, node: Node) -> Any:
        self._values_left -= 1
        if self._values_left < 0:
            raise self._error(node.start_mark.line, _TOO_LARGE)
        if isinstance(node, SequenceNode):
            return [self._value(item) for item in node.value]
        if isinstance(node, MappingNode):
            return self._mapping(node)
        if node.style:  # type: ignore[attr-defined]
            return node.value
        # YAML takes an item that is indented too far for more of the text above it.
        lines = self.text[node.start_mark.index : node.end_mark.index].splitlines()
        if below := next((n for n, line in enumerate(lines) if n and line.lstrip().startswith("- ")), 0):
            raise self._not_yaml(node.start_mark.line + below)
        return None if node.value in _NULLS else unquoted(node.value)

    def _mapping(self, node: MappingNode) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, inner in node.value:
            if not isinstance(key.value, str):
                raise self._not_yaml(key.start_mark.line)
            if key.value in values:
                raise self._error(key.start_mark.line, _OF_KEY.format(key=key.value[:100], reason=_TWICE))
            values[key.value] = self._value(inner)
        return values.pop("<<") | values if isinstance(values.get("<<"), dict) else values

    def _line(self, path: parse.Path) -> int:
        """Of the deepest part of `path` that the file has."""
        node, line = self.root, 0
        for part in path:
            if isinstance(node, MappingNode) and (pair := entries(node).get(str(part))):
                line, node = pair[0].start_mark.line, pair[1]
            elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
        return line

    def _line_of(self, error: YAMLError) -> int:
        # A key with no colon, or a quote or bracket left open, is noticed only further down.
        context = getattr(error, "context", None) or ""
        is_late = any(word in context for word in ("simple key", "quoted", "flow"))
        mark = getattr(error, "context_mark" if is_late else "problem_mark", None)
        return int(mark.line) if mark else self.text.count("\n", 0, getattr(error, "position", 0))

    def _not_yaml(self, line: int) -> BotweirError:
        if "\0" in self.text:  # as PowerShell's >> adds a line in UTF-16
            return self._error(line, _NOT_UTF8)
        lines = self.text.split("\n")
        # A key with a wrong colon reads as text that goes on, so the parser blames the next line.
        if line and _WRONG_COLON.match(lines[min(line, len(lines)) - 1]):
            line -= 1
        text = "".join(self._typed.split("\n")[line : line + 1])
        cause = next((cause for sign, cause in _CAUSES if re.search(sign, text)), _ADVICE)
        return self._error(line, _NOT_YAML.format(cause=cause))

    def _error(self, line: int, reason: Text) -> BotweirError:
        return BotweirError(_AT.format(path=self._path, line=line + 1, reason=reason))


def entries(node: MappingNode) -> dict[str, tuple[Node, Node]]:
    """The nodes of each key and its value."""
    return {key.value: (key, value) for key, value in node.value}
