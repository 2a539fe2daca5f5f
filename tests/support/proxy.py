"""A gateway in front of a mock vendor, with the real SDKs as its callers."""

from contextlib import AsyncExitStack, asynccontextmanager

import anthropic
import openai

from tests.support.gateway import Gateway
from tests.support.vendor import Vendor

BOT_KEY = "sk-the-bots-own-key"
HELLO = [{"role": "user", "content": "hello"}]
APIS = ("chat", "responses", "messages")
SDK_ERRORS = (openai.APIError, anthropic.APIError)


def who(group, user=None):
    named = {"X-Botweir-Group": group, "X-Botweir-User": user}
    return {name: str(value) for name, value in named.items() if value is not None}


class Rig:
    """Calls are made for `group`. Tests that share a process, and so a ledger, each set their own."""

    def __init__(self, gateway, vendor):
        self.gateway, self.vendor = gateway, vendor
        self.group = "100000"
        self.openai = openai.AsyncOpenAI(base_url=gateway.base_url, api_key=BOT_KEY, max_retries=0)
        self.anthropic = anthropic.AsyncAnthropic(base_url=gateway.url, api_key=BOT_KEY, max_retries=0)

    async def start(self, api="chat", *, user="1", messages=HELLO, model="main", **options):
        """The SDK's own result."""
        options = {"extra_headers": who(self.group, user), "model": model, **options}
        if api == "chat":
            return await self.openai.chat.completions.create(messages=messages, **options)
        if api == "responses":
            return await self.openai.responses.create(input=messages, **options)
        if api == "embeddings":
            return await self.openai.embeddings.create(input="hello", **options)
        return await self.anthropic.messages.create(messages=messages, **{"max_tokens": 500, **options})

    async def ask(self, api="chat", **options):
        """The answer, or the list of a stream's events."""
        result = await self.start(api, **options)
        return [event async for event in result] if options.get("stream") else result

    async def status(self, api="chat", **options):
        try:
            await self.ask(api, **options)
        except (openai.APIStatusError, anthropic.APIStatusError) as error:
            return error.status_code
        return 200

    async def post(self, route="chat/completions", *, headers=None, **arguments):
        """A request without an SDK. Returns the status and the body's bytes."""
        if "data" not in arguments:
            arguments["json"] = {"model": "main", "messages": HELLO, **arguments.get("json", {})}
        headers = who(self.group, "1") if headers is None else headers
        url = f"{self.gateway.base_url}/{route}"
        async with self.gateway.http.post(url, headers=headers, **arguments) as response:
            return response.status, await response.read()

    async def lines(self, group=None):
        """The ledger's calls, oldest first."""
        query = {"group_id": group or self.group, "limit": 1000, "ascending": "true"}
        return (await self.gateway.admin("calls", **query))["calls"]

    async def used(self, group=None):
        return sum(line["used_tokens"] for line in await self.lines(group))

    async def metric(self, name):
        headers = {"Authorization": f"Bearer {self.gateway.env['BOTWEIR_ADMIN_TOKEN']}"}
        async with self.gateway.http.get(f"{self.gateway.url}/metrics", headers=headers) as response:
            samples = dict(line.rsplit(" ", 1) for line in (await response.text()).splitlines())
        return float(samples.get(f"botweir_{name}", 0))

    async def is_idle(self):
        return not await self.metric("llm_calls_in_flight")

    async def problems(self):
        status = await self.gateway.admin("status", language="en")
        return {problem["key"]: problem["message"] for problem in status["problems"]}


@asynccontextmanager
async def running(settings=None, **arguments):
    async with AsyncExitStack() as stack:
        vendor = await stack.enter_async_context(Vendor())
        gateway = await stack.enter_async_context(Gateway(settings, llm=vendor.base_url, **arguments))
        rig = Rig(gateway, vendor)
        await stack.enter_async_context(rig.openai)
        await stack.enter_async_context(rig.anthropic)
        yield rig
