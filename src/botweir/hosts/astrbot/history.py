"""Keeps AstrBot's stored conversations whole. Its compression replaces them for good."""

from typing import Any

from ...text import Text
from ...weir import Weir
from . import turns
from .patches import Hook, Patches

_CONTEXTS = "astrbot.core.agent.context.manager:ContextManager"
_CONVERSATIONS = "astrbot.core.conversation_mgr:ConversationManager"
# AstrBot compresses a conversation that passes 82% of the model's window.
_SAFE_SHARE = 0.8

_COMPRESSED = Text("a conversation under a limit may lose old turns", "受限的对话可能丢失较早的轮次")
_SENT_WHOLE = Text(
    "a conversation is sent whole once its cap is off", "关闭上下文限制后，整段对话会被一次发送"
)


class History:
    def __init__(self, weir: Weir, patches: Patches) -> None:
        self._weir = weir
        self._patches = patches

    def install(self) -> None:
        self._patches.wrap(_CONTEXTS, "process", self._compress, _COMPRESSED)
        self._patches.wrap(_CONVERSATIONS, "update_conversation", self._store, _SENT_WHOLE)

    async def _compress(
        self, original: Hook, manager: Any, messages: Any, trusted_token_usage: int = 0
    ) -> Any:
        turn = turns.current()
        cap = self._weir.rules.context_cap(turn.caller)
        if cap and cap < manager.config.max_context_tokens * _SAFE_SHARE:
            trusted_token_usage = cap
        turn.lacks_summary = False
        shorter = await original(manager, messages, trusted_token_usage)
        # With no summary AstrBot drops old turns, to make room for a call that will be refused too.
        if turn.lacks_summary and await self._weir.admission.precheck(turn.caller, record=False):
            return messages
        return shorter

    async def _store(self, original: Hook, *args: Any, **kwargs: Any) -> Any:
        """AstrBot takes the size of the last call for that of the conversation, unless it is 0."""
        if "token_usage" in kwargs and turns.current().is_trimmed:
            kwargs["token_usage"] = 0
        return await original(*args, **kwargs)
