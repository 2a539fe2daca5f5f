"""botweir as a NoneBot2 plugin. The work is done in `botweir.hosts.nonebot`."""

from nonebot.plugin import PluginMetadata

from botweir import Refused
from botweir.hosts.nonebot.config import Config
from botweir.hosts.nonebot.events import caller_of
from botweir.hosts.nonebot.limits import rate_limit
from botweir.hosts.nonebot.plugin import install

__all__ = ["Refused", "caller_of", "cooldown", "meter", "rate_limit", "weir"]

__plugin_meta__ = PluginMetadata(
    name="botweir",
    description="限制刷屏、指令频率和 LLM 花费 | Rate limits and LLM budgets that hold",
    usage="/quota 或 /额度：查看 LLM 用量 | /quota: your LLM usage",
    type="application",
    config=Config,
    supported_adapters=None,
)

_plugin = install()
weir = _plugin.weir
meter = _plugin.calls.meter
cooldown = _plugin.limits.cooldown
