"""Paces all that AstrBot and its plugins send."""

import pkgutil
from collections.abc import AsyncIterator, Iterator
from typing import Any

from astrbot.api.event import MessageChain

from ...caller import Caller
from ...common.text import BotweirError, Text
from ...guard.chat.sending import DROPPED
from ...importers import sessions
from ...weir import Weir
from .. import onebot
from ..nesting import Send
from . import turns
from .patches import Hook, Patches
from .refusals import RefusalFilter, words_of

_EVENT = "astrbot.core.platform.astr_message_event:AstrMessageEvent"
_PLATFORM = "astrbot.core.platform.platform:Platform"
# OneBot is paced in its client, the WebUI has no rate to keep, and a job sends through a platform.
_LEFT_ALONE = ("aiocqhttp", "webchat", "cron")
_NO_PACING = Text("messages are not paced and loops are not broken", "发送限速和互聊熔断失效")


def onebot_accounts(api: Any) -> list[str]:
    """The QQ accounts that are connected to a OneBot client's `api`."""
    return list(api._wsr_api._api_clients)


class SendHooks:
    def __init__(self, weir: Weir, refusals: RefusalFilter, patches: Patches) -> None:
        self._weir = weir
        self._refusals = refusals
        self._patches = patches
        self._paced: set[type] = set()

    def install(self) -> None:
        wrap = self._patches.wrap
        # Below `event.send`, `bot.call_action` and `bot.api`, since plugins use all three.
        wrap("aiocqhttp.api_impl:UnifiedApi", "call_action", self._call_onebot, _NO_PACING)
        # Every other platform sends by methods of its own classes, which may be loaded at any time.
        wrap(_EVENT, "__init__", self._new_event, _NO_PACING)
        if wrap(_PLATFORM, "__init__", self._new_platform, _NO_PACING):
            for kind in _descendants(pkgutil.resolve_name(_PLATFORM)):
                self._pace(kind, send_by_session=self._send_by_session)

    def _new_event(self, original: Hook, event: Any, *args: Any, **kwargs: Any) -> None:
        original(event, *args, **kwargs)
        self._pace(type(event), send=self._send, send_streaming=self._stream)

    def _new_platform(self, original: Hook, platform: Any, *args: Any, **kwargs: Any) -> None:
        original(platform, *args, **kwargs)
        self._pace(type(platform), send_by_session=self._send_by_session)

    def _pace(self, kind: type, **hooks: Hook) -> None:
        if kind not in self._paced:
            self._paced.add(kind)
            for name, hook in hooks.items():
                if hasattr(kind, name):
                    self._patches.wrap(kind, name, hook, _NO_PACING)

    async def _call_onebot(self, original: Hook, api: Any, /, action: str, **params: Any) -> Any:
        if to := onebot.recipient(action, params):
            if self._refusals.are_expected and "message" in params:
                text = await self._refusals.instead(onebot.words_of(params["message"]), to)
                if text == "":
                    return {"message_id": 0}
                if text:
                    params["message"] = onebot.plain(text)
            # Without `self_id` the client uses its only connection.
            account = params.get("self_id") or next(iter(onebot_accounts(api)), "")
            if not await _admit(Send(self._weir, str(account), to)):
                raise BotweirError(DROPPED)
        return await original(api, action, **params)

    async def _send(self, original: Hook, event: Any, *args: Any, **kwargs: Any) -> Any:
        # None is no message: it closes a reply.
        if event.get_platform_name() in _LEFT_ALONE or (args and args[0] is None):
            return await original(event, *args, **kwargs)
        if (said := await self._screen(args, turns.sender(event))) is None:
            return None
        with self._reply_to(event).running() as send:
            return await original(event, *said, **kwargs) if await _admit(send) else None

    async def _stream(self, original: Hook, event: Any, generator: Any, *args: Any, **kwargs: Any) -> Any:
        if event.get_platform_name() in _LEFT_ALONE:
            return await original(event, generator, *args, **kwargs)
        with self._reply_to(event).running() as send:
            return await original(event, _once_admitted(send, generator), *args, **kwargs)

    async def _send_by_session(
        self, original: Hook, platform: Any, session: Any, *args: Any, **kwargs: Any
    ) -> Any:
        meta = platform.meta()
        if meta.name in _LEFT_ALONE:
            return await original(platform, session, *args, **kwargs)
        to = sessions.caller_of(str(session), {session.platform_name: meta.name}, True) or Caller()
        if (said := await self._screen(args, to)) is None:
            return None
        with Send(self._weir, meta.id, to).running() as send:
            if not await _admit(send):
                raise BotweirError(DROPPED)
            return await original(platform, session, *said, **kwargs)

    async def _screen(self, args: tuple[Any, ...], to: Caller) -> tuple[Any, ...] | None:
        """A send's arguments, with the stop message in place of a complaint. None: nothing is to be sent."""
        if args and self._refusals.are_expected:
            text = await self._refusals.instead(words_of(args[0]), to)
            if text is not None:
                return (MessageChain().message(text), *args[1:]) if text else None
        return args

    def _reply_to(self, event: Any) -> Send:
        to = Caller(event.get_group_id(), event.get_sender_id(), platform=event.get_platform_name())
        return Send(self._weir, event.get_platform_id(), to)


def _descendants(kind: type) -> Iterator[type]:
    child: type
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


async def _admit(send: Send) -> bool:
    is_admitted = await send.admit()
    if not is_admitted and (event := turns.current().event):
        event.should_call_llm(True)  # AstrBot hands a command that sent nothing to the LLM
    return is_admitted


async def _once_admitted(send: Send, chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
    """A stream takes its turn when it has something to say. A dropped one still runs to its end."""
    is_admitted = None
    async for chunk in chunks:
        if is_admitted is None:
            is_admitted = await _admit(send)
        if is_admitted:
            yield chunk
