"""`/quota`."""

from datetime import timedelta

from nonebot.adapters import Bot, Event
from nonebot.matcher import Matcher
from nonebot.rule import Rule

from ...admin.quota import command
from ...guard.chat.message import Message
from ...weir import Weir
from .events import mentions
from .sending import say

_PATIENCE = timedelta(minutes=1)


class Quota:
    def __init__(self, weir: Weir, prefixes: set[str]) -> None:
        self._weir = weir
        self._words = {f"{prefix}{name}".casefold() for prefix in prefixes for name in command.NAMES}

    def is_asked(self, text: str) -> bool:
        word = next(iter(text.split(maxsplit=1)), "")
        return word.casefold() in self._words and self._weir.settings.quota_command

    def offer(self, bot: Bot, asked: Event, message: Message, text: str) -> None:
        """Give this one message a matcher.

        A standing matcher would cost every message more than all the limits do. Answering here, with no
        matcher, would pass by other plugins' block lists.
        """
        arguments = "".join(text.split(maxsplit=1)[1:])

        async def is_the_message(event: Event) -> bool:
            return event is asked

        async def answer() -> None:
            people = [user for user in mentions(asked) if user not in (bot.self_id, "all")]
            if self._weir.messages.claim(message):
                await say(bot, asked, await command.quota(self._weir, message.caller, arguments, people))

        Matcher.new(
            "message",
            Rule(is_the_message),
            handlers=[answer],
            temp=True,
            priority=0,
            block=True,
            expire_time=_PATIENCE,
        )
