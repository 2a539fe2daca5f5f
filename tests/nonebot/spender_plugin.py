"""A plugin that has never heard of botweir, and calls a model in every way that plugins do."""

import asyncio
import os
import threading
from datetime import datetime

import requests
from nonebot import get_bot, get_driver, logger, on_command, on_message, require
from nonebot.adapters.onebot.v11 import GroupMessageEvent
from nonebot.matcher import Matcher
from openai import AsyncOpenAI

require("nonebot_plugin_apscheduler")
require("helper")
from nonebot_plugin_apscheduler import scheduler  # noqa: E402
from plugins import helper  # noqa: E402

URL = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
client = AsyncOpenAI()


def body(text):
    return {"model": "main", "messages": [{"role": "user", "content": text}]}


async def ask(text):
    return (await client.chat.completions.create(**body(text))).choices[0].message.content


@on_command("ways", block=True).handle()
async def _():
    await asyncio.gather(client.chat.completions.create(**body("a task")))
    await asyncio.to_thread(requests.post, URL, json=body("a thread"))
    await asyncio.get_running_loop().run_in_executor(None, lambda: requests.post(URL, json=body("a pool")))
    thread = threading.Thread(target=requests.post, args=[URL], kwargs={"json": body("a bare thread")})
    thread.start()
    await asyncio.to_thread(thread.join)
    await asyncio.create_task(helper.ask(client, body("a helper")))


failures = []


@on_command("report", block=True).handle()
async def _(matcher: Matcher):
    """With one breaker for all groups."""
    if len(failures) >= 3:
        await matcher.finish("an empty report")
    try:
        await matcher.send(await ask("a report"))
        failures.clear()
    except Exception as error:
        failures.append(error)
        await matcher.send(f"Oops: {error}")
        raise


@on_command("weather", block=True).handle()
async def _(matcher: Matcher):
    try:
        remark = await ask("the weather")
    except Exception:
        remark = ""
    await matcher.send(f"sunny {remark}".strip())


events, texts, workers = asyncio.Queue(), asyncio.Queue(), []


async def work_on_events():
    while True:
        event = await events.get()
        await get_bot().send(event, await asyncio.create_task(ask("something")))


async def work_on_texts():
    while True:
        text, reply = await texts.get()
        await reply(await ask(text))


@on_command("queue", block=True).handle()
async def _(event: GroupMessageEvent):
    if not workers:
        workers.extend(asyncio.create_task(work()) for work in (work_on_events, work_on_texts))
    text = event.get_plaintext().partition(" ")[2]
    item = (text, lambda answer: get_bot().send(event, answer))
    asyncio.get_running_loop().call_later(
        0.2, *((texts.put_nowait, item) if text else (events.put_nowait, event))
    )


async def digests(groups):
    for group_id in groups:
        try:
            said = await ask("a digest")
            await asyncio.to_thread(requests.post, URL, json=body("its title"))
        except Exception as error:
            said = f"No digest: {error}"
        await get_bot().send_group_msg(group_id=group_id, message=said)


@on_command("digests", block=True).handle()
async def _():
    scheduler.add_job(digests, args=[[41, 42, 43]], next_run_time=datetime.now(), misfire_grace_time=None)


async def overview(groups):
    lines = []
    for group_id in groups:
        lines.append(f"news of {group_id}")
    await ask(" ".join(lines))
    await get_bot().send_group_msg(group_id=groups[0], message="done")


@on_command("overview", block=True).handle()
async def _():
    scheduler.add_job(overview, args=[[81, 82]], next_run_time=datetime.now(), misfire_grace_time=None)


orders, painters = asyncio.Queue(), []


async def paint():
    while True:
        done = await orders.get()
        await ask("a landscape")
        await asyncio.create_task(ask("its title"))
        await asyncio.to_thread(lambda: requests.post(URL, json=body("its frame")))
        group_id = await done()  # only now does it learn the group
        await get_bot().send_group_msg(group_id=group_id, message="painted")


@on_command("paint", block=True).handle()
async def _(event: GroupMessageEvent):
    """The first handler is still running while its worker serves the second."""
    orders.put_nowait(lambda: asyncio.sleep(0, event.group_id))
    if not painters:
        painters.append(asyncio.create_task(paint()))
        await is_painted.wait()
    else:
        await asyncio.sleep(0.5)
        is_painted.set()


is_painted = asyncio.Event()


@on_command("later", block=True).handle()
async def _():
    workers_at_start.append(asyncio.create_task(after_a_while()))


async def after_a_while():
    await asyncio.sleep(0.2)
    await ask("something")


def is_to_remember(event: GroupMessageEvent):
    return event.get_plaintext().strip() == "remember"


async def summarise():
    await ask("all that was said")


@on_message(is_to_remember, block=True).handle()
async def _(matcher: Matcher):
    await matcher.send(await ask("remember"))
    await summarise()


@on_command("patched", block=True).handle()
async def _(matcher: Matcher):
    hooks = [*vars(asyncio.get_running_loop()).values(), logger._core.patcher]
    await matcher.send(
        str(sum("botweir" in getattr(getattr(hook, "func", hook), "__module__", "") for hook in hooks))
    )


is_due = asyncio.Event()


async def chores():
    await is_due.wait()
    await asyncio.gather(client.chat.completions.create(**body("a chore")))


@get_driver().on_startup
async def _():
    workers_at_start.append(asyncio.create_task(chores()))


workers_at_start = []


@on_command("chore", block=True).handle()
async def _():
    is_due.set()


@on_message(priority=99).handle()
async def _(matcher: Matcher):
    try:
        await matcher.send(await ask("is it worth a reply?"))
    except Exception:
        await matcher.send("my head hurts")
