"""The limits on incoming events and on commands."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from astrbot.api.event import AstrMessageEvent

from ...caller import RateScope
from ...common.text import Text
from ...guard.chat.message import Message
from ...rate.bucket import Bucket
from ...rate.commands import CommandLimit, spellings
from ...weir import Weir
from . import turns
from .chat import OwnReplies
from .host import AstrBotHost, command_names, every_handler
from .messages import message_of, note_waking, read
from .patches import Hook, Patches
from .traces import plugin_of

_PIPELINE = "astrbot.core.pipeline"
_ANY_WORDS = "随便说说 any words"
_NO_EVENTS = Text("floods pass and calls have no caller", "刷屏限流失效，调用也无法归属到群和成员")
_NO_COMMANDS = Text("commands have no limit", "指令限流失效")


class Events:
    def __init__(
        self,
        weir: Weir,
        host: AstrBotHost,
        chat: OwnReplies,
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
        message = message_of(event) or Message(turns.caller_of(self._host.context, event))
        handlers = event.get_extra("activated_handlers") or ()
        module, _, function = name.partition(":")
        full_name = f"{module}_{function.rpartition('.')[2]}"
        names = next((command_names(h) for h in handlers if h.handler_full_name == full_name), None)
        if names:
            verdict = await self._weir.messages.admit_command(
                message, (), [CommandLimit(names[0], bucket, scope)]
            )
        else:
            verdict = await self._weir.messages.admit_use(
                message, CommandLimit(function, bucket, scope, place=name)
            )
        return await self._chat.obey(event, verdict)

    async def _arrive(self, original: Hook, stage: Any, event: Any) -> None:
        config = stage.ctx.astrbot_config
        is_admin = str(event.get_sender_id()) in config["admins_id"]
        is_admin = is_admin and event.get_extra("_api_key_allow_admin_role") is not False
        message = read(event, turns.sender(event, is_admin=is_admin), config["wake_prefix"])
        if not await self._chat.obey(event, self._weir.messages.arrive(message)):
            event.stop_event()
            return
        turns.begin(event, message.caller)
        if self._weir.is_admin(message.caller):
            self._host.met_admin(event)
        await original(stage, event)
        note_waking(message, event)

    async def _screen(self, original: Hook, stage: Any, event: Any) -> None:
        await self._ready.wait()
        self._sweep()  # a plugin may have added a provider of its own
        message = message_of(event)
        if message is None or await self._admit(message, event, stage.ctx.astrbot_config["wake_prefix"]):
            await original(stage, event)
        else:
            event.stop_event()

    async def _admit(self, message: Message, event: Any, prefixes: Sequence[str]) -> bool:
        messages = self._weir.messages
        # After a bare wake word, AstrBot waits for a question and passes it off as a mention.
        is_bare = event.is_at_or_wake_command and not event.message_str and len(event.get_messages()) == 1
        if is_bare and not await messages.admit_chat(message):
            return False
        handlers = event.get_extra("activated_handlers")
        commands = [handler for handler in handlers if command_names(handler) and not _hears_all(handler)]
        message.commands = tuple(name for handler in commands for name in command_names(handler))
        turns.of(event).commanded = frozenset(plugin_of(handler.handler_module_path) for handler in commands)
        for plugin in {plugin_of(handler.handler_module_path) for handler in handlers} - {""}:
            self._weir.payers.handed(message, plugin)
        for handler in list(handlers):
            verdict = await messages.admit_command(message, spellings(command_names(handler), prefixes))
            if not await self._chat.obey(event, verdict):
                handlers.remove(handler)  # listeners, such as moderation plugins, still see the message
        if every_handler is not None:
            self._weir.messages.review_commands(len(every_handler), self._every_spelling)
        return True

    def _every_spelling(self) -> list[str]:
        profiles = self._host.context.astrbot_config_mgr.confs.values()
        prefixes = {prefix for profile in profiles for prefix in profile["wake_prefix"]}
        return spellings((name for handler in every_handler for name in command_names(handler)), prefixes)


def _hears_all(handler: Any) -> bool:
    """A pattern that fits any words at all is a listener's, not a command's."""
    return any(test.regex.search(_ANY_WORDS) for test in handler.event_filters if hasattr(test, "regex"))
