"""The size of a request, without a tokenizer.

Weight is bytes of UTF-8, with a fair stand-in for pictures and files. A quarter of it is a fair
estimate of tokens in English and in Chinese. A hold needs more than a fair estimate, so `Size` keeps
apart the things that vendors bill differently.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic import BaseModel

IMAGE_SIZE = 4000
IMAGE_PARTS = ("image_url", "image", "input_image", "image_generation_call")

_FILE_PARTS = (
    *("file", "input_file", "file_url", "document", "item_reference"),
    *("audio", "input_audio", "audio_url", "video", "input_video", "video_url"),
)
_ATTACHED = frozenset(IMAGE_PARTS + _FILE_PARTS)
_FILE_BYTES_PER_WEIGHT = 8
# Small letters, spaces and Chinese, which every tokenizer packs several bytes to a token.
_LOOSE = b"abcdefghijklmnopqrstuvwxyz \xef" + bytes((*range(0x80, 0xC0), *range(0xE3, 0xEA)))


Attached = tuple[str, int]  # a picture's or a file's type and encoded length


class Size(NamedTuple):
    """All that a request shows of what it can cost."""

    text: int = 0  # bytes of UTF-8
    dense: int = 0  # those of them that may each be a token: digits, capitals, punctuation
    pictures: int = 0
    picture_bytes: int = 0  # of those that are sent inline, as encoded
    files: int = 0  # documents, sound and video
    file_bytes: int = 0
    known: int = 0  # tokens that are counted exactly, such as earlier turns that the vendor keeps
    unseen: bool = False  # the vendor adds input of unknown size: search results, a stored prompt
    max_output: int | None = None  # of each choice. 0: the call writes no tokens, as an embedding
    choices: int = 1

    @property
    def weight(self) -> int:
        return self.text + self.pictures * IMAGE_SIZE + self.file_bytes // _FILE_BYTES_PER_WEIGHT

    @property
    def tokens(self) -> int:
        """A fair estimate of the prompt."""
        return estimate(self.weight) + self.known


class Frozen(list[object]):
    """A list that never changes, and so is taken apart only once."""

    def __init__(self, items: list[object]) -> None:
        super().__init__(items)
        self.text, self.attached = take_apart(items)


def estimate(weight: int) -> int:
    return (weight + 3) // 4


def dense_in(data: bytes) -> int:
    return len(data.translate(None, _LOOSE))


def counted(attached: Sequence[Attached]) -> tuple[int, ...]:
    """The four fields of a `Size` that are about pictures and files."""
    if not attached:
        return 0, 0, 0, 0
    pictures = [length for kind, length in attached if kind in IMAGE_PARTS]
    files = [length for kind, length in attached if kind not in IMAGE_PARTS]
    return len(pictures), sum(pictures), len(files), sum(files)


def size_with(text: int, dense: int, counts: Iterable[int]) -> Size:
    pictures, picture_bytes, files, file_bytes = counts
    return Size(text, dense, pictures, picture_bytes, files, file_bytes)


def size_of(sent: object) -> int:
    """The weight alone, which is quicker."""
    text, attached = (sent, []) if isinstance(sent, str) else take_apart(sent)
    length = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size_with(length, 0, counted(attached)).weight if attached else length


def take_apart(sent: object) -> tuple[str, list[Attached]]:
    """All the text, and each picture or file.

    Only a part's type makes it a picture or a file. What a string looks like does not, since a member
    can type anything.
    """
    texts: list[str] = []
    attached = []
    pending = [sent]
    for item in pending:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, dict) or BaseModel in type(item).__mro__:  # `isinstance` is slow for a model
            fields = item if isinstance(item, dict) else item.__dict__
            kind = fields.get("type")
            if isinstance(kind, str) and kind in _ATTACHED:
                attached.append((kind, _encoded_length(fields, texts)))
                continue
            for key, inner in fields.items():
                if inner is not None and key != "cache_control":  # a marker, which moves with each turn
                    texts.append(str(key))
                    (texts if type(inner) is str else pending).append(inner)
        elif isinstance(item, Frozen):
            texts.append(item.text)
            attached += item.attached
        elif isinstance(item, (list, tuple)):
            pending += item
        elif item is not None:
            texts.append("0000")  # a number, such as a token id in an embeddings request
    return "".join(texts), attached


def _encoded_length(part: object, texts: list[str]) -> int:
    """Whatever in the part is text, as a plain-text document is, goes to `texts`."""
    length = 0
    pending: list[tuple[object, bool]] = [(part, False)]
    for item, is_text in pending:
        if isinstance(item, str):
            if is_text or not item.isascii() or " " in item or item.startswith("data:text/"):
                texts.append(item)
            elif len(item) > 64 and not item.startswith("http"):
                length += len(item)
        elif isinstance(item, dict):
            pending += ((inner, item.get("type") == "text") for inner in item.values())
        elif isinstance(item, (list, tuple)):
            pending += ((inner, False) for inner in item)
        elif isinstance(item, BaseModel):
            pending.append((vars(item), False))
    return length
