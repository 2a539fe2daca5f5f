"""Keeps a refused call from showing as an error: in the chat, and as a traceback in the log."""

import logging
import traceback
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from astrbot.api.message_components import At, Plain, Reply

from ...caller import Caller
from ...common.problems import log
from ...common.text import Text
from ...llm.failures import OWN_ERROR
from ...weir import Weir
from . import turns
from .charges import Charges
from .chat import is_speaking
from .messages import message_of
from .patches import Hook, Patches
from .traces import Trace, Traces, plugin_of

_HANDLERS = "astrbot.core.pipeline.process_stage.method.star_request"
_TOOLS = "astrbot.core.astr_agent_tool_exec"
_POSTED = Text("plugins may post their refusals in the chat", "插件可能把被拒绝的报错发到聊天中")
_OUR_ERRORS = (".budget.refusal.Refused: ", ".astrbot.charges.NotAllowed: ", OWN_ERROR)


def words_of(chain: Any) -> str:
    """A message's text, or "" if it has a picture or the like."""
    parts = [part for part in getattr(chain, "chain", None) or () if not isinstance(part, At | Reply)]
    return "".join(part.text for part in parts) if all(isinstance(part, Plain) for part in parts) else ""


class RefusalFilter:
    def __init__(self, weir: Weir, traces: Traces, charges: Charges, patches: Patches) -> None:
        self._complaints = weir.complaints
        self._traces = traces
        self._charges = charges
        self._patches = patches

    def install(self) -> None:
        self._patches.wrap(_HANDLERS, "call_handler", self._run_handler, _POSTED)
        self._patches.wrap(_TOOLS, "call_local_llm_tool", self._run_tool, _POSTED)
        # Each plugin has a logger of its own, so no one filter sees them all.
        self._patches.wrap(logging.Logger, "handle", self._log, _POSTED)

    @property
    def are_expected(self) -> bool:
        return self._complaints.are_expected and not is_speaking()

    async def instead(self, text: str, to: Caller, trace: Trace | None = None) -> str | None:
        """What to send in place of this text; "" for nothing. None: it is no complaint, and goes as it is."""
        trace = trace or self._traces.current()
        if not trace.plugin:
            return None
        sender = self._charges.of_call(trace=trace).charge
        if not self._complaints.is_complaint(sender, text):
            return None
        return await self._complaints.instead(sender, text, to) or ""

    async def _run_handler(
        self, original: Hook, event: Any, handler: Any, /, *args: Any, **kwargs: Any
    ) -> AsyncIterator[Any]:
        turn = turns.of(event)
        refusals = turn.refusals
        try:
            async with aclosing(original(event, handler, *args, **kwargs)) as steps:
                async for step in steps:
                    await self._screen(event, handler, is_tool=False)
                    yield step
        except Exception as error:
            # A refused request comes out of a plugin as any error at all, such as a missing key.
            if turn.refusals == refusals:
                raise
            log.debug("A handler ended on a refused call: %r", error)
        if turn.refusals > refusals and (message := message_of(event)) and message.commands:
            event.should_call_llm(True)  # AstrBot hands a command that sent nothing to the LLM

    async def _run_tool(
        self, original: Hook, context: Any, handler: Any, *args: Any, **kwargs: Any
    ) -> AsyncIterator[Any]:
        async with aclosing(original(context, handler, *args, **kwargs)) as steps:
            async for step in steps:
                await self._screen(context.context.event, handler, is_tool=True)
                yield step

    async def _screen(self, event: Any, handler: Any, *, is_tool: bool) -> None:
        """What a plugin yields is sent later, by AstrBot, and may be a picture or a card by then."""
        if not (self.are_expected and (result := event.get_result()) and result.chain):
            return
        plugin = plugin_of(getattr(handler, "func", handler).__module__ or "")
        trace = Trace(plugin, event, is_asked=is_tool or plugin in turns.of(event).commanded)
        text = await self.instead(words_of(result), turns.sender(event), trace)
        if text is not None:
            result.chain = [Plain(text)] if text else []
            if not is_tool:
                event.should_call_llm(True)

    def _log(self, original: Hook, logger: logging.Logger, record: logging.LogRecord) -> None:
        """Activity lists refusals. A traceback for each hook, tool and voice message would bury the log."""
        is_suspect = record.levelno >= logging.WARNING and self._complaints.are_expected
        if not (is_suspect and _is_traceback_of_refusal(record)):
            original(logger, record)


def _is_traceback_of_refusal(record: logging.LogRecord) -> bool:
    if isinstance(record.exc_info, tuple) and record.exc_info[1]:
        text = "".join(traceback.format_exception(record.exc_info[1], limit=0))
    elif "Traceback (most recent call last)" not in (text := f"{record.msg} {record.args}"):
        return False
    return any(sign in text for sign in _OUR_ERRORS)
