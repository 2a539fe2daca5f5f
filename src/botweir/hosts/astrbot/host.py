"""What the core may ask of AstrBot."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from astrbot.api.event import MessageChain

from ...caller import Caller, qualified
from ...common.text import Text
from ...host import Choice, Host, Tell
from ...settings.model import Settings
from ..onebot import plain, uncancelled
from . import payloads, turns
from .chat import say
from .form import Form
from .messages import message_of
from .patches import internal
from .sending import onebot_accounts
from .traces import loaded_plugins

_QQ_SECONDS = 5
_SAMPLE_ADMIN = "astrbot"  # what a new AstrBot lists
_NO_LIST = Text(
    "the dashboard lists no commands, and mistyped `commands` rows go unnoticed",
    "仪表盘无法列出指令，写错名字的 commands 规则也不会被发现",
)

every_handler = internal("astrbot.core.star.star_handler:star_handlers_registry", _NO_LIST)


def command_names(handler: Any) -> list[str]:
    """A command's name and aliases. A regex handler goes by the name of its function."""
    names = []
    for test in handler.event_filters:
        if hasattr(test, "get_complete_command_names"):
            names += test.get_complete_command_names()
        elif hasattr(test, "regex"):
            names.append(handler.handler_name)
    return names


class _Met(NamedTuple):
    user: str
    platform: str
    platform_id: str


class AstrBotHost(Host):
    name = "astrbot"
    has_chat = True
    limits_http = False
    lists_every_provider = True

    def __init__(self, context: Any, form: Form, settings: Callable[[], Settings]) -> None:
        self.context = context
        self._form = form
        self._settings = settings
        self._met: dict[str, _Met] = {}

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

    def seller(self, model: str, *, fallback: bool = False) -> str:
        providers = (p for p in self.context.get_all_providers() if p.get_model() == model)
        provider = self.fallback_provider() if fallback else next(providers, None)
        return "" if provider is None else payloads.seller(provider)

    def plugins(self) -> Sequence[str] | None:
        # Providers load after all plugins.
        return loaded_plugins() if self.context.get_all_providers() else None

    def _provider(self, provider_id: str) -> Any:
        providers = self.context.get_all_providers()
        return next((p for p in providers if p.provider_config.get("id") == provider_id), None)

    async def providers(self) -> Sequence[Choice]:
        return [Choice(p.provider_config["id"], p.get_model()) for p in self.context.get_all_providers()]

    async def groups(self) -> Sequence[Choice]:
        apis = [platform.get_client().api for platform in self._onebots()]
        calls = (
            uncancelled(api.get_group_list(self_id=account))
            for api in apis
            for account in onebot_accounts(api)
        )
        # An account that does not answer has no groups to offer.
        lists = await asyncio.gather(
            *(asyncio.wait_for(c, _QQ_SECONDS) for c in calls), return_exceptions=True
        )
        groups = (group for found in lists if isinstance(found, list) for group in found)
        names = {str(group["group_id"]): group.get("group_name") or "" for group in groups}
        return [Choice(*group) for group in names.items()]

    async def commands(self) -> Sequence[Choice]:
        named = ((handler, command_names(handler)) for handler in every_handler or () if handler.enabled)
        return [
            Choice(names[0], handler.desc.partition("\n")[0], tuple(names[1:]))
            for handler, names in named
            if names
        ]

    async def save_settings(self, changed: Mapping[str, Any]) -> None:
        self._form.save(changed, self._settings())

    def typed_settings(self) -> Mapping[str, Any]:
        return dict(self._form.config)

    def retype_settings(self, values: Mapping[str, Any]) -> None:
        self._form.write(values)

    def met_admin(self, event: Any) -> None:
        """AstrBot's list of admins does not say on which platform each one is."""
        if (platform := event.get_platform_name()) != "webchat":
            user = event.get_sender_id()
            self._met[qualified(user, platform)] = _Met(user, platform, event.get_platform_id())

    def admins(self) -> Sequence[str]:
        """Those of the default profile, and those of other profiles who have been met."""
        listed = [str(user) for user in self.context.get_config()["admins_id"] if user != _SAMPLE_ADMIN]
        profiles = getattr(getattr(self.context, "astrbot_config_mgr", None), "confs", {}).values()
        anywhere = {*listed, *(str(user) for profile in profiles for user in profile.get("admins_id", ()))}
        met = {admin: met.user for admin, met in self._met.items() if met.user in anywhere}
        return [*met, *(user for user in listed if user not in met.values())]

    def way_to_answer(self, caller: Caller) -> Tell | None:
        event = turns.current().event
        message = message_of(event)
        return partial(say, event) if message and message.is_ask_by(caller) else None

    def ways_to(self, admin: str) -> Sequence[Tell]:
        if (met := self._met.get(admin)) and met.platform != "aiocqhttp":
            return [partial(self._tell_elsewhere, met)]
        # AstrBot's own sending cannot name an account, so it fails once an adapter has two.
        apis = [platform.get_client().api for platform in self._onebots()] if admin.isdecimal() else []
        return [partial(_tell_on_qq, api, account, admin) for api in apis for account in onebot_accounts(api)]

    async def _tell_elsewhere(self, admin: _Met, text: str) -> bool:
        session = f"{admin.platform_id}:FriendMessage:{admin.user}"
        return bool(await self.context.send_message(session, MessageChain().message(text)))

    def _onebots(self) -> list[Any]:
        platforms = self.context.platform_manager.get_insts()
        return [platform for platform in platforms if platform.meta().name == "aiocqhttp"]


async def _tell_on_qq(api: Any, account: str, admin: str, text: str) -> bool:
    message = plain(text)
    await uncancelled(api.send_private_msg(self_id=account, user_id=int(admin), message=message))
    return True
