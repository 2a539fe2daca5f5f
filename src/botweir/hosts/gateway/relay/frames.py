"""The few fields of OneBot frames that the guard reads. The frames themselves pass as they came.

No value can fail these types. An odd field that we refused, but the bot accepted, would be a way
around the limits or a lost message.
"""

import json
import re
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from ...onebot import QUICK_OPERATION, SENDS, is_private

T = TypeVar("T")

_Scalar = int | float | bool | None
_NoObject = list[Any] | str | _Scalar
_ID_LENGTH = 128
_NUMBER = re.compile(r"-?[1-9][0-9]{0,18}")


class Malformed(ValueError):
    """The frame is not a JSON object."""


class SegmentData(Struct, gc=False):
    text: Any = None
    qq: Any = None
    id: Any = None


class Segment(Struct, gc=False):
    type: Any = None
    data: SegmentData | _NoObject = None


_Message = list[Segment | _NoObject] | Segment | str | _Scalar


class Sender(Struct, gc=False):
    user_id: Any = None
    nickname: Any = None
    card: Any = None
    role: Any = None


class Subject(Struct, gc=False):
    """A message or a group, as an answer's `data` describes it."""

    message_id: Any = None
    sender: Sender | _NoObject = None
    group_id: Any = None
    group_name: Any = None


class Report(Struct, gc=False):
    """From the QQ side: an event or, with no `post_type`, the answer to a call."""

    post_type: Any = None
    self_id: Any = None
    time: Any = None
    message_id: Any = None
    message_type: Any = None
    group_id: Any = None
    group_name: Any = None
    user_id: Any = None
    sender: Sender | _NoObject = None
    message: _Message = None
    retcode: Any = None
    data: Raw = Raw(b"null")
    echo: Raw = Raw(b"null")


class Operation(Struct, gc=False):
    reply: Raw = Raw(b"null")


class Params(Struct, gc=False):
    message_type: Any = None
    group_id: Any = None
    user_id: Any = None
    message: Raw = Raw(b"null")
    context: "Params | _NoObject" = None
    operation: Operation | _NoObject = None


class Call(Struct, gc=False):
    """From the bot."""

    action: Any = None
    params: Params | _NoObject = None
    echo: Raw = Raw(b"null")

    def recipient(self) -> tuple[str, str] | None:
        """The group and user that this call sends a message to. None: it sends none."""
        if not (isinstance(self.action, str) and self.action in SENDS):
            return None
        params = self.params if isinstance(self.params, Params) else Params()
        if self.action.startswith(QUICK_OPERATION):
            if not isinstance(params.operation, Operation) or params.operation.reply == Operation().reply:
                return None
            params = params.context if isinstance(params.context, Params) else Params()
        group = "" if is_private(self.action, params.message_type) else identity(params.group_id)
        return group, "" if group else identity(params.user_id)


class Reader(Generic[T]):
    def __init__(self, shape: Any) -> None:
        self._decode = msgspec.json.Decoder(shape).decode

    def read(self, data: bytes) -> T:
        try:
            if not data.isascii():
                data.decode()  # msgspec checks only the fields that it keeps
            try:
                value: T = self._decode(data)
            except msgspec.DecodeError:
                # JavaScript writes half an emoji, and Python NaN. Bots read both; msgspec reads neither.
                loose = json.loads(data.decode(), parse_constant=lambda _: None)
                value = self._decode(json.dumps(loose, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError) as error:
            raise Malformed(str(error)) from None
        return value

    def read_part(self, part: Raw) -> T | None:
        """Its frame has been accepted already, so a part that cannot be read is merely empty."""
        try:
            return self.read(bytes(part))
        except Malformed:
            return None


read_report = Reader[Report](Report).read
read_call = Reader[Call](Call).read
read_message = Reader[object](_Message).read_part
read_data = Reader[object](list[Subject | _NoObject] | Subject | str | _Scalar).read_part


def identity(value: object) -> str:
    """An id as text, or "" for none. Implementations write 0 for "no group"; "@" marks our own accounts."""
    if type(value) is int:
        return str(value) if value else ""
    return value[:_ID_LENGTH] if isinstance(value, str) and value != "0" and value[:1] != "@" else ""


def wire_id(chat_id: str) -> int | str:
    """Strict implementations take only numbers."""
    return int(chat_id) if _NUMBER.fullmatch(chat_id) else chat_id


def failure(retcode: int, reason: str, call: Call | None = None) -> bytes:
    """The answer to a call that we did not pass on."""
    answer = {"status": "failed", "retcode": retcode, "data": None, "message": reason, "wording": reason}
    return msgspec.json.encode(answer | {"echo": call.echo if call else None})


def success(call: Call) -> bytes:
    """The answer to a message that we said in our own words. It has no id."""
    return msgspec.json.encode({"status": "ok", "retcode": 0, "data": {"message_id": 0}, "echo": call.echo})
