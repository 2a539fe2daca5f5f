"""MockLLM with the other APIs (Responses, embeddings, Anthropic messages) and answers given byte by byte.

`script` chooses an Answer for every API. Put a Raw in `raw` to have the next request answered with it.
"""

import asyncio
import json
import time
from dataclasses import dataclass, field
from itertools import pairwise

from aiohttp import web

from tests.support.llm import Answer, Call, MockLLM

DROP = object()  # as a packet: the connection breaks here
SSE = {"Content-Type": "text/event-stream"}


@dataclass
class Raw:
    packets: list  # bytes, DROP, or an asyncio.Event to wait for
    headers: dict = field(default_factory=lambda: SSE)
    status: int = 200
    hung_up: bool = False  # set when the caller closed the connection first


def plain(body, status=200, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Raw([data], {"Content-Type": "application/json", **headers}, status)


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


class Vendor(MockLLM):
    def __init__(self):
        super().__init__()
        self.app.middlewares.append(self._intercept)
        self.app.router.add_post("/v1/responses", self._api(_response, _response_events))
        self.app.router.add_post("/v1/messages", self._api(_message, _message_events))
        self.app.router.add_post("/v1/embeddings", self._api(_embeddings, None))
        self.reset()

    def reset(self):
        self.calls.clear()
        self.script = lambda body: Answer()
        self.raw = []
        self.requests = []  # every one: (method, path and query, headers, body)

    @web.middleware
    async def _intercept(self, request, handler):
        self.requests.append((request.method, request.raw_path, request.headers, await request.read()))
        if not self.raw:
            return await handler(request)
        raw = self.raw.pop(0)
        response = web.StreamResponse(status=raw.status, headers=raw.headers)
        for packet, following in pairwise([*raw.packets, None]):
            if packet is DROP:
                request.transport.close()
                break
            if isinstance(packet, bytes):
                await response.prepare(request)
                await response.write(packet)
                if following is not DROP:
                    await asyncio.sleep(0.001)  # so that it usually travels alone
                continue
            while not (packet.is_set() or raw.hung_up):
                await asyncio.sleep(0.01)
                raw.hung_up = request.transport is None
            if raw.hung_up:
                break
        return response

    def _api(self, whole, events):
        async def handle(request):
            body = await request.json()
            answer = self.script(body)
            total = answer.prompt_tokens + (answer.completion_tokens if events else 0)
            bill = {"total_tokens": total} if answer.status == 200 else None
            self.calls.append(Call(time.monotonic(), body, dict(request.headers), bill))
            reply = whole(answer, body["model"], len(self.calls))
            await asyncio.sleep(answer.delay)
            if answer.gate:
                await answer.gate.wait()
            if bill is None:
                return web.json_response({"error": {"message": "mock failure"}}, status=answer.status)
            if not body.get("stream"):
                return web.json_response(reply)
            return web.Response(body=b"".join(map(event, events(reply))), headers=SSE)

        return handle


def _response(answer, model, number):
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    item = {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": [part]}
    usage = {
        "input_tokens": answer.prompt_tokens,
        "input_tokens_details": {"cached_tokens": answer.cached_tokens},
        "output_tokens": answer.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": answer.completion_tokens // 2},
        "total_tokens": answer.prompt_tokens + answer.completion_tokens,
    }
    head = {"id": f"resp_{number}", "object": "response", "model": model, "status": "completed"}
    return {**head, "output": [item], "usage": usage, "error": None}


def _response_events(reply):
    started = {**reply, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    yield {"type": "response.output_text.delta", "delta": reply["output"][0]["content"][0]["text"]}
    yield {"type": "response.completed", "response": reply}


def _message(answer, model, number):
    usage = {
        "input_tokens": answer.prompt_tokens - answer.cached_tokens,
        "cache_read_input_tokens": answer.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": answer.completion_tokens,
    }
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    return {
        **head,
        "content": [{"type": "text", "text": answer.text}],
        "stop_reason": "end_turn",
        "usage": usage,
    }


def _message_events(reply):
    usage, text = reply["usage"], reply["content"][0]["text"]
    yield {
        "type": "message_start",
        "message": {**reply, "content": [], "usage": {**usage, "output_tokens": 1}},
    }
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
    yield {"type": "content_block_stop", "index": 0}
    counts = {"input_tokens": None, "output_tokens": usage["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": counts}
    yield {"type": "message_stop"}


def _embeddings(answer, model, number):
    usage = {"prompt_tokens": answer.prompt_tokens, "total_tokens": answer.prompt_tokens}
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, 0.5]}]
    return {"object": "list", "model": model, "data": data, "usage": usage}
