"""`botweir serve`"""

from typing import Annotated

from typer import Option

from ..common.text import BotweirError, Text
from .options import DATA_DIR, Config, Data

_TWICE = Text("--{flag} is given twice.{hint}", "--{flag} 只能给一次。{hint}")
_MORE_VENDORS = Text(
    " Give each other vendor a row of `providers` in botweir.yaml, such as {row}, and make "
    "http://127.0.0.1:8720/to/other the bot's base URL for it.",
    "其他服务商请各写一行到 botweir.yaml 的 providers 中，如 {row}，"
    "再把机器人里对应的接口地址改为 http://127.0.0.1:8720/to/other 。",
).format(row='{id: other, base_url: "https://llm.example/v1"}')


def serve(
    config: Config = None,
    data: Data = DATA_DIR,
    host: Annotated[
        str | None, Option(metavar="H", help="Listen on. 监听地址。 [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="The port. 端口。 [default: 8720]")] = None,
    llm: Annotated[
        list[str] | None, Option(metavar="BASE_URL", help="The LLM vendor's base URL. LLM 服务商的接口地址。")
    ] = None,
    bot: Annotated[
        list[str] | None,
        Option(metavar="WS_URL", help="The bot's OneBot WebSocket. 机器人的 WebSocket 地址。"),
    ] = None,
    qq: Annotated[
        list[str] | None,
        Option(
            metavar="WS_URL",
            help="A QQ client's forward WebSocket; repeatable. 协议端的正向 WebSocket 地址，可以写多次。",
        ),
    ] = None,
) -> None:
    """Run the gateway: LLM proxy, OneBot relay and dashboard. 运行网关：模型代理、消息中继和仪表盘。"""
    from ..hosts.gateway import process
    from ..hosts.gateway.server import Gateway

    flags = {"host": host, "port": port, "llm": _one("llm", llm), "bot": _one("bot", bot), "qq": qq or None}
    given = {name: value for name, value in flags.items() if value is not None}
    process.run(process.serve(Gateway(config, data, given)))


def _one(flag: str, addresses: list[str] | None) -> str | None:
    """If the last simply won, it would be sent the key that is meant for the first."""
    if addresses and len(set(addresses)) > 1:
        raise BotweirError(_TWICE.format(flag=flag, hint=_MORE_VENDORS if flag == "llm" else ""))
    return addresses[0] if addresses else None
