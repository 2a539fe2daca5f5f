"""Reading a body within a limit of size and of time."""

import asyncio

from aiohttp import StreamReader

_MOST_SECONDS = 300


class TooLarge(Exception):
    pass


async def read_body(content: StreamReader, most: int) -> bytes:
    """The limit counts bytes after decompression. Raises TooLarge or TimeoutError."""
    pieces = [content.read_nowait()]
    size = len(pieces[0])
    if not content.at_eof():  # a small body has arrived with its head, and needs no timer
        async with asyncio.timeout(_MOST_SECONDS):
            while size <= most and (piece := await content.readany()):
                pieces.append(piece)
                size += len(piece)
    if size > most:
        raise TooLarge
    return b"".join(pieces)
