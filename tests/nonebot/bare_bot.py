"""A bot with no HTTP server and no OneBot adapter. Its own adapter talks to itself, then it exits."""

import asyncio
import sys

import nonebot
from nonebot import adapters
from nonebot.message import handle_event

sys.modules["nonebot.adapters.onebot"] = sys.modules["fastapi"] = None  # as if not installed
nonebot.init(driver="~none", superusers={"paper:root"})
driver = nonebot.get_driver()
plugin = nonebot.load_plugin("nonebot_plugin_botweir").module


class Segment(adapters.MessageSegment):
    get_message_class = classmethod(lambda cls: Message)

    def __str__(self):
        return self.data["text"]

    def is_text(self):
        return True


class Message(adapters.Message):
    get_segment_class = classmethod(lambda cls: Segment)
    _construct = staticmethod(lambda text: [Segment("text", {"text": text})])


class Event(adapters.Event):
    channel_id: str
    who: str
    text: str

    def get_type(self):
        return "message"

    def get_user_id(self):
        return self.who

    def get_message(self):
        return Message(self.text)

    def is_tome(self):
        return True

    get_event_name = get_event_description = get_type
    get_session_id = get_user_id


class Adapter(adapters.Adapter):
    get_name = classmethod(lambda cls: "Paper")

    async def _call_api(self, bot, api, **data):
        print(f"to {data.get('channel_id') or data['user_id']}: {data['text']}", flush=True)


class Bot(adapters.Bot):
    async def send(self, event, message, **options):
        await self.send_message(channel_id=event.channel_id, user_id=event.who, text=message)
        if event.who == "root":
            alerted.set()


@nonebot.on_command("ask").handle()
async def ask(bot: Bot, event: Event):
    async with plugin.meter("main", "hello") as call:
        call.report({"prompt_tokens": 999_999, "completion_tokens": 1})
    await bot.send(event, f"charged {plugin.caller_of(bot, event).account}")


async def talk():
    bot = Bot(Adapter(driver), "me")
    for channel, who, text in (("", "root", "hello"), ("1", "ann", "/ask"), ("1", "ann", "/ask")):
        await handle_event(bot, Event(channel_id=channel, who=who, text=text))
    posts = [bot.send_message(channel_id="2", text="news") for _ in range(3)]
    await asyncio.gather(*posts, return_exceptions=True)
    if "paper" in plugin.weir.settings.qq_platform_names:
        await alerted.wait()
    driver.exit()


@driver.on_startup
async def begin():
    driver.talking = asyncio.create_task(talk())


alerted = asyncio.Event()
nonebot.run()
