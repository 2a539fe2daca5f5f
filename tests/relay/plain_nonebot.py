"""A NoneBot2 bot that knows nothing of botweir. Arguments: its port, and a forward WebSocket to dial."""

import sys

import nonebot
from nonebot.adapters.onebot.v11 import ActionFailed, Adapter, Bot, MessageEvent

port, forward_url = sys.argv[1:]
nonebot.init(
    driver="~fastapi+~aiohttp",
    host="127.0.0.1",
    port=int(port),
    onebot_access_token="the-token",
    onebot_ws_urls=[forward_url],
    command_start=["/"],
)
nonebot.get_driver().register_adapter(Adapter)


@nonebot.on_command("bp", aliases={"best"}, block=True).handle()
async def best(bot: Bot, event: MessageEvent):
    await bot.send(event, "scores")


@nonebot.on_command("bpm", block=True).handle()
async def tempo(bot: Bot, event: MessageEvent):
    await bot.send(event, "tempo")


@nonebot.on_command("twice", block=True).handle()
async def twice(bot: Bot, event: MessageEvent):
    try:
        await bot.send(event, "one")
        await bot.send(event, "two")
    except ActionFailed as failure:
        print("send failed with", failure.info["retcode"], flush=True)


@nonebot.on_message(priority=99).handle()
async def anything_else(bot: Bot, event: MessageEvent):
    await bot.send(event, f"heard {event.get_plaintext()}")


nonebot.run()
