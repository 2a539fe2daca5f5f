"""YAML as it comes from a Chinese keyboard, Notepad or a web page, written as YAML wants it.

Only marks that can mean one thing change. Line numbers, comments, quoted text and messages stay.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from .describe import Described, describe
from .typed import visible

_BLANKS = " \t\u00a0\u2002\u2003\u2009\u202f\u3000"
_BLANK = f"[{_BLANKS}]"
_LINE = re.compile(r"[^\r\n]+")
# A dash needs no space after it, unless it may be a minus sign or begin `---`.
_MARGIN = re.compile(rf"({_BLANK}*)(-{_BLANK}+|-(?=[^-\d.]|\d{{5,11}}\b))?")
_BLOCK_TEXT = re.compile(r"\s*[|>][-+\d]*(?:\s+#.*)?\s*")
_COMMENT = re.compile(
    rf"""(?:(?<={_BLANK})|^) (?:\#|//(?=\s))
    | (?<=[\w"'”:]) \# (?=\s*[^\x00-\x7f][^\]}}"']*$)  # Chinese needs no space before it
    """,
    re.VERBOSE,
)
_PROSE_COMMENT = re.compile(r"(?:(?<=[ \t])|^)#|(?<=[\u00a0\u3000])#(?=\s)")
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'"""
_QUOTED_RUN = re.compile(rf"(?:{_QUOTED})(?:[ :,\[\]{{}}]*(?:{_QUOTED}))*")  # such as "key": ["value"
_MARKS = str.maketrans({"，": ", ", "、": ", ", "；": ", ", "｛": "{", "｝": "}", "#": " #"})
_LONGEST_LINE = 1000  # a longer one was not typed, and would be slow to search
_PROSE = ("block_message", "cooldown_message", "remark")


def tidy(text: str) -> str:
    prose_at: int | None = None  # the column of a key whose text may go on below it

    def line(found: re.Match[str]) -> str:
        nonlocal prose_at
        typed = found[0]
        indent = len(typed) - len(typed.lstrip(" "))
        if len(typed) > _LONGEST_LINE or (prose_at is not None and (indent > prose_at or typed.isspace())):
            return typed
        margin, key, value = _parts(typed)
        prose_at = len(margin) if key in _PROSE or _BLOCK_TEXT.fullmatch(value) else None
        if key and value[:1] not in _BLANKS:
            value = f" {value}"
        return margin + (key and f"{key}:") + _value(value, is_prose=key in _PROSE)

    return _LINE.sub(line, text)


def _parts(line: str) -> tuple[str, str, str]:
    """The margin with any dash, the key if it is one of ours, and the rest."""
    before, *quoted = re.split("(?=[\"'])", line, maxsplit=1)
    line = visible(before) + "".join(quoted)
    found = _MARGIN.match(line)
    margin, rest = (found[0], line[found.end() :]) if found else ("", line)
    # As wide as it looks in Notepad.
    margin = _spaced(margin.replace("\u3000", "  ").expandtabs()) + " " * margin.endswith("-")
    key = _key().match(rest)
    return (margin, key[1], rest[key.end() :]) if key else (margin, "", rest)


def _value(text: str, *, is_prose: bool) -> str:
    body = text.lstrip(_BLANKS)
    gap = _spaced(text[: len(text) - len(body)])
    if body.startswith(("{", "｛", "[")) and not is_prose:
        return gap + _flow().sub(_mark, body)
    quoted = _QUOTED_RUN.match(body)
    start = quoted.end() if quoted else 0
    found = (_PROSE_COMMENT if is_prose and not quoted else _COMMENT).search(body, start)
    value, comment = (body[: found.start()], f"#{body[found.end() :]}") if found else (body, "")
    value = value[:start] + visible(value[start:])
    bare = value.rstrip(_BLANKS)
    return gap + bare + (_spaced(value[len(bare) :]) or " " * bool(bare and comment)) + comment


def _mark(found: re.Match[str]) -> str:
    """One piece of a `{row}` or a `[list]`."""
    if found["kept"]:
        return found[0]
    if found["key"]:
        return f"{found['key']}: "
    return _spaced(visible(found[0]).translate(_MARKS))


def _spaced(blanks: str) -> str:
    return re.sub(_BLANK, " ", blanks)


@cache
def _names() -> str:
    def keys(fields: Iterable[Described]) -> Iterator[str]:
        for field in fields:
            yield from (field.key, *keys(field.fields))

    return "|".join(sorted(set(keys(describe()))))


@cache
def _key() -> re.Pattern[str]:
    """Only our own keys, since a model or an id may have a colon in it."""
    return re.compile(rf"({_names()}){_BLANK}*[:：]")


@cache
def _flow() -> re.Pattern[str]:
    return re.compile(
        rf"""(?P<kept> (?<!\w)(?:{_QUOTED}) | (?<=[ ])\#.* )
        | (?:(?<=[{{｛,，、；])|(?<=[{{｛,，、；]{_BLANK})) (?P<key>{_names()}) (?: :(?![ ]) | ： ) {_BLANK}?
        | [，、；] (?={_BLANK}* (?:(?:{_names()})[:：] | ["']))  # a comma before a key or a quote,
        | (?<=["'\]]) [，、；]  # or after a quote or a list
        | ^｛ | ｝(?={_BLANK}*(?:\#|$))
        | (?<=[\]}}｝]) \#
        | (?<=[{{｛\[\]}}｝,，:"']) [\u200b{_BLANKS}]+
        """,
        re.VERBOSE,
    )
