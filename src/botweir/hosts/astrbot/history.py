"""Keeps AstrBot's stored conversations whole. Its compression replaces them for good."""

from collections.abc import Sequence
from typing import Any

from ...common.text import Text
from ...llm.size import estimate
from ...llm.trim import Trimmed, trim
from ...weir import Weir
from . import turns
from .patches import Hook, Patches

_CONTEXTS = "astrbot.core.agent.context.manager:ContextManager"
_SUMMARIES = "astrbot.core.agent.context.compressor:LLMSummaryCompressor"
_CONVERSATIONS = "astrbot.core.conversation_mgr:ConversationManager"
# AstrBot compresses a conversation that passes this share of the model's window.
_FULL_SHARE = 0.82
# What is sent of one that could not be summarised. The rest allows for the answer and for a low estimate.
_SENT_SHARE = 0.6

_COMPRESSED = Text("a conversation under a limit may lose old turns", "受限的对话可能丢失较早的轮次")
_SENT_WHOLE = Text(
    "a conversation is sent whole once its cap is off", "关闭上下文限制后，整段对话会被一次发送"
)


def fit_window(messages: Sequence[Any], window: int, fixed: int) -> Trimmed[Any]:
    """A cap gives way to the last few turns. A model's window does not."""
    cap = int(window * _SENT_SHARE)
    trimmed = trim(messages, cap, fixed)
    fits = estimate(trimmed.size) <= window * _FULL_SHARE
    return trimmed if fits else trim(messages, cap, fixed, kept_turns=0)


class History:
    def __init__(self, weir: Weir, patches: Patches) -> None:
        self._weir = weir
        self._patches = patches

    def install(self) -> None:
        self._patches.wrap(_CONTEXTS, "process", self._measure, _COMPRESSED)
        self._patches.wrap(_CONTEXTS, "_run_compression", self._compress, _COMPRESSED)
        self._patches.wrap(_SUMMARIES, "__call__", self._summarise, _COMPRESSED)
        self._patches.wrap(_CONVERSATIONS, "update_conversation", self._store, _SENT_WHOLE)

    async def _measure(
        self, original: Hook, manager: Any, messages: Any, trusted_token_usage: int = 0
    ) -> Any:
        cap = self._weir.rules.context_cap(turns.current().caller)
        if cap and cap < manager.config.max_context_tokens * _FULL_SHARE:
            trusted_token_usage = cap
        return await original(manager, messages, trusted_token_usage)

    async def _compress(self, original: Hook, manager: Any, messages: Any, tokens: int) -> Any:
        """With no summary AstrBot would drop old turns. They are left out of what is sent instead."""
        turn = turns.current()
        try:
            return await original(manager, messages, tokens)
        except Exception as error:  # the refusal may be of a class from before an update
            if error is not turn.refused_summary:
                raise
        turn.window, turn.stored_tokens = manager.config.max_context_tokens, tokens
        return messages

    async def _summarise(self, original: Hook, compressor: Any, messages: Any) -> Any:
        """AstrBot's compressor swallows every error."""
        turn = turns.current()
        turn.refused_summary = None
        shorter = await original(compressor, messages)
        if turn.refused_summary:
            raise turn.refused_summary
        turn.window = turn.stored_tokens = 0
        return shorter

    async def _store(self, original: Hook, *args: Any, **kwargs: Any) -> Any:
        """AstrBot takes the size of the last call for that of the conversation, unless it is 0."""
        turn = turns.current()
        if "token_usage" in kwargs and turn.is_trimmed:
            kwargs["token_usage"] = turn.stored_tokens
        return await original(*args, **kwargs)
