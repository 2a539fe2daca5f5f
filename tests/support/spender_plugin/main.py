"""Stands in for the plugins that spend: with their own clients, on overheard talk, in workers, on schedules.

Each prompt says whom it is really for, so that a test can hold the ledger against the vendor's bill.
"""

import asyncio
import base64
import threading
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import aiohttp
import httpx
import httpx2
import requests
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from astrbot.api.event import AstrMessageEvent, filter
from astrbot.api.message_components import Plain
from astrbot.api.star import Star
from astrbot.api.util import session_waiter
from astrbot.api.web import request


def whose(event):
    return f"{event.get_group_id()}/{event.get_sender_id()}"


def with_httpx(library):
    async def plain(url, data, headers):
        async with library.AsyncClient(verify=False) as client:
            return (await client.post(url, content=data, headers=headers)).status_code

    async def streamed(url, data, headers):
        async with (
            library.AsyncClient(verify=False) as client,
            client.stream("POST", url, content=data, headers=headers) as answer,
        ):
            async for _ in answer.aiter_bytes():
                pass
            return answer.status_code

    def blocking(url, data, headers):
        return library.post(url, content=data, headers=headers, verify=False).status_code

    return plain, streamed, blocking


async def with_aiohttp(url, data, headers):
    async with aiohttp.ClientSession() as session, session.post(url, data=data, headers=headers) as answer:
        async for _ in answer.content.iter_any():
            pass
        return answer.status


def with_requests(url, data, headers):
    with requests.post(url, data, headers=headers, stream=True) as answer:
        list(answer.iter_content(64))
        return answer.status_code


async def in_a_thread(url, data, headers):
    statuses = []
    thread = threading.Thread(target=lambda: statuses.append(with_requests(url, data, headers)))
    thread.start()
    await asyncio.to_thread(thread.join)
    return statuses[0]


async def to_thread(url, data, headers):
    """No frame of this plugin's is in the thread."""
    return (await asyncio.to_thread(requests.post, url, data, headers=headers)).status_code


def in_the_executor(send):
    return lambda *request: asyncio.get_running_loop().run_in_executor(None, send, *request)


async def on_the_loop(*request):
    return with_httpx(httpx)[2](*request)


WAYS = [
    *with_httpx(httpx)[:2],
    *with_httpx(httpx2)[:2],
    in_the_executor(with_httpx(httpx2)[2]),
    with_aiohttp,
    in_a_thread,
    to_thread,
    on_the_loop,
]


@dataclass
class Job:
    prompt: str
    event: AstrMessageEvent | None = None


class Spender(Star):
    async def initialize(self):
        self.queue, self.worker, self.tasks = asyncio.Queue(), None, set()
        self.errors_in_a_row = 0
        self.scheduler = AsyncIOScheduler()
        self.scheduler.start()
        self.context.register_web_api("/spender/requests", self.take_requests, ["POST"], "")
        self.context.register_web_api("/spender/tasks", self.count_tasks, ["GET"], "")

    async def take_requests(self):
        self.vendor = await request.json()
        return {}

    async def count_tasks(self):
        return {"running": len(self.tasks) + self.queue._unfinished_tasks}

    def start(self, work):
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)

    async def ask(self, prompt):
        """In a task that runs none of this plugin's code."""
        asking = self.context.llm_generate(chat_provider_id="cheap", prompt=prompt)
        return (await asyncio.create_task(asking)).completion_text

    def send(self, way, event, one):
        url = f"{self.vendor['url']}/{whose(event)}{one['target']}"
        return WAYS[way](url, base64.b64decode(one["data"]), one["headers"])

    @filter.command("spend")
    async def spend(self, event: AstrMessageEvent, way: int):
        for one in self.vendor["requests"]:
            if (status := await self.send(way, event, one)) != 200:
                raise RuntimeError(status)
        yield event.plain_result("spent")

    @filter.command("later")
    async def later(self, event: AstrMessageEvent):
        self.start(self.after_a_while(whose(event)))
        event.should_call_llm(True)

    async def after_a_while(self, prompt):
        await asyncio.sleep(0.2)
        await self.ask(prompt)

    @filter.command("enqueue")
    async def enqueue(self, event: AstrMessageEvent, kind: str):
        self.worker = self.worker or asyncio.create_task(self.work())
        self.queue.put_nowait(Job(whose(event), event if kind == "event" else None))
        event.should_call_llm(True)

    @filter.command("delegate")
    async def delegate(self, event: AstrMessageEvent):
        """To the worker of a library, which the test provides."""
        yield event.plain_result(await import_module("pool").run(partial(self.ask, whose(event))))

    async def work(self):
        while True:
            job = await self.queue.get()
            await self.ask(job.prompt)
            self.queue.task_done()

    @filter.command("schedule")
    async def schedule(self, event: AstrMessageEvent, groups: str):
        self.scheduler.add_job(self.report, args=[groups.split(",")])
        self.tasks.add("report")
        event.should_call_llm(True)

    async def report(self, chats):
        for chat in chats:
            if chat != "none":
                await self.context.get_current_chat_provider_id(f"qq:GroupMessage:{chat}")
            await asyncio.gather(*(self.analyse(f"{chat}/") for _ in range(3)))
        self.tasks.discard("report")

    @filter.command("overview")
    async def overview(self, event: AstrMessageEvent, groups: str):
        self.scheduler.add_job(self.sum_up, args=[groups.split(",")])
        self.tasks.add("overview")
        event.should_call_llm(True)

    async def sum_up(self, chats):
        for group_id in chats:
            session = f"qq:GroupMessage:{group_id}"
            await self.context.get_current_chat_provider_id(session)
        await self.ask("all groups")
        self.tasks.discard("overview")

    async def analyse(self, prompt):
        """With retries, behind a circuit breaker."""
        for _ in range(2):
            if self.errors_in_a_row >= 3:
                break
            try:
                answer = await self.ask(prompt)
            except Exception:
                self.errors_in_a_row += 1
            else:
                self.errors_in_a_row = 0
                return answer
        return ""

    @filter.command("analyse")
    async def analyse_now(self, event: AstrMessageEvent):
        parts = await asyncio.gather(*(self.analyse(whose(event)) for _ in range(3)))
        yield event.plain_result("".join(parts))

    @filter.command("complain")
    async def complain(self, event: AstrMessageEvent, how: str):
        try:
            await self.ask(whose(event)) or await self.ask(whose(event))
        except Exception as error:
            if how == "yield":
                yield event.plain_result(f"Oops: {error}")
            elif how == "send":
                await event.send(event.chain_result([Plain(f"Oops: {error}")]))
            else:
                await event.bot.send_group_msg(group_id=int(event.get_group_id()), message="生成失败，请重试")

    @filter.command("interview")
    async def interview(self, event: AstrMessageEvent):
        @session_waiter(timeout=60)
        async def take_answer(controller, answer):
            await answer.send(answer.plain_result(await self.ask(whose(answer))))
            controller.stop()

        self.start(take_answer(event))
        yield event.plain_result("what about?")

    @filter.regex(r"^draw\b")
    async def draw(self, event: AstrMessageEvent):
        yield event.plain_result(await self.ask(whose(event)))

    @filter.event_message_type(filter.EventMessageType.GROUP_MESSAGE)
    async def listen(self, event: AstrMessageEvent):
        if event.message_str == "judge":
            await self.ask(whose(event))
        elif event.message_str == "judge and wake":
            await self.ask(whose(event))
            event.is_at_or_wake_command = True
        elif event.message_str == "judge later":
            self.start(self.after_a_while(whose(event)))
            event.should_call_llm(True)
        elif event.message_str == "chime in":
            yield event.request_llm(prompt=whose(event))

    @filter.on_llm_request()
    async def recall(self, event: AstrMessageEvent, request):
        if event.message_str == "recall":
            await self.context.get_all_embedding_providers()[0].get_embedding("recall")

    @filter.on_llm_response()
    async def memorise(self, event: AstrMessageEvent, response):
        if event.message_str == "memorise":
            await self.ask(whose(event))
            self.start(self.after_a_while(whose(event)))

    @filter.llm_tool(name="paint")
    async def paint(self, event: AstrMessageEvent):
        """Paint a picture."""
        return await self.ask(whose(event))

    @filter.command("rank")
    async def rank(self, event: AstrMessageEvent):
        await self.context.get_provider_by_id("ranker").rerank("query", ["one", "two"])
        yield event.plain_result("ranked")
