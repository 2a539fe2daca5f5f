"""What a call outside an agent is for: one of AstrBot's own errands, or else a plugin's."""

from contextvars import ContextVar
from typing import Any

from ...budget.meters import Purpose
from ...common.text import Text
from .patches import Hook, Patches
from .process import lasting

_MAIN_AGENT = "astrbot.core.astr_main_agent"
_GROUP_CONTEXT = "astrbot.builtin_stars.astrbot.group_chat_context:GroupChatContext"
_ERRANDS = (
    ("astrbot.core.agent.context.compressor:LLMSummaryCompressor", "__call__", Purpose.COMPRESSION),
    (_MAIN_AGENT, "_request_img_caption", Purpose.CAPTION),
    (_MAIN_AGENT, "_process_quote_message", Purpose.CAPTION),
    (_GROUP_CONTEXT, "get_image_caption", Purpose.CAPTION),
    (_MAIN_AGENT, "_handle_webchat", Purpose.CHAT),  # the title of a chat in the WebUI
)
_MISLABELLED = Text("its calls are booked as a plugin's", "它的调用会被记为插件调用")

current: ContextVar[str] = lasting("purpose", ContextVar("botweir_purpose", default=Purpose.PLUGIN))


def label_errands(patches: Patches) -> None:
    for owner, name, purpose in _ERRANDS:
        patches.wrap(owner, name, _labelling(purpose), _MISLABELLED)


def _labelling(purpose: Purpose) -> Hook:
    async def label(original: Hook, *args: Any, **kwargs: Any) -> Any:
        token = current.set(purpose)
        try:
            return await original(*args, **kwargs)
        finally:
            current.reset(token)

    return label
