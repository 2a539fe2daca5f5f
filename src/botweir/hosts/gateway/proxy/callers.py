"""Who a call says that it is for."""

from typing import Any

from multidict import CIMultiDictProxy

from ....common.text import Text
from ....settings import typed
from .errors import invalid

# What programs print for a group that is not there, as in a private chat.
_ABSENT = ("", "0", "None", "null", "undefined")
_NOT_AN_ID = Text(
    "{source} is not one id. An id has up to 128 letters, digits or -_:.@!#=+/ and does not start with @.",
    "{source} 不是有效的 ID。ID 最多 128 个字符，由字母、数字或 -_:.@!#=+/ 组成，且不能以 @ 开头。",
)


def take_caller(headers: CIMultiDictProxy[str], url_group: str, body: dict[str, Any]) -> tuple[str, str]:
    """The group and the user, each empty if unnamed. Headers win over the URL, and that over the body."""
    named = take_user_field(body)
    group = _header(headers, "X-Botweir-Group") or _id(url_group, "/v1/groups/<group>")
    user = _header(headers, "X-Botweir-User")
    if named and not (group and user):
        named_group, _, named_user = named.rpartition(":")
        group = group or _id(named_group, "user")
        user = user or _id(named_user, "user")
    return group, user


def take_user_field(body: dict[str, Any]) -> str:
    """Remove `<group>:<user>` from the body and return it. A value in another form is the bot's own."""
    named = ""
    for holder, key in ((body.get("metadata"), "user_id"), (body, "user")):
        value = holder.get(key) if isinstance(holder, dict) else None
        if isinstance(value, str) and ":" in (value := typed.plain(value[:1000])) and value[0] != "{":
            named = value
            del holder[key]  # type: ignore[union-attr]
    return named


def _header(headers: CIMultiDictProxy[str], name: str) -> str:
    return _id(", ".join(headers.getall(name, ())), name)


def _id(value: str, source: str) -> str:
    if value in _ABSENT:
        return ""
    if value.isascii() and value.isalnum() and len(value) <= 128:
        return value
    try:
        if not (found := typed.chat_id(value)).startswith("@"):
            return found
    except typed.Unreadable:
        pass
    raise invalid(_NOT_AN_ID.format(source=source))
