"""The limits on incoming events and on commands."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from astrbot.api.event import AstrMessageEvent
from astrbot.core.star.star_handler import star_handlers_registry

from ...caller import RateScope
from ...common.text import Text
from ...rate.bucket import Bucket
from ...rate.commands import CommandLimit
from ...weir import Weir
from . import turns
from .chat import Chat
from .host import AstrBotHost, command_names
from .patches import Hook, Patches

_PIPELINE = "astrbot.core.pipeline"
_NO_EVENTS = Text("floods pass and calls have no caller", "刷屏限流失效，调用也无法归属到群和成员")
_NO_COMMANDS = Text("commands have no limit", "指令限流失效")


class Events:
    def __init__(
        self,
        weir: Weir,
        host: AstrBotHost,
        chat: Chat,
        patches: Patches,
        ready: asyncio.Event,
        sweep: Callable[[], None],
    ) -> None:
        self._weir = weir
        self._host = host
        self._chat = chat
        self._patches = patches
        self._ready = ready
        self._sweep = sweep
        self._reviewed: object = None

    def install(self) -> None:
        wrap = self._patches.wrap
        wrap(f"{_PIPELINE}.waking_check.stage:WakingCheckStage", "process", self._arrive, _NO_EVENTS)
        # This stage follows AstrBot's whitelist, so no notice goes where the bot should be silent.
        wrap(f"{_PIPELINE}.preprocess_stage.stage:PreProcessStage", "process", self._screen, _NO_COMMANDS)

    async def may_run(
        self, name: str, bucket: Bucket, scope: RateScope, arguments: Sequence[object]
    ) -> bool | None:
        """The check behind `@rate_limit`."""
        event: Any = next((item for item in arguments if isinstance(item, AstrMessageEvent)), None)
        if event is None:
            return None
        await self._ready.wait()
        handlers = event.get_extra("activated_handlers") or ()
        module, _, function = name.partition(":")
        full_name = f"{module}_{function.rpartition('.')[2]}"
        names = next((command_names(h) for h in handlers if h.handler_full_name == full_name), None)
        limit = CommandLimit(names[0] if names else function, bucket, scope)
        return await self._charge(event, [limit])

    async def _arrive(self, original: Hook, stage: Any, event: Any) -> None:
        config = stage.ctx.astrbot_config
        is_admin = str(event.get_sender_id()) in config["admins_id"]
        is_admin = is_admin and event.get_extra("_api_key_allow_admin_role") is not False
        caller = turns.sender(event, is_admin=is_admin)
        text = (event.message_str or "").strip()
        is_message = turns.onebot_frame(event).get("post_type", "message") == "message"
        addressed = text.startswith(tuple(config["wake_prefix"])) or turns.names_the_bot(event)
        length = len(text) if is_message else None
        if not await self._weir.traffic.admit_event(caller, length=length, addressed=addressed):
            event.stop_event()
            return
        turns.begin(event, caller)
        if self._weir.rules.is_admin(caller):
            self._host.met_admin(event)
        await original(stage, event)

    async def _screen(self, original: Hook, stage: Any, event: Any) -> None:
        await self._ready.wait()
        self._sweep()  # a plugin may have added a provider of its own
        # After a bare wake word, AstrBot waits for a question and passes it off as a mention.
        is_bare = not event.message_str and len(event.get_messages()) == 1 and turns.woken_by_word(event)
        if is_bare and not await self._weir.traffic.admit_wake_word(turns.current().caller):
            event.stop_event()
            return
        handlers, table = event.get_extra("activated_handlers"), self._weir.cooldowns.table
        self._review_rows()
        prefixes = stage.ctx.astrbot_config["wake_prefix"]
        limits = [table.limits(_spellings(handler, prefixes)) for handler in handlers]
        if any(limits) and not await self._charge(event, [limit for found in limits for limit in found]):
            # Listeners, such as moderation plugins, still see the message.
            handlers[:] = [handler for handler, found in zip(handlers, limits, strict=True) if not found]
        await original(stage, event)

    def _review_rows(self) -> None:
        """Tell the operator of mistyped rows, whenever the settings or the plugins have changed."""
        table = self._weir.cooldowns.table
        if self._reviewed == (state := (table, len(star_handlers_registry))):
            return
        self._reviewed = state
        profiles = self._host.context.astrbot_config_mgr.confs.values()
        prefixes = [prefix for profile in profiles for prefix in profile["wake_prefix"]]
        self._weir.cooldowns.review(name for h in star_handlers_registry for name in _spellings(h, prefixes))

    async def _charge(self, event: Any, limits: Sequence[CommandLimit]) -> bool:
        cooldown = await self._weir.cooldowns.charge(turns.caller_of(self._host.context, event), limits)
        if cooldown:
            await self._chat.refuse_command(event, cooldown)
        return cooldown is None


def _spellings(handler: Any, wake_prefixes: Sequence[str]) -> list[str]:
    """People write a row's name as they type it in chat."""
    return [prefix + name for name in command_names(handler) for prefix in ("", *wake_prefixes)]
