"""`botweir check`"""

from pathlib import Path

from ..text import Text
from .options import Config

_GOOD = Text("{path} has no mistakes.", "{path} 没有错误。")


def check(config: Config = None) -> None:
    """Check the settings file. 检查配置文件。"""
    from ..settings.file import FILE_NAME, read

    path = config or Path(FILE_NAME)
    read(path)
    print(_GOOD.format(path=path))
