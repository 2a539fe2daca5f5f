"""Sets the demo up in a scratch folder, plays it, and clears it away."""

import asyncio
import logging
import os
import tempfile
from contextlib import AsyncExitStack, suppress
from datetime import datetime, timedelta
from pathlib import Path

import aiohttp
from aiohttp import web
from rich.console import Console
from ruamel.yaml import YAML

from ....common.text import Text
from ....settings.file import FILE_NAME
from ..process import on_stop
from ..server import Gateway
from . import cast
from .history import made_up_calls
from .simulated import QQ, Bot, Vendor
from .story import Story

# The reset time is chosen so that there is most of a day to look at, whenever the demo is run.
_DAY_SO_FAR = timedelta(hours=17)

_LABEL = Text(
    "SIMULATION: the QQ groups, the bot, the LLM and the history are made up. Only the gateway is real.\n"
    "Nothing leaves this machine, and nothing is kept.",
    "模拟演示：QQ 群、机器人、LLM 和历史数据均为虚构，只有网关是真实的。\n不会联网，也不会保留任何数据。",
)
_DASHBOARD = Text(
    "Dashboard (this link signs you in; if asked, the token is the part after #token=):",
    "仪表盘（打开此链接即可登录；如需输入令牌，即 #token= 之后的部分）：",
)
_NEXT = Text(
    "Press Ctrl+C to end. To guard your own bot: python run.py serve (after a pip install, botweir serve)",
    "按 Ctrl+C 结束。保护你自己的机器人：python run.py serve（用 pip 安装的则是 botweir serve）",
)


async def perform(port: int, *, stay: bool) -> None:
    """Play the story and, with `stay`, keep the dashboard up until Ctrl+C or SIGTERM."""
    logging.getLogger("botweir").setLevel(logging.WARNING)
    # The operator's real keys, token and HTTP proxy have no business here.
    for name in [name for name in os.environ if name.upper().startswith("BOTWEIR_")]:
        del os.environ[name]
    os.environ["no_proxy"] = "*"
    async with AsyncExitStack() as stack:
        show = asyncio.create_task(_show(stack, port, stay))
        on_stop(lambda _: show.cancel())
        with suppress(asyncio.CancelledError):
            await show


async def _show(stack: AsyncExitStack, port: int, stay: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(f"{_LABEL.zh}\n{_LABEL.en}", style="bold magenta")
    http = await stack.enter_async_context(aiohttp.ClientSession())
    bot = Bot(http)
    gateway = await _open_gateway(stack, port, await _listen(stack, bot))
    bot.llm_url, weir = f"{gateway.url}/v1", gateway.weir
    await weir.store.book("demo", made_up_calls(weir.rules, weir.clock.now()))

    headers = {"X-Self-ID": str(cast.BOT_ID), "X-Client-Role": "Universal"}
    qq = QQ(await stack.enter_async_context(http.ws_connect(f"{gateway.url}/ws", headers=headers)))
    stack.callback(asyncio.create_task(qq.answer_calls()).cancel)
    story = Story(console, weir, qq, bot)
    await story.play()
    if stay:
        console.print(f"\n{_DASHBOARD.zh}\n{_DASHBOARD.en}")
        console.print(f"\n    {gateway.url}/#token={gateway.site.token}\n", style="bold")
        console.print(f"{_NEXT.zh}\n{_NEXT.en}")
        await story.murmur()


async def _listen(stack: AsyncExitStack, bot: Bot) -> str:
    """Serve the simulated bot and LLM. Returns their host and port."""
    app = web.Application()
    app.add_routes([web.get("/ws", bot.connect), web.post("/v1/chat/completions", Vendor().complete)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"127.0.0.1:{runner.addresses[0][1]}"


async def _open_gateway(stack: AsyncExitStack, port: int, simulated: str) -> Gateway:
    scratch = tempfile.TemporaryDirectory(prefix="botweir-demo-", ignore_cleanup_errors=True)
    folder = Path(stack.enter_context(scratch))
    with (folder / FILE_NAME).open("wb") as file:
        YAML().dump(cast.settings((datetime.now() - _DAY_SO_FAR).hour), file)
    flags = {"port": port, "llm": f"http://{simulated}/v1", "bot": f"ws://{simulated}/ws"}
    return await stack.enter_async_context(Gateway(folder / FILE_NAME, folder / "data", flags))
