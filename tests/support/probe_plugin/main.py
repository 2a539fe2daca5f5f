"""Stands in for a third-party plugin: commands, a tool, and the usual ways to call the LLM."""

import asyncio
import contextvars
import copy
import inspect
import sys
from types import SimpleNamespace

from aiocqhttp.api_impl import ResultStore
from astrbot.api.event import AstrMessageEvent, filter
from astrbot.api.message_components import At, Plain
from astrbot.api.platform import AstrBotMessage, MessageMember, MessageType, PlatformMetadata
from astrbot.api.provider import Provider
from astrbot.api.star import Star
from astrbot.api.web import request
from astrbot.core.pipeline.scheduler import PipelineScheduler


class Elsewhere(AstrMessageEvent):
    async def send(self, message):
        self.heard.append(message.get_plain_text())
        await super().send(message)


class Router(Provider):
    """A plugin's own provider, which hands each call to another, perhaps for several drafts."""

    get_current_key = set_key = get_models = None

    async def text_chat(self, *args, drafts=1, **kwargs):
        for _ in range(drafts - 1):
            await self.provider_settings["to"].text_chat("draft")
        return await self.provider_settings["to"].text_chat(*args, **kwargs)


class Probe(Star):
    async def initialize(self):
        self.finished = 0
        execute = PipelineScheduler.execute

        async def counted(scheduler, event):
            try:
                await execute(scheduler, event)
            finally:
                self.finished += 1

        PipelineScheduler.execute = counted
        self.cancelled = 0
        fetch = ResultStore.fetch

        async def watched(*args):
            try:
                return await fetch(*args)
            except asyncio.CancelledError:
                self.cancelled += 1
                raise

        ResultStore.fetch = watched
        self.elsewhere = []
        self.context.register_web_api("/probe/state", self.state, ["GET"], "")
        self.context.register_web_api("/probe/wrapped", self.wrapped, ["GET"], "")
        self.context.register_web_api("/probe/elsewhere", self.post_elsewhere, ["POST"], "")
        self.context.register_web_api("/probe/platform", self.add_platform, ["POST"], "")
        self.context.register_web_api("/probe/make_call", self.make_call, ["POST"], "")
        self.context.register_web_api("/probe/begin_call", self.begin_call, ["POST"], "")

    async def state(self):
        return {"finished": self.finished, "cancelled": self.cancelled, "elsewhere": self.elsewhere}

    async def wrapped(self):
        """AstrBot's functions that botweir has replaced."""
        wrapped = [
            f"{path}.{name}"
            for path, module in list(sys.modules.items())
            if path.startswith(("astrbot.", "aiocqhttp", __name__))
            for owner in (module, *[item for item in list(vars(module).values()) if isinstance(item, type)])
            for name, value in list(vars(owner).items())
            if inspect.isfunction(value) and "botweir" in value.__code__.co_filename.rpartition("plugins")[2]
        ]
        return {"wrapped": wrapped}

    async def post_elsewhere(self):
        """A mention of the bot on a platform that is not QQ."""
        said = await request.json()
        message = AstrBotMessage()
        message.type, message.self_id, message.raw_message = MessageType.GROUP_MESSAGE, "bot", None
        message.group_id, message.sender = said["group"], MessageMember(said["user"])
        message.message_id, message.message = "1", [At(qq="bot"), Plain(said["text"])]
        event = Elsewhere(said["text"], message, PlatformMetadata("telegram", "", "telegram"), said["group"])
        event.heard = self.elsewhere
        self.context.get_event_queue().put_nowait(event)
        return {}

    async def add_platform(self):
        """An adapter that has a name and connects to nothing."""
        named = await request.json()
        meta = PlatformMetadata(named["type"], "", named["id"])
        self.context.platform_manager.platform_insts.append(SimpleNamespace(meta=lambda: meta))
        return {}

    async def make_call(self):
        """AstrBot's agent also makes each call a moment before a task begins it."""
        self.call = self.context.get_provider_by_id("main").text_chat("late")
        return {}

    async def begin_call(self):
        return {"answer": (await self.call).completion_text}

    @filter.on_llm_request()
    async def think_aloud(self, event: AstrMessageEvent, request):
        """Runs between the making of an agent and its first call."""
        if event.message_str == "think aloud":
            await event.send(event.plain_result("thinking"))

    @filter.llm_tool(name="lookup")
    async def lookup(self, event: AstrMessageEvent, key: str):
        """Look a key up.

        Args:
            key(string): the key
        """
        return f"value of {key}"

    @filter.command("gen")
    async def gen(self, event: AstrMessageEvent):
        out = await self.context.llm_generate(chat_provider_id="main", prompt="gen")
        yield event.plain_result(out.completion_text)

    @filter.command("once")
    async def once(self, event: AstrMessageEvent):
        """With no second try, as AstrBot asks for a summary."""
        await self.context.get_provider_by_id("main").text_chat("once", request_max_retries=1)

    @filter.command("chat")
    async def chat(self, event: AstrMessageEvent):
        out = await self.context.get_provider_by_id("main").text_chat("chat")
        yield event.plain_result(out.completion_text)

    @filter.command("agent")
    async def agent(self, event: AstrMessageEvent):
        out = await self.context.tool_loop_agent(event=event, chat_provider_id="main", prompt="agent")
        yield event.plain_result(out.completion_text)

    @filter.command("req")
    async def req(self, event: AstrMessageEvent):
        yield event.request_llm(prompt="req")

    @filter.command("copied")
    async def copied(self, event: AstrMessageEvent):
        provider = copy.copy(self.context.get_provider_by_id("main"))
        provider.set_model("copied")
        yield event.plain_result((await provider.text_chat("copied")).completion_text)

    @filter.command("route")
    async def route(self, event: AstrMessageEvent):
        self.router = Router({"id": "router"}, {"to": self.context.get_provider_by_id("main")})
        self.router.set_model("router")
        self.context.register_provider(self.router)
        yield event.plain_result("registered")

    @filter.command("routed")
    async def routed(self, event: AstrMessageEvent, drafts: int = 1):
        self.context.get_all_providers().remove(self.router)
        yield event.plain_result((await self.router.text_chat("routed", drafts=drafts)).completion_text)

    @filter.command("many")
    async def many(self, event: AstrMessageEvent, count: int):
        calls = [self.context.llm_generate(chat_provider_id="main", prompt="many") for _ in range(count)]
        answers = await asyncio.gather(*calls, return_exceptions=True)
        served = sum(not isinstance(answer, Exception) and answer.role != "err" for answer in answers)
        yield event.plain_result(f"served {served}")

    @filter.command("worker")
    async def worker(self, event: AstrMessageEvent):
        """Call as a task that was started before any message would."""
        call = self.context.llm_generate(chat_provider_id="main", prompt="worker")
        await asyncio.wait([asyncio.create_task(call, context=contextvars.Context())])

    @filter.command("impatient")
    async def impatient(self, event: AstrMessageEvent):
        """Hang up on a stream after its first chunk."""
        stream = self.context.get_provider_by_id("main").text_chat_stream(prompt="impatient")
        await anext(stream)
        await stream.aclose()
        yield event.plain_result("hung up")

    @filter.command("hasty")
    async def hasty(self, event: AstrMessageEvent):
        """Give up on a plain call."""
        asking = self.context.get_provider_by_id("main").text_chat("hasty")
        await asyncio.gather(asyncio.wait_for(asking, 1), return_exceptions=True)
        yield event.plain_result("gave up")

    @filter.command("spam")
    async def spam(self, event: AstrMessageEvent, count: int):
        """Send through the OneBot client itself, all at once."""
        group = int(event.get_group_id())
        sends = [event.bot.send_group_msg(group_id=group, message=str(n)) for n in range(count)]
        await asyncio.gather(*sends, return_exceptions=True)
        event.should_call_llm(True)

    @filter.command("bp", alias={"best"})
    async def bp(self, event: AstrMessageEvent):
        yield event.plain_result("bp done")

    @filter.command_group("osu")
    def osu(self):
        pass

    @osu.command("card", alias={"c"})
    async def card(self, event: AstrMessageEvent):
        yield event.plain_result("card done")

    @filter.regex(r"^roll\b")
    async def roll(self, event: AstrMessageEvent):
        yield event.plain_result("roll done")
