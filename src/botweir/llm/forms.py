"""Multipart forms, which carry pictures and sound. Whatever is not changed goes on byte for byte."""

from email.parser import BytesHeaderParser
from typing import Any, NamedTuple

_MOST_PARTS = 1000
_LONGEST_HEAD = 8192
_LONGEST_BOUNDARY = 200


class _Part(NamedTuple):
    name: str
    head: bytes
    data: bytes
    text: str | None  # None: a file


class FormBody(dict[str, Any]):
    """The text fields. They can be changed, added or removed, and the files cannot."""

    def __init__(self, data: bytes) -> None:
        """Raises ValueError if it is no whole form."""
        start = data.index(b"--")
        self._opening = data[start : data.index(b"\r\n", start, start + _LONGEST_BOUNDARY)]
        boundary = self._opening[2:].decode("ascii")
        *parts, last = data[start + len(self._opening) :].split(b"\r\n" + self._opening, _MOST_PARTS)
        if not (last.startswith(b"--") and boundary.isprintable()) or '"' in boundary:
            raise ValueError("the form does not end")
        self.content_type = f'multipart/form-data; boundary="{boundary}"'
        self._parts = list(map(_read_part, parts))
        super().__init__((part.name, part.text) for part in self._parts if part.text is not None)
        self._as_sent = dict(self)

    @property
    def files(self) -> list[bytes]:
        return [part.data for part in self._parts if part.text is None]

    def encode(self) -> bytes:
        pieces: list[bytes] = []
        for name, head, data, text in self._parts:
            if text is None or self.get(name) == self._as_sent[name]:
                pieces += (self._opening, head, data, b"\r\n")
            elif name in self:
                pieces += (self._opening, head, self[name].encode(), b"\r\n")
        for name in self.keys() - self._as_sent.keys():
            head = f'\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode()
            pieces += (self._opening, head, self[name].encode(), b"\r\n")
        return b"".join([*pieces, self._opening, b"--\r\n"])


def is_form(data: bytes) -> bool:
    return data.startswith((b"--", b"\r\n--"))


def _read_part(part: bytes) -> _Part:
    end = part.index(b"\r\n\r\n", 0, _LONGEST_HEAD) + 4
    head, data = part[:end], part[end:]
    headers = BytesHeaderParser().parsebytes(head.lstrip())
    name = str(headers.get_param("name", "", "content-disposition"))
    is_text = headers.get_filename() is None and headers.get_content_maintype() == "text"
    return _Part(name, head, data, data.decode(errors="replace") if is_text else None)
