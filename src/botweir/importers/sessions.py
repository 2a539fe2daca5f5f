"""Who is behind one of AstrBot's session names, such as `qq:GroupMessage:5001_900001`."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..caller import Caller
from ..common.text import Text
from .files import Damaged, read_json

GROUP_MESSAGE = ":GroupMessage:"

ADAPTERS = frozenset(
    {"aiocqhttp", "qq_official", "qq_official_webhook", "dingtalk", "discord", "kook", "lark", "line"}
    | {"matrix", "mattermost", "misskey", "satori", "slack", "telegram", "webchat", "wecom"}
    | {"wecom_ai_bot", "weixin_oc", "weixin_official_account"}
)

_NAME = re.compile(r"(.*?):(Group|Friend|Other)Message:(.+)", re.DOTALL)
_MEMBER_FIRST = re.compile(r"(?:(?P<user>[^_]+)_)?(?P<group>.+)")
# Each adapter's group session, with the member that `unique_session` adds. The rest never add one.
_GROUP_SESSIONS = {
    **dict.fromkeys(("aiocqhttp", "qq_official", "qq_official_webhook", "slack"), _MEMBER_FIRST),
    "lark": re.compile(r"(?:(?P<user>[^%]+)%)?(?P<group>.+)"),
    "matrix": re.compile(r"(?:(?P<user>@[^:]+:[^_]+)_)?(?P<group>.+)"),
    "misskey": re.compile(r"room%(?P<group>[^_]+)(?:_(?P<user>.+))?"),
    "dingtalk": re.compile(r"(?P<group>cid.+)(?P<user>)"),  # a member's own session names no group
}
_SHARED = re.compile(r"(?P<group>.+)(?P<user>)")
_PRIVATE_SESSIONS = {"webchat": re.compile(r"webchat!(.+)![^!]*"), "misskey": re.compile(r"\w+%(.+)")}

_NO_PLATFORMS = Text("should be a list of platforms", "应为平台列表")


def read_adapters(astrbot_config: Path | None) -> dict[str, str]:
    """The adapter type of each platform id."""
    if astrbot_config is None:
        return {}
    try:
        rows = read_json(astrbot_config).get("platform", ())
        return {str(row["id"]): str(row["type"]) for row in rows if "id" in row and "type" in row}
    except TypeError:
        raise Damaged(astrbot_config, _NO_PLATFORMS, "platform") from None


def caller_of(name: str, adapters: Mapping[str, str], match_unique_session: bool) -> Caller | None:
    """None: a member's own session, which cannot or may not be charged to a group."""
    found = _NAME.fullmatch(name)
    if not found:
        return Caller()
    platform, kind, session = found.groups()
    # A platform that is gone has left only its id, which is often its type.
    adapter = adapters.get(platform) or (platform if platform in ADAPTERS else "aiocqhttp")
    if kind != "Group":
        user = adapter in _PRIVATE_SESSIONS and _PRIVATE_SESSIONS[adapter].fullmatch(session)
        return Caller(None, user[1] if user else session, platform=adapter)
    ids = _GROUP_SESSIONS.get(adapter, _SHARED).fullmatch(session)
    if not ids or (ids["user"] and not match_unique_session):
        return None
    return Caller(ids["group"], ids["user"], platform=adapter)
