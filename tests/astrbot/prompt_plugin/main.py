"""Stands in for a plugin that adds to prompts. A word in the message says what it changes each time."""

import itertools

from astrbot.api.event import AstrMessageEvent, filter
from astrbot.api.provider import ProviderRequest
from astrbot.api.star import Star
from astrbot.core.agent.message import TextPart

calls = itertools.count()


class Prompter(Star):
    @filter.on_llm_request()
    async def add(self, event: AstrMessageEvent, request: ProviderRequest):
        asked, number = event.message_str, next(calls)
        request.system_prompt += "rule " * 800 + (str(number) if "clock" in asked else "")
        request.extra_user_content_parts.append(TextPart(text=f"{number} memo " * 100).mark_as_temp())
        if "forget" in asked:
            request.contexts = request.contexts[-6:]
        if "juggle" in asked and number % 8 > 3:
            request.func_tool.remove_tool("look_up")

    @filter.llm_tool(name="look_up")
    async def look_up(self, event: AstrMessageEvent, word: str):
        """Looks a word up in a dictionary, and gives its meaning, its history and examples of its use.
        It knows the words of many languages, both living and dead, and is best asked for one word at a
        time, in the form under which a dictionary would list it. It does not know names of people, and it
        does not translate whole sentences. Ask it only when the member wants to know what a word means.

        Args:
            word(string): The word, spelt as the member spelt it
        """
        return word
