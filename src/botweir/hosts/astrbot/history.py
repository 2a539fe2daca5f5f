"""No turn leaves a stored conversation without a summary, while botweir runs or after it has gone.

AstrBot summarises a conversation that nearly fills the model's window, and drops turns if that fails.
So a conversation must never outgrow what one summary can take, however little of it is sent.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from ...common.text import Text
from ...llm.size import estimate, size_of
from ...llm.trim import FULL_SHARE
from . import turns
from .patches import Hook, Patches

_CONTEXTS = "astrbot.core.agent.context.manager:ContextManager"
_CONVERSATIONS = "astrbot.core.conversation_mgr:ConversationManager"
# The earlier summary, a turn to add to it, and the one that AstrBot keeps as it is.
_LEAST_TURNS = 3

_DROPPED = Text("a conversation loses old turns when its summary fails", "摘要失败时，对话会丢失较早的轮次")
_OUTGROWN = Text(
    "a conversation under a context cap may grow too long to be summarised",
    "设了上下文上限的对话可能长到无法生成摘要",
)


def keep_history(patches: Patches) -> None:
    patches.wrap(_CONTEXTS, "_run_compression", _compress, _DROPPED)
    patches.wrap(_CONVERSATIONS, "update_conversation", _store, _OUTGROWN)


async def _store(original: Hook, *args: Any, **kwargs: Any) -> Any:
    """AstrBot takes the size of the last call for that of the conversation. Give it the whole size."""
    turn = turns.current()
    if "token_usage" in kwargs and (turn.left_out or turn.window):
        reported = (kwargs["token_usage"] or 0) + turn.left_out
        kwargs["token_usage"] = max(reported, estimate(size_of(kwargs["history"])), turn.stored_tokens)
    return await original(*args, **kwargs)


async def _compress(original: Hook, manager: Any, messages: Any, prev_tokens: int) -> Any:
    """What cannot be summarised stays stored, and is only left out of what is sent."""
    if not hasattr(manager.compressor, "provider"):  # the operator chose to have old turns dropped
        return await original(manager, messages, prev_tokens)
    turn, window = turns.current(), manager.config.max_context_tokens
    messages, is_summarised = await _summarise(messages, window, _tries(manager.compressor, turn, window))
    fits = is_summarised and not _is_full(messages, window)
    turn.window, turn.stored_tokens = 0 if fits else window, 0 if is_summarised else prev_tokens
    return messages


def _tries(compressor: Any, turn: turns.Turn, window: int) -> Iterator[tuple[Any, int]]:
    """Who is asked for the summary, and how many tokens at a time."""
    yield compressor, window
    if turn.runner and turn.runner.provider is not compressor.provider:
        compressor = copy.copy(compressor)
        compressor.provider = turn.runner.provider
        yield compressor, window
    # The call may have moved to a fallback model with a smaller window.
    yield compressor, window // 4
    yield compressor, window // 16


async def _summarise(messages: Any, window: int, tries: Iterator[tuple[Any, int]]) -> tuple[Any, bool]:
    """Oldest turns first, so that even a conversation that has outgrown the window gets its summary."""
    failed = None
    for compressor, tokens in tries:
        while (asked := (compressor, cut := _piece(messages, tokens))) != failed:
            piece, later = messages[:cut], messages[cut:]
            shorter = await compressor(piece)  # it swallows every error, and hands back what it got
            if shorter is piece or (later and size_of(shorter) >= size_of(piece)):
                failed = asked
                continue
            messages, failed = [*shorter, *later], None
            if not (later and _is_full(messages, window)):
                return messages, True
    return messages, False


def _piece(messages: Sequence[Any], tokens: int) -> int:
    """How many messages, in whole turns from the oldest, come to about `tokens`."""
    size, starts = 0, []
    for index, message in enumerate(messages):
        if message.role == "user":
            starts.append(index)
        size += size_of(message)
        if estimate(size) > tokens and len(starts) > _LEAST_TURNS:
            return starts[-1]
    return len(messages)


def _is_full(messages: Sequence[Any], window: int) -> bool:
    return estimate(size_of(messages)) > window * FULL_SHARE  # where AstrBot, too, compresses
