"""`botweir check`"""

from ..common.text import Text
from .options import DATA_DIR, Config, Data

_GOOD = Text("{path} has no mistakes.", "{path} 没有错误。")


def check(config: Config = None, data: Data = DATA_DIR) -> None:
    """Check the settings file. 检查配置文件。"""
    from ..hosts.gateway.checks import refuse_loop, refuse_unknown_fallback
    from ..settings.file import SettingsFile

    file = SettingsFile.named(config, data)
    settings = file.check()
    refuse_loop(settings, settings.gateway.host, settings.gateway.port)
    refuse_unknown_fallback(settings)
    print(_GOOD.format(path=file.path))
