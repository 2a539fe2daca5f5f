"""`botweir import`"""

import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import DATA_DIR, Config, Data


def importing(
    source: Annotated[
        Path,
        Argument(
            metavar="PATH",
            help="AstrBot's folder, a folder with the old plugin's files, or Lazybot's application.yaml. "
            "AstrBot 的目录、存放旧插件文件的目录，或 Lazybot 的 application.yaml。",
        ),
    ],
    config: Config = None,
    data: Data = DATA_DIR,
    profile: Annotated[
        str | None,
        Option(metavar="NAMES", help="Lazybot's active Spring profiles. Lazybot 生效的 Spring profile。"),
    ] = None,
) -> None:
    """Take over another program's settings and usage. 导入其他程序的配置和用量。"""
    import asyncio

    from ..importers.command import apply, gather
    from ..settings.file import FILE_NAME

    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    config = config or Path(FILE_NAME)
    asyncio.run(apply(gather(source, config, profile), config, data))
