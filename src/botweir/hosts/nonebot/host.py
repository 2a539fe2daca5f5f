"""What the core may ask of NoneBot."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from nonebot import get_bots, get_driver, get_loaded_plugins
from nonebot.adapters import Bot, Event
from nonebot.exception import AdapterException
from nonebot.matcher import current_bot, current_event, current_matcher

from ...caller import Caller
from ...common.text import Text
from ...host import Choice, Host, Tell
from ...settings.file import SettingsFile
from ..onebot import plain, uncancelled
from .commands import every_matcher, trigger_of
from .events import ONEBOT, caller_of, short_name
from .messages import current_message
from .sending import say

_LOOKUP_SECONDS = 2


class NoneBotHost(Host):
    name = "nonebot"
    has_chat = True
    unattributed_hint = Text(
        "Some LLM calls are for no chat that botweir can tell, so they share the unattributed account and "
        "its cap. History shows which plugins make them. In your own plugin, pass caller= to meter().",
        "有些 LLM 调用看不出属于哪个会话，只能共用“未归属”账户及其上限。"
        "“历史”中可以看到它们来自哪些插件。自己写的插件可以给 meter() 传入 caller=。",
    )

    def __init__(self, file: SettingsFile) -> None:
        self._file = file
        # Outside OneBot, the one way to reach an admin is to reply to a private message of theirs.
        self.admin_chats: dict[str, tuple[Bot, Event]] = {}

    async def groups(self) -> Sequence[Choice]:
        lists = await asyncio.gather(*map(_groups, _onebots()))
        return list({group.id: group for groups in lists for group in groups}.values())

    async def commands(self) -> Sequence[Choice]:
        found = {
            names[0]: Choice(names[0], matcher.plugin_name or "", names[1:])
            for matcher in every_matcher()
            if (names := trigger_of(matcher).names)
        }
        return sorted(found.values())

    def plugins(self) -> Sequence[str]:
        return [plugin.name for plugin in get_loaded_plugins() if not plugin.parent_plugin]

    async def save_settings(self, changed: Mapping[str, Any]) -> None:
        await self._file.save(changed)

    def admins(self) -> Sequence[str]:
        """A superuser is written with the adapter's name or without, so go by those who have been met."""
        met = [user for user, chat in self.admin_chats.items() if caller_of(*chat).is_admin]
        names = {name for user in met for name in _spellings(*self.admin_chats[user])}
        return [
            *met,
            *(name.removeprefix("onebot:") for name in sorted(get_driver().config.superusers - names)),
        ]

    def way_to_answer(self, caller: Caller) -> Tell | None:
        is_asked = current_matcher.get(None) and current_message().is_ask_by(caller)
        return partial(say, current_bot.get(), current_event.get()) if is_asked else None

    def ways_to(self, admin: str) -> Sequence[Tell]:
        if admin in self.admin_chats:
            return [partial(say, *self.admin_chats[admin])]
        return [partial(_tell, bot, int(admin)) for bot in _onebots()] if admin.isdecimal() else []


def _spellings(bot: Bot, event: Event) -> tuple[str, str]:
    return event.get_user_id(), f"{short_name(bot.type)}:{event.get_user_id()}"


def _onebots() -> list[Bot]:
    return [bot for bot in get_bots().values() if bot.type == ONEBOT]


async def _groups(bot: Bot) -> list[Choice]:
    try:
        groups = await asyncio.wait_for(uncancelled(bot.call_api("get_group_list")), _LOOKUP_SECONDS)
    except (AdapterException, TimeoutError):
        return []  # the picker still has the groups in the ledger
    return [Choice(str(group["group_id"]), group.get("group_name") or "") for group in groups or ()]


async def _tell(bot: Bot, user: int, text: str) -> bool:
    message = plain(text)
    await uncancelled(bot.call_api("send_private_msg", user_id=user, message=message))
    return True
