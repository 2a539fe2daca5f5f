"""Reading an answer that aiohttp's client receives."""

from aiohttp import ClientError, StreamReader


async def next_packet(content: StreamReader) -> bytes:
    try:
        return await content.readany()
    except ClientError as error:
        # aiohttp reports a broken connection ahead of the bytes that came before it, usage and all.
        content.set_exception(None)  # type: ignore[arg-type]
        packet = content.read_nowait()
        content.set_exception(error)
        if not packet:
            raise
        return packet
