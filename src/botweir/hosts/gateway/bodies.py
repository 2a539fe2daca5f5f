"""Reading a body within a limit of size and of time."""

import asyncio

from aiohttp import StreamReader, web

MOST_LLM_BYTES = 64 << 20
_UPLOAD_SECONDS = 300


class TooLarge(Exception):
    pass


async def read_request(request: web.BaseRequest, most: int) -> bytes:
    """Raises TooLarge, TimeoutError or RequestPayloadError."""
    if (request.content_length or 0) > most:
        raise TooLarge
    if "Expect" in request.headers and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    return await read_body(request.content, most, _UPLOAD_SECONDS)


async def read_body(content: StreamReader, most: int, seconds: float | None) -> bytes:
    """The limit counts bytes after decompression."""
    pieces = [content.read_nowait()]
    size = len(pieces[0])
    if not content.at_eof():  # a small body arrives with its head, and needs no timer
        async with asyncio.timeout(seconds):
            while size <= most and (piece := await content.readany()):
                pieces.append(piece)
                size += len(piece)
    if size > most:
        raise TooLarge
    return b"".join(pieces)
