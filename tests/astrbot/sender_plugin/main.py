"""Stands in for a third-party plugin that sends in every way it can, on QQ and on a platform of its own."""

import asyncio

from astrbot.api.event import AstrMessageEvent, MessageChain, filter
from astrbot.api.platform import AstrBotMessage, MessageMember, MessageType, Platform, PlatformMetadata
from astrbot.api.star import Star

PAPER = PlatformMetadata("paper", "", "paper")


class Paper(Platform):
    run = None

    def meta(self):
        return PAPER

    async def send_by_session(self, session, message_chain):
        self.sent.append(message_chain.get_plain_text())


class PaperEvent(AstrMessageEvent):
    """Like AstrBot's own: some send through their platform, and some stream through `send`."""

    async def send(self, message):
        await self.paper.send_by_session(self.session, message)

    async def send_streaming(self, generator, use_fallback=False):
        async for chain in generator:
            if use_fallback:
                await self.send(chain)
            else:
                self.paper.sent.append(chain.get_plain_text())


def chain():
    return MessageChain().message("x")


async def chunks():
    yield chain()


class Sender(Star):
    async def initialize(self):
        self.paper = Paper({}, asyncio.Queue())
        self.context.platform_manager.platform_insts.append(self.paper)

    @filter.command("ways")
    async def ways(self, event: AstrMessageEvent, chat: int):
        """Try each way five times, in a chat of its own, and say how many got through."""
        bot = event.bot
        ways = {
            "api": lambda n: bot.api.call_action("send_group_msg", group_id=n, message="x"),
            "client": lambda n: bot.call_action("send_group_msg", group_id=n, message="x"),
            "upload": lambda n: bot.api.upload_group_file(group_id=n, file="x", name="x"),
            "poke": lambda n: bot.group_poke(group_id=n, user_id=1),
            "notice": lambda n: bot.call_action("_send_group_notice", group_id=n, content="x"),
            "qq session": lambda n: self.context.send_message(f"qq:GroupMessage:{n}", chain()),
            "session": lambda n: self.context.send_message(f"paper:GroupMessage:{n}", chain()),
            "send": lambda n: self.event_in(n).send(chain()),
            "stream": lambda n: self.event_in(n).send_streaming(chunks()),
            "stream by send": lambda n: self.event_in(n).send_streaming(chunks(), use_fallback=True),
        }
        self.paper.sent = []
        for number, way in enumerate(ways.values(), chat):
            await asyncio.gather(*(way(number) for _ in range(5)), return_exceptions=True)
        yield event.plain_result(f"{len(self.paper.sent)} on paper")

    @filter.command("broadcast")
    async def broadcast(self, event: AstrMessageEvent, first: int):
        groups = range(first, first + 500)
        await asyncio.gather(*(self.context.send_message(f"qq:GroupMessage:{n}", chain()) for n in groups))
        event.should_call_llm(True)

    def event_in(self, group):
        message = AstrBotMessage()
        message.type, message.self_id, message.raw_message = MessageType.GROUP_MESSAGE, "bot", None
        message.group_id, message.sender, message.message = str(group), MessageMember("1"), []
        event = PaperEvent("", message, PAPER, str(group))
        event.paper = self.paper
        return event
