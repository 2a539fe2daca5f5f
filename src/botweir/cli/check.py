"""`botweir check`"""

from ..common.text import Text
from .options import DATA_DIR, Config, Data

_GOOD = Text("{path} has no mistakes.", "{path} 没有错误。")


def check(config: Config = None, data: Data = DATA_DIR) -> None:
    """Check the settings file. 检查配置文件。"""
    from ..hosts.gateway.checks import refuse_bad_fallback, refuse_mistakes
    from ..settings.file import SettingsFile

    file = SettingsFile.named(config, data)
    settings = file.check()
    refuse_mistakes(settings, settings.gateway.host, settings.gateway.port)
    refuse_bad_fallback(settings)
    print(_GOOD.format(path=file.path))
