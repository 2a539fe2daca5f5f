"""The same POST, made with each HTTP client. Each gives the status and the body."""

import asyncio
import json
from functools import partial

import aiohttp
import httpx
import httpx2
import requests

JSON = {"Content-Type": "application/json"}


async def _httpx_async(library, url, data, headers, each):
    async with (
        library.AsyncClient(follow_redirects=True, verify=False) as client,
        client.stream("POST", url, content=data, headers=headers) as response,
    ):
        body = b""
        async for packet in response.aiter_bytes():
            body += packet
            if each(body):
                break
        return response.status_code, body


def _httpx(library, url, data, headers, each):
    with (
        library.Client(follow_redirects=True, verify=False) as client,
        client.stream("POST", url, content=data, headers=headers) as response,
    ):
        return response.status_code, _read(response.iter_bytes(), each)


async def _aiohttp(url, data, headers, each):
    async with aiohttp.ClientSession() as session, session.post(url, data=data, headers=headers) as response:
        body = b""
        async for packet in response.content.iter_any():
            body += packet
            if each(body):
                break
        return response.status, body


def _requests(url, data, headers, each):
    with requests.post(url, data=data, headers=headers, stream=True) as response:
        return response.status_code, _read(response.iter_content(None), each)


def _read(packets, each):
    body = b""
    for packet in packets:
        body += packet
        if each(body):
            break
    return body


def _in_executor(send, *args):
    return asyncio.get_running_loop().run_in_executor(None, send, *args)


def _on_another_loop(send, *args):
    return _in_executor(lambda: asyncio.run(send(*args)))


async def _post(send, url, body, headers=JSON, each=lambda body: False):
    """`each` sees the answer so far after every packet, and hangs up by returning True."""
    return await send(url, body if isinstance(body, bytes) else json.dumps(body).encode(), headers, each)


CLIENTS = {
    name: partial(_post, send)
    for name, send in {
        "httpx": partial(_httpx_async, httpx),
        "httpx2": partial(_httpx_async, httpx2),
        "aiohttp": _aiohttp,
        "httpx in a thread": partial(_in_executor, _httpx, httpx),
        "httpx2 in a thread": partial(_in_executor, _httpx, httpx2),
        "requests in a thread": partial(_in_executor, _requests),
        "httpx2 on another loop": partial(_on_another_loop, partial(_httpx_async, httpx2)),
        "aiohttp on another loop": partial(_on_another_loop, _aiohttp),
    }.items()
}
BLOCKING = {"httpx": partial(_httpx, httpx), "httpx2": partial(_httpx, httpx2), "requests": _requests}


def chat(text="hello", model="main", **more):
    return {"model": model, "messages": [{"role": "user", "content": text}], **more}


async def booked(weir, account="1"):
    """An account's calls, oldest first."""
    return await weir.store.reports.calls(account, None, 0, descending=False, limit=1000)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)
