"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DATA_DIR = Path("botweir-data")

Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The settings file. 配置文件。 [default: botweir.yaml]"),
]
Data = Annotated[Path, typer.Option("--data", metavar="DIR", help="The data folder. 数据目录。")]
