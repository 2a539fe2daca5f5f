"""The limits on incoming events, on commands and on outgoing messages."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from astrbot.api.event import AstrMessageEvent
from astrbot.core.star.star_handler import star_handlers_registry

from ...caller import Caller, RateScope
from ...common.text import BotweirError, Text
from ...rate.bucket import Bucket
from ...rate.commands import CommandLimit
from ...weir import Weir
from .. import onebot
from . import turns
from .chat import Chat
from .host import AstrBotHost, command_names
from .patches import Hook, Patches

_PIPELINE = "astrbot.core.pipeline"
_NO_EVENTS = Text("floods pass and calls have no caller", "刷屏限流失效，调用也无法归属到群和成员")
_NO_COMMANDS = Text("commands have no limit", "指令限流失效")
_NO_PACING = Text("messages are not paced and loops are not broken", "发送限速和互聊熔断失效")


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
        self._paced: set[type] = set()
        self._reviewed: object = None

    def install(self) -> None:
        wrap = self._patches.wrap
        wrap(f"{_PIPELINE}.waking_check.stage:WakingCheckStage", "process", self._arrive, _NO_EVENTS)
        # This stage follows AstrBot's whitelist, so no notice goes where the bot should be silent.
        wrap(f"{_PIPELINE}.preprocess_stage.stage:PreProcessStage", "process", self._screen, _NO_COMMANDS)
        # Below AstrBot's own sending, since plugins also call the OneBot client directly.
        wrap("aiocqhttp:CQHttp", "call_action", self._call_onebot, _NO_PACING)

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
        if type(event) not in self._paced:
            self._pace(event)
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

    def _pace(self, event: Any) -> None:
        self._paced.add(type(event))
        if event.get_platform_name() not in ("aiocqhttp", "webchat"):
            self._patches.wrap(type(event), "send", self._send, _NO_PACING)

    async def _admit_send(self, account: str, to: Caller) -> bool:
        is_admitted = await self._weir.traffic.admit_send(account, to)
        if not is_admitted and (event := turns.current().event):
            event.should_call_llm(True)  # AstrBot hands a command that sent nothing to the LLM
        return is_admitted

    async def _send(self, original: Hook, event: Any, *args: Any, **kwargs: Any) -> Any:
        account = f"{event.get_platform_id()}/{event.get_self_id()}"
        if await self._admit_send(account, turns.sender(event, is_admin=False)):
            return await original(event, *args, **kwargs)
        return None

    async def _call_onebot(self, original: Hook, client: Any, /, action: str, **params: Any) -> Any:
        if to := onebot.recipient(action, params):
            # Without `self_id` the client uses its only connection.
            account = params.get("self_id") or next(iter(getattr(client, "_wsr_api_clients", ())), "")
            if not await self._admit_send(str(account), to):
                raise BotweirError(onebot.DROPPED)
        return await original(client, action, **params)


def _spellings(handler: Any, wake_prefixes: Sequence[str]) -> list[str]:
    """People write a row's name as they type it in chat."""
    return [prefix + name for name in command_names(handler) for prefix in ("", *wake_prefixes)]
