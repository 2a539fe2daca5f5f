"""The few fields of OneBot frames that the guard reads. The frames themselves pass as they came.

No value can fail these types. An odd field that we refused, but the bot accepted, would be a way
around the limits or a lost message.
"""

import itertools
import json
import os
import re
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from ....caller import Caller
from ... import onebot

T = TypeVar("T")

_Scalar = int | float | bool | None
_NoObject = list[Any] | str | _Scalar
_ECHO = f"botweir-{os.urandom(8).hex()}-"
_ECHO_JSON = f'"{_ECHO}'.encode()
_serials = itertools.count()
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
    message: _Message = None
    group_id: Any = None
    group_name: Any = None


class Report(Struct, gc=False):
    """From the QQ side: an event or, with no `post_type`, the answer to a call."""

    post_type: Any = None
    self_id: Any = None
    time: Any = None
    message_id: Any = None
    message_type: Any = None
    notice_type: Any = None
    sub_type: Any = None
    group_id: Any = None
    group_name: Any = None
    user_id: Any = None
    target_id: Any = None
    sender: Sender | _NoObject = None
    message: _Message = None
    retcode: Any = None
    data: Raw = Raw(b"null")
    echo: Raw = Raw(b"null")


class ActionParams(Struct, gc=False):
    message_type: Any = None
    group_id: Any = None
    user_id: Any = None
    message: Raw = Raw(b"null")
    context: Any = None
    operation: Any = None


class Action(Struct, gc=False):
    """From the bot: a call of the OneBot API."""

    action: Any = None
    params: ActionParams | _NoObject = None
    echo: Raw = Raw(b"null")

    def recipient(self) -> Caller | None:
        params = msgspec.structs.asdict(self.params) if isinstance(self.params, ActionParams) else {}
        return onebot.recipient(self.action, params)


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
read_action = Reader[Action](Action).read
_read_fields = Reader[dict[str, Raw]](dict[str, Raw]).read
read_message = Reader[object](_Message).read_part
read_data = Reader[object](list[Subject | _NoObject] | Subject | str | _Scalar).read_part


def wire_id(chat_id: str) -> int | str:
    """Strict implementations take only numbers."""
    return int(chat_id) if _NUMBER.fullmatch(chat_id) else chat_id


def own_echo() -> str:
    """For a call whose answer is the relay's, and not the bot's."""
    return f"{_ECHO}{next(_serials)}"


def is_own_echo(echo: bytes) -> bool:
    return echo.startswith(_ECHO_JSON)


def with_echo(action: bytes, echo: str) -> bytes:
    return msgspec.json.encode({**_read_fields(action), "echo": echo})


def failure(retcode: int, reason: str, action: Action | None = None) -> bytes:
    """The answer to a call that we did not pass on."""
    answer = {"status": "failed", "retcode": retcode, "data": None, "message": reason, "wording": reason}
    return msgspec.json.encode(answer | {"echo": action.echo if action else None})


def success(action: Action) -> bytes:
    """The answer to a message that we said in our own words, or will send later. It has no id."""
    return msgspec.json.encode({"status": "ok", "retcode": 0, "data": {"message_id": 0}, "echo": action.echo})
