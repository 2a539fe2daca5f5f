"""Paces all that AstrBot and its plugins send."""

from typing import Any

from ...caller import Caller
from ...common.text import BotweirError, Text
from ...weir import Weir
from .. import onebot
from . import turns
from .patches import Hook, Patches

_NO_PACING = Text("messages are not paced and loops are not broken", "发送限速和互聊熔断失效")


class Sending:
    def __init__(self, weir: Weir, patches: Patches) -> None:
        self._weir = weir
        self._patches = patches
        self._paced: set[type] = set()

    def install(self) -> None:
        wrap = self._patches.wrap
        wrap("astrbot.core.pipeline.scheduler:PipelineScheduler", "execute", self._execute, _NO_PACING)
        # Below AstrBot's own sending, since plugins also call the OneBot client directly.
        wrap("aiocqhttp:CQHttp", "call_action", self._call_onebot, _NO_PACING)

    async def _execute(self, original: Hook, scheduler: Any, event: Any) -> None:
        if type(event) not in self._paced:
            self._pace(event)
        await original(scheduler, event)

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
