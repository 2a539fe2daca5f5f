"""What the core may ask of AstrBot."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from astrbot.api.event import MessageChain
from astrbot.core.star.star_handler import star_handlers_registry

from ...common.problems import log
from ...host import Choice, Host
from ...settings.model import Settings
from ..onebot import uncancelled
from .form import Form

_QQ_SECONDS = 5


def command_names(handler: Any) -> list[str]:
    """A command's name and aliases. A regex handler goes by the name of its function."""
    names = []
    for test in handler.event_filters:
        if hasattr(test, "get_complete_command_names"):
            names += test.get_complete_command_names()
        elif hasattr(test, "regex"):
            names.append(handler.handler_name)
    return names


class AstrBotHost(Host):
    name = "astrbot"
    lists_every_provider = True

    def __init__(self, context: Any, form: Form, settings: Callable[[], Settings]) -> None:
        self.context = context
        self._form = form
        self._settings = settings
        self._admins_platforms: dict[str, str] = {}

    def timezone(self) -> str:
        try:
            return ZoneInfo(self.context.get_config().get("timezone") or "").key
        except (KeyError, OSError, TypeError, ValueError):  # AstrBot takes any text
            return ""

    def fallback_provider(self) -> Any:
        return self._provider(self._settings().over_limit_policy.fallback_provider_id)

    def fallback_model(self, provider_id: str) -> str | None:
        provider = self._provider(provider_id)
        return None if provider is None else str(provider.get_model())

    def _provider(self, provider_id: str) -> Any:
        providers = self.context.get_all_providers()
        return next((p for p in providers if p.provider_config.get("id") == provider_id), None)

    async def providers(self) -> Sequence[Choice]:
        return [Choice(p.provider_config["id"], p.get_model()) for p in self.context.get_all_providers()]

    async def groups(self) -> Sequence[Choice]:
        calls = (uncancelled(platform.get_client().get_group_list()) for platform in self._onebots())
        # An account that is offline has no groups to offer.
        lists = await asyncio.gather(
            *(asyncio.wait_for(c, _QQ_SECONDS) for c in calls), return_exceptions=True
        )
        groups = (group for found in lists if isinstance(found, list) for group in found)
        return [Choice(str(group["group_id"]), group.get("group_name") or "") for group in groups]

    async def commands(self) -> Sequence[Choice]:
        named = ((handler, command_names(handler)) for handler in star_handlers_registry if handler.enabled)
        return [
            Choice(names[0], handler.desc.partition("\n")[0], tuple(names[1:]))
            for handler, names in named
            if names
        ]

    async def save_settings(self, changed: Mapping[str, Any]) -> None:
        self._form.save(changed, self._settings())

    def met_admin(self, event: Any) -> None:
        """AstrBot's list of admins does not say on which platform each one is."""
        if event.get_platform_name() != "webchat":
            self._admins_platforms[event.get_sender_id()] = event.get_platform_id()

    async def tell_admins(self, message: str) -> bool:
        admins = [*self.context.get_config()["admins_id"], *self._settings().admins, *self._admins_platforms]
        routes = {admin: self._platforms_of(admin) for admin in map(str, admins)}
        told = [
            await uncancelled(self._tell(admin, platforms, message))
            for admin, platforms in routes.items()
            if platforms
        ]
        # Plugins start before platforms do.
        return any(told) if told else bool(self.context.platform_manager.get_insts())

    def _platforms_of(self, admin: str) -> list[str]:
        if admin in self._admins_platforms:
            return [self._admins_platforms[admin]]
        return [platform.meta().id for platform in self._onebots()] if admin.isdecimal() else []

    async def _tell(self, admin: str, platforms: Sequence[str], message: str) -> bool:
        for platform in platforms:
            try:
                if await self.context.send_message(
                    f"{platform}:FriendMessage:{admin}", MessageChain().message(message)
                ):
                    return True
            except Exception as error:  # each platform has its own errors; the next may get through
                log.debug("botweir could not reach the admin %s on %s: %r", admin, platform, error)
        return False

    def _onebots(self) -> list[Any]:
        platforms = self.context.platform_manager.get_insts()
        return [platform for platform in platforms if platform.meta().name == "aiocqhttp"]
