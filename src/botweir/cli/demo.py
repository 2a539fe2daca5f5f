"""`botweir demo`"""

from typing import Annotated

from typer import Option


def demo(
    port: Annotated[
        int,
        Option(
            metavar="N",
            show_default=False,
            help="The port; by default, any free one. 端口，默认任选一个空闲的。",
        ),
    ] = 0,
    once: Annotated[
        bool, Option("--once", help="End after the story, with no dashboard. 演示完即退出，不保留仪表盘。")
    ] = False,
) -> None:
    """See it work on a simulated QQ group and LLM; no account needed. 模拟演示，无需任何账号。"""
    from ..hosts.gateway import process
    from ..hosts.gateway.demo.stage import perform

    process.run(perform(port, stay=not once))
