"""What botweir itself says in a chat."""

import asyncio
from contextvars import ContextVar
from typing import Any

from astrbot.api.event import MessageChain
from astrbot.api.message_components import At, Plain

from ...admin.quota.command import quota
from ...common.problems import log
from ...guard.chat.messages import Verdict
from ...weir import Weir
from . import turns
from .messages import message_of

_is_speaking = ContextVar("botweir_is_speaking", default=False)


class OwnReplies:
    def __init__(self, weir: Weir) -> None:
        self._weir = weir

    async def answer_quota(self, event: Any) -> None:
        if not self._weir.settings.quota_command:
            return
        parts, not_people = event.get_messages(), (str(event.get_self_id()), "all")
        # `message_str` spells mentions out, nicknames and all, so take only the command's name from it.
        typed = " ".join(part.text for part in parts if isinstance(part, Plain))
        arguments = typed.partition(event.message_str.split()[0])[2]
        mentioned = [
            str(part.qq) for part in parts if isinstance(part, At) and str(part.qq) not in not_people
        ]
        caller = turns.sender(event, is_admin=event.is_admin())
        event.should_call_llm(True)  # True forbids
        if (message := message_of(event)) is None or self._weir.messages.claim(message):
            await say(event, await quota(self._weir, caller, arguments, mentioned))

    async def obey(self, event: Any, verdict: Verdict) -> bool:
        """Wait or reply as the verdict says. Returns whether the message goes on."""
        if verdict.delay:
            await asyncio.sleep(verdict.delay)
        if not verdict.passes:
            event.should_call_llm(True)
            await say(event, verdict.reply)
        return verdict.passes


def is_speaking() -> bool:
    """Whether what is being sent is botweir's own, even if a plugin's call led to it."""
    return _is_speaking.get()


async def say(event: Any, text: str | None) -> bool:
    if not text:
        return False
    token = _is_speaking.set(True)
    try:
        await event.send(MessageChain().message(text))
    except Exception as error:  # each platform has its own errors; a muted bot must still refuse
        log.warning("botweir could not send a notice | 提示消息发送失败: %r", error)
        return False
    finally:
        _is_speaking.reset(token)
    return True
