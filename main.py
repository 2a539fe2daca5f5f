"""AstrBot binds only what this file defines. The work is done in src/botweir/hosts/astrbot/."""

from pathlib import Path

from astrbot.api import AstrBotConfig
from astrbot.api.event import AstrMessageEvent, filter
from astrbot.api.star import Context, Star

from .src.botweir.hosts.astrbot import lifecycle
from .src.botweir.hosts.astrbot.config_file import ConfigFile

_config_file = ConfigFile(Path(__file__).parent)


class Botweir(Star):
    def __init__(self, context: Context, config: AstrBotConfig) -> None:
        super().__init__(context)
        self.config = config

    async def initialize(self) -> None:
        self.plugin = await lifecycle.start(self.context, self.config)
        _config_file.report(self.plugin.weir.problems)

    async def terminate(self) -> None:
        await lifecycle.stop()

    @filter.command("quota", alias={"额度"})
    async def quota(self, event: AstrMessageEvent) -> None:
        """查看 LLM 用量和额度 | Show LLM usage and allowance"""
        await self.plugin.chat.answer_quota(event)
