"""A bot's own plugin, with every kind of matcher that the tests need."""

from __future__ import annotations

import asyncio
import contextvars
from datetime import datetime
from typing import Annotated

from nonebot import (
    get_app,
    on_command,
    on_endswith,
    on_fullmatch,
    on_keyword,
    on_message,
    on_notice,
    on_regex,
    on_startswith,
    require,
)
from nonebot.adapters.onebot.v11 import (
    ActionFailed,
    Bot,
    GroupMessageEvent,
    HeartbeatMetaEvent,
    Message,
    MessageEvent,
)
from nonebot.exception import IgnoredException
from nonebot.matcher import Matcher
from nonebot.message import event_preprocessor, run_preprocessor
from nonebot.params import ArgPlainText, CommandArg
from nonebot.rule import to_me
from openai import AsyncOpenAI

require("nonebot_plugin_apscheduler")
require("nonebot_plugin_botweir")
from nonebot_plugin_apscheduler import scheduler  # noqa: E402

from nonebot_plugin_botweir import Refused, cooldown, meter, rate_limit  # noqa: E402

BLOCKED_USER, GROUP_WITH_PLUGIN_OFF = 666, 667
client = AsyncOpenAI(max_retries=0)
Argument = Annotated[Message, CommandArg()]


def replies(matcher, text):
    @matcher.handle()
    async def _():
        await matcher.send(text)


replies(on_command("bp", aliases={"best", "最佳"}, block=False), "scores")
replies(on_command(("math", "add"), block=True), "sum")
replies(on_command("both", block=True), "first")
replies(on_command("both", block=True), "second")
replies(on_fullmatch("sign", rule=to_me(), block=True), "signed")
replies(on_regex(r"^(?P<word>fortune|运势)\s*[a-z]{0,3}$", block=True), "lucky")
replies(on_fullmatch("/ping", block=True), "pong")
replies(on_startswith("#paint", block=True), "painted")
replies(on_endswith("weather", block=True), "sunny")
replies(on_keyword({"kitten"}, block=True), "meow")
replies(on_notice(), "noticed")


@event_preprocessor
async def block_list(event: MessageEvent):
    if event.user_id == BLOCKED_USER:
        raise IgnoredException("blocked")


@run_preprocessor
async def plugin_switch(event: GroupMessageEvent):
    if event.group_id == GROUP_WITH_PLUGIN_OFF:
        raise IgnoredException("off")


@event_preprocessor
async def pulse(event: HeartbeatMetaEvent):
    print("a heartbeat", flush=True)


roll = on_command("roll", aliases={"dice"}, block=False)


@roll.handle()
@rate_limit(1, 1, 600, "user")
async def _(argument: Argument):
    await roll.send(f"rolled {argument}")


replies(roll, "again?")


@on_command("flip", block=True).handle()
@rate_limit(1, 1, 600, "user")
async def _(matcher: Matcher):
    await matcher.send("heads")


@on_command("draw", aliases={"card"}, block=False).handle(parameterless=[cooldown(1, 1, 600, "user")])
async def _(matcher: Matcher):
    await matcher.send("drawn")


@on_command("guess", block=True).got("number", prompt="which?")
@rate_limit(1, 1, 600, "user")
async def _(matcher: Matcher, number: Annotated[str, ArgPlainText()]):
    await (matcher.finish("right") if number == "3" else matcher.reject("wrong"))


@on_command("count", block=True).handle()
async def _(bot: Bot, event: MessageEvent, argument: Argument):
    async def send(number):
        try:
            await bot.send_group_msg(group_id=event.group_id, message=str(number))
        except ActionFailed as failure:
            print("send failed with", failure.info["retcode"], flush=True)

    await asyncio.gather(*map(send, range(int(str(argument)))))


async def ask(messages, **options):
    async with meter("main", messages, **options) as call:
        response = await client.chat.completions.create(model=call.model, messages=call.messages)
        call.report(response)
    return response.choices[0].message.content


def said(text):
    return [{"role": "user", "content": str(text)}]


@on_command("ask", block=True).handle()
async def _(matcher: Matcher, argument: Argument):
    await matcher.send(await ask(said(argument)))


@on_command("history", block=True).handle()
async def _(matcher: Matcher):
    turns = [{"role": role, "content": "x" * 400} for _ in range(100) for role in ("user", "assistant")]
    messages = [{"role": "system", "content": "be kind"}, *turns, *said("now")]
    await ask(messages)
    await matcher.send(f"kept {len(messages)}")


@on_command("careful", block=True).handle()
async def _(matcher: Matcher):
    try:
        await ask(said("hello"))
    except Refused as refused:
        await matcher.send(f"caught {refused.reason}")


@on_command("careless", block=True).handle()
async def _(matcher: Matcher):
    async with meter("main", "hello") as call:
        await client.chat.completions.create(model=call.model, messages=said("hello"))
        await matcher.finish("finished")


@on_command("job", block=True).handle()
async def _():
    await asyncio.create_task(ask(said("on a timer")), context=contextvars.Context())


orders, workers = asyncio.Queue(), []


async def work():
    while True:
        done = await orders.get()
        done.set_result(await ask(said("an order")))


@on_command("order", block=True).handle()
async def _():
    if not workers:
        workers.append(asyncio.create_task(work()))
    orders.put_nowait(done := asyncio.Future())
    await done


async def digest():
    await ask(said("the news"))
    print("the digest is done", flush=True)


scheduler.add_job(digest, id="digest", next_run_time=None)


@on_command("unpause", block=True).handle()
async def _():
    scheduler.modify_job("digest", next_run_time=datetime.now(), misfire_grace_time=None)


@on_startswith("hey", priority=40, block=True).handle()
@on_message(rule=to_me(), priority=50, block=True).handle()
async def _(matcher: Matcher, event: MessageEvent):
    text = event.get_plaintext()
    await matcher.send("unmetered" if text == "free" else await ask(said(text)))


@on_message(priority=99).handle()
async def _(matcher: Matcher, event: MessageEvent):
    text = event.get_plaintext()
    await matcher.send(await ask(said(text)) if text == "chime in" else "fell through")


@get_app().get("/hello")
@get_app().get("/assets/logo")
async def hello():
    return "hello"
