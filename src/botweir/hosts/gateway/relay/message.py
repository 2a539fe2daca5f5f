"""What a chat message says, whether it came as a CQ string or as segments."""

import re
from collections.abc import Sequence

from ...onebot import identity
from .frames import Segment, SegmentData

# Brackets never nest, which keeps the search linear on a run of unclosed codes.
_CODE = re.compile(r"\[CQ:([^\[\],]+)((?:,[^\[\]]*)?)\]")

# Its runs of text, the ids that it mentions, the id of the message that it quotes ("": none), and
# the kinds of anything else that it has, such as "image".
Content = tuple[list[str], tuple[str, ...], str, tuple[str, ...]]


def content(message: object) -> Content:
    if isinstance(message, list):
        segments: Sequence[object] = message
    else:
        segments = parse_cq(message) if isinstance(message, str) else [message]
    texts: list[str] = []
    mentions: list[str] = []
    others: list[str] = []
    quote = ""
    for segment in segments:
        if type(segment) is not Segment or type(data := segment.data) is not SegmentData:
            continue
        kind = segment.type
        if kind == "text":
            if data.text is not None:
                texts.append(str(data.text))
        elif kind == "at":
            mentions.append(str(data.qq))
        elif kind == "reply":
            quote = identity(data.id)
        elif kind != "face":
            others.append(str(kind))
    return texts, tuple(mentions), quote, tuple(others)


def parse_cq(message: str) -> list[Segment]:
    """Anything that is not a well-formed code is text."""
    segments, position = [], 0
    for code in _CODE.finditer(message) if "[" in message else ():
        if code.start() > position:
            segments.append(_text(message[position : code.start()]))
        data = SegmentData()
        for parameter in code[2].split(","):
            name, _, value = parameter.partition("=")
            if (name := name.strip()) in SegmentData.__struct_fields__:
                setattr(data, name, _unescape(value.replace("&#44;", ",")))
        segments.append(Segment(code[1], data))
        position = code.end()
    if position < len(message):
        segments.append(_text(message[position:]))
    return segments


def _text(escaped: str) -> Segment:
    return Segment("text", SegmentData(_unescape(escaped)))


def _unescape(text: str) -> str:
    if "&" not in text:
        return text
    return text.replace("&#91;", "[").replace("&#93;", "]").replace("&amp;", "&")
