"""Who is behind an event or a model call."""

from copy import copy
from functools import lru_cache
from typing import Literal

# Accounts for spend outside any group. Hosts refuse group ids that start with "@".
PRIVATE = "@private"
UNATTRIBUTED = "@unattributed"

EXCERPT_LENGTH = 20
_NAME_LENGTH = 64
# These share QQ's ids, so a group keeps its account when the bot changes adapter or host.
_QQ_PLATFORMS = frozenset({"", "aiocqhttp", "qq_official", "qq_official_webhook"})

RateScope = Literal["user", "channel", "global"]


class Caller:
    """A member of a group, someone in a private chat (no group), or nobody (neither id).

    `account` and `user` are the ids that botweir keeps. Outside QQ they start with the platform
    (`telegram:123`), since the same number on two platforms is two chats.
    """

    __slots__ = (
        "account",
        "chat",
        "excerpt",
        "group_name",
        "in_group",
        "inferred",
        "is_admin",
        "nickname",
        "platform",
        "plugin",
        "role",
        "user",
    )

    def __init__(
        self,
        group_id: str | int | None = None,
        user_id: str | int | None = None,
        *,
        platform: str = "",
        is_admin: bool = False,
        role: str = "member",
        nickname: str = "",
        group_name: str = "",
        text: str = "",
        plugin: str = "",
        inferred: bool = False,
    ) -> None:
        """`is_admin` marks an admin of the bot, `role` is the rank in the group, `text` what was typed.

        `plugin` makes the call. `inferred`: nobody named the ids, so they were worked out.
        """
        self.user = qualified(user_id, platform)
        self.account = qualified(group_id, platform) or (PRIVATE if self.user else UNATTRIBUTED)
        self.in_group = is_group(self.account)
        self.chat = f"{PRIVATE}/{self.user}" if self.account == PRIVATE else self.account
        self.platform = platform
        self.is_admin = is_admin
        self.role = role
        self.nickname = nickname[:_NAME_LENGTH]
        self.group_name = group_name[:_NAME_LENGTH]
        self.excerpt = text.lstrip()[:EXCERPT_LENGTH]
        self.plugin = plugin
        self.inferred = inferred

    def through(self, plugin: str) -> "Caller":
        """The same caller, for a call that this plugin makes."""
        if plugin == self.plugin:
            return self
        caller = copy(self)
        caller.plugin = plugin
        return caller

    def without_member(self) -> "Caller":
        """The chat alone. A private chat is its one person's."""
        caller = copy(self)
        caller.excerpt = ""
        if self.in_group:
            caller.user, caller.nickname, caller.is_admin, caller.role = "", "", False, "member"
        return caller

    def key(self, scope: RateScope) -> str:
        """Whose bucket this caller draws from."""
        if scope == "global":
            return ""
        return self.user if scope == "user" else self.chat

    def __repr__(self) -> str:
        return f"Caller({self.account!r}, {self.user!r})"


def qualified(host_id: str | int | None, platform: str) -> str:
    if host_id is None or host_id == "":
        return ""
    return str(host_id) if platform in _QQ_PLATFORMS else f"{platform}:{host_id}"


def is_group(account: str) -> bool:
    return account not in (PRIVATE, UNATTRIBUTED)


@lru_cache(maxsize=1024)
def plain_plugin(name: str) -> str:
    """One spelling for `nonebot-plugin-Foo`, `nonebot_plugin_foo` and `foo`, since people type all three."""
    name = name.lower().replace("-", "_")
    return name.removeprefix("nonebot_plugin_").removeprefix("astrbot_plugin_")
