"""A mock LLM vendor that speaks OpenAI chat completions. Its bill is the truth.

async with MockLLM() as llm:
    llm.script = lambda body: Answer(delay=0.1)
    ...  # call llm.base_url
    assert llm.billed("main") == 1000
"""

import asyncio
import json
import time
from dataclasses import dataclass

from aiohttp import web


@dataclass
class Answer:
    """What the mock does with one request. An error is not billed, unless `bills_anyway`."""

    text: str = "ok"
    prompt_tokens: int | None = 900  # None: a token per 4 characters of the messages
    completion_tokens: int = 100
    cached_tokens: int = 0  # part of prompt_tokens
    delay: float = 0.0
    gate: asyncio.Event | None = None  # the answer waits until this is set
    tool: tuple[str, dict] | None = None  # name and arguments
    status: int = 200
    report_usage: bool = True  # False: billed, but the response has no usage
    error: dict | None = None  # the body in place of an answer, whatever the status
    hangs_up: bool = False  # the connection is cut in place of an answer
    bills_anyway: bool = False
    finish: str = "stop"
    more_usage: dict | None = None  # laid over the usage


@dataclass
class Call:
    at: float  # time.monotonic() on arrival
    body: dict
    headers: dict
    usage: dict | None  # None when the request failed

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def billed(self):
        return self.usage["total_tokens"] if self.usage else 0


class MockLLM:
    """Set `script` to choose an Answer for each request body. Add routes to `app` before entering."""

    def __init__(self):
        self.calls = []
        self.in_flight = 0
        self.script = lambda body: Answer()
        self.app = web.Application(client_max_size=64 << 20)
        self.app.router.add_post("/v1/chat/completions", self._handle)

    async def __aenter__(self):
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.base_url = f"{self.origin}/v1"
        return self

    async def __aexit__(self, *exc):
        await self._runner.cleanup()

    def billed(self, model=None, since=0):
        return sum(call.billed for call in self.calls[since:] if model in (None, call.model))

    async def _handle(self, request):
        body = await request.json()
        answer = self.script(body)
        has_failed = answer.status != 200 or answer.error or answer.hangs_up
        usage = _usage(answer, body) if answer.bills_anyway or not has_failed else None
        self.calls.append(Call(time.monotonic(), body, dict(request.headers), usage))
        head = {"id": f"call-{len(self.calls)}", "created": int(time.time()), "model": body["model"]}
        self.in_flight += 1
        try:
            await asyncio.sleep(answer.delay)
            if answer.gate:
                await answer.gate.wait()
        finally:
            self.in_flight -= 1
        if answer.hangs_up:
            request.transport.close()
        if has_failed:
            error = answer.error or {"error": {"message": "mock failure"}}
            return web.json_response(error, status=answer.status)

        message = _message(answer, head["id"])
        finish = "tool_calls" if answer.tool else answer.finish
        reported = {"usage": usage} if answer.report_usage else {}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return web.json_response({**head, "object": "chat.completion", "choices": [choice], **reported})

        chunks = [
            {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        ]
        if reported and (body.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], **reported})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for chunk in chunks:
            line = json.dumps({**head, "object": "chat.completion.chunk", **chunk})
            await response.write(f"data: {line}\n\n".encode())
        await response.write_eof(b"data: [DONE]\n\n")
        return response


def _usage(answer, body):
    prompt = answer.prompt_tokens
    if prompt is None:
        prompt = len(json.dumps(body["messages"], ensure_ascii=False)) // 4
    return {
        "prompt_tokens": prompt,
        "completion_tokens": answer.completion_tokens,
        "total_tokens": prompt + answer.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
        **(answer.more_usage or {}),
    }


def _message(answer, call_id):
    if not answer.tool:
        return {"role": "assistant", "content": answer.text}
    name, arguments = answer.tool
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"tool-{call_id}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}
