"""Stands in for a third-party plugin: one tool, and the usual ways to call the LLM."""

from astrbot.api.event import AstrMessageEvent, filter
from astrbot.api.star import Star


class Probe(Star):
    @filter.llm_tool(name="lookup")
    async def lookup(self, event: AstrMessageEvent, key: str):
        """Look a key up.

        Args:
            key(string): the key
        """
        return f"value of {key}"

    @filter.llm_tool(name="halt")
    async def halt(self, event: AstrMessageEvent):
        """Stop the event, as moderation plugins do."""
        event.stop_event()
        return "halted"

    @filter.command("gen")
    async def gen(self, event: AstrMessageEvent):
        out = await self.context.llm_generate(chat_provider_id="main", prompt="gen")
        yield event.plain_result(out.completion_text)

    @filter.command("chat")
    async def chat(self, event: AstrMessageEvent):
        out = await self.context.get_provider_by_id("main").text_chat(prompt="chat")
        yield event.plain_result(out.completion_text)

    @filter.command("agent")
    async def agent(self, event: AstrMessageEvent):
        out = await self.context.tool_loop_agent(event=event, chat_provider_id="main", prompt="agent")
        yield event.plain_result(out.completion_text)

    @filter.command("req")
    async def req(self, event: AstrMessageEvent):
        yield event.request_llm(prompt="req")

    @filter.command("bp", alias={"best"})
    async def bp(self, event: AstrMessageEvent):
        yield event.plain_result("bp done")
