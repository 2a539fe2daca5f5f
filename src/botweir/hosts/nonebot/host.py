"""What the core may ask of NoneBot."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nonebot import get_bots, get_driver
from nonebot.adapters import Bot, Event
from nonebot.exception import AdapterException

from ...budget.periods import DAY_MS
from ...common.problems import log
from ...common.text import Text
from ...host import Choice, Host
from ...settings.file import SettingsFile
from ...weir import Weir
from ..onebot import uncancelled
from .commands import every_matcher, trigger_of
from .events import ONEBOT, caller_of
from .sending import say

_LOOKUP_SECONDS = 2
_MODELS_SINCE_MS = 30 * DAY_MS


class NoneBotHost(Host):
    name = "nonebot"
    unattributed_hint = Text(
        "Some LLM calls are made outside any handler, so they share the unattributed account and its cap. "
        "To charge a group, pass caller= to meter().",
        "有些 LLM 调用发生在事件处理函数之外，只能共用“未归属”账户及其上限。"
        "要计入某个群，请给 meter() 传入 caller=。",
    )

    def __init__(self, file: SettingsFile, weir: Callable[[], Weir]) -> None:
        self._file = file
        self._weir = weir
        # Outside OneBot, the one way to reach an admin is to reply to a private message of theirs.
        self.admin_chats: dict[str, tuple[Bot, Event]] = {}

    async def providers(self) -> Sequence[Choice]:
        """NoneBot has no providers, so the fallback is a model: one that was used, priced or chosen."""
        weir = self._weir()
        settings, today = weir.settings, weir.rules.calendar.window("day", weir.clock.now())
        used = await weir.store.reports.totals("model", today.start - _MODELS_SINCE_MS, today.end)
        chosen = settings.over_limit_policy.fallback_provider_id
        return [
            Choice(name) for name in sorted({*used, *(row.model for row in settings.prices), chosen}) if name
        ]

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

    async def save_settings(self, changed: Mapping[str, Any]) -> None:
        await self._file.save(changed)

    async def tell_admins(self, message: str) -> bool:
        admins = {*get_driver().config.superusers, *self._weir().settings.admins}
        numbers = {int(user) for admin in admins if (user := admin.removeprefix("onebot:")).isdecimal()}
        told = [await _tell(number, message) for number in numbers]
        for bot, event in list(self.admin_chats.values()):
            if self._weir().rules.is_admin(caller_of(bot, event)):
                told.append(await say(bot, event, message))
        return any(told) or not admins


def _onebots() -> list[Bot]:
    return [bot for bot in get_bots().values() if bot.type == ONEBOT]


async def _groups(bot: Bot) -> list[Choice]:
    try:
        groups = await asyncio.wait_for(uncancelled(bot.call_api("get_group_list")), _LOOKUP_SECONDS)
    except (AdapterException, TimeoutError):
        return []  # the picker still has the groups in the ledger
    return [Choice(str(group["group_id"]), group.get("group_name") or "") for group in groups or ()]


async def _tell(user: int, message: str) -> bool:
    """By the first account that can."""
    for bot in _onebots():
        try:
            await bot.call_api(
                "send_private_msg", user_id=user, message=[{"type": "text", "data": {"text": message}}]
            )
        except AdapterException as error:
            log.warning("botweir could not alert %s: %r", user, error)
        else:
            return True
    return False
