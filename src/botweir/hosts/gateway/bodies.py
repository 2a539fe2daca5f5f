"""Reading a body within a limit of size and of time."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from io import BytesIO

from aiohttp import StreamReader, web

MOST_LLM_BYTES = 64 << 20
_UPLOAD_SECONDS = 300


class TooLarge(Exception):
    pass


async def read_request(
    request: web.BaseRequest, most: int, grown: Callable[[int], None] | None = None
) -> bytes:
    """Raises TooLarge, TimeoutError or RequestPayloadError."""
    if (request.content_length or 0) > most:
        raise TooLarge
    if "Expect" in request.headers and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    return await read_body(request.content, most, _UPLOAD_SECONDS, grown)


async def read_body(
    content: StreamReader, most: int, seconds: float | None, grown: Callable[[int], None] | None = None
) -> bytes:
    """The limit counts bytes after decompression. `grown` is told how many there are so far."""
    body = BytesIO()  # it hands its bytes over without a copy
    piece = content.read_nowait()
    # A small body arrives with its head, and needs no timer.
    async with nullcontext() if content.at_eof() else asyncio.timeout(seconds):
        while piece or (piece := await content.readany()):
            if (size := body.tell() + len(piece)) > most:
                raise TooLarge
            if grown:
                grown(size)
            body.write(piece)
            piece = b""
    return body.getvalue()
