"""`botweir serve`"""

from typing import Annotated

from typer import Option

from .options import DATA_DIR, Config, Data


def serve(
    config: Config = None,
    data: Data = DATA_DIR,
    host: Annotated[
        str | None, Option(metavar="H", help="Listen on. 监听地址。 [default: 127.0.0.1]")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="The port. 端口。 [default: 8720]")] = None,
    llm: Annotated[
        str | None, Option(metavar="BASE_URL", help="The LLM vendor's base URL. LLM 服务商的接口地址。")
    ] = None,
    bot: Annotated[
        str | None, Option(metavar="WS_URL", help="The bot's OneBot WebSocket. 机器人的 WebSocket 地址。")
    ] = None,
    qq: Annotated[
        list[str] | None,
        Option(
            metavar="WS_URL",
            help="A QQ client's forward WebSocket; repeatable. 协议端的正向 WebSocket 地址。",
        ),
    ] = None,
) -> None:
    """Run the gateway: LLM proxy, OneBot relay and dashboard. 运行网关。"""
    from ..hosts.gateway import process
    from ..hosts.gateway.server import Gateway

    flags = {"host": host, "port": port, "llm": llm, "bot": bot, "qq": qq or None}
    given = {name: value for name, value in flags.items() if value is not None}
    process.run(process.serve(Gateway(config, data, given)))
