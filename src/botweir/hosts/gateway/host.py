"""What the core may ask of the gateway."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...caller import Caller
from ...common.text import Text
from ...host import Choice, Host, SetUpStep, Tell
from ...settings.file import SettingsFile
from ...settings.model import Settings
from ...weir import Weir
from .proxy.upstreams import Upstreams
from .relay.relay import Relay


class GatewayHost(Host):
    name = "gateway"
    has_chat = True
    knows_platforms = False
    uses_gateway_settings = True
    unattributed_hint = Text(
        "Some LLM calls could not be traced to a chat, so they share the unattributed account and its cap. "
        "Scheduled jobs are usual here. If it is most calls, connect the QQ client through the relay (--bot "
        "or --qq), or have the bot send the headers X-Botweir-Group and X-Botweir-User.",
        "有些 LLM 调用无法对应到任何聊天，只能共用“未归属”账户及其上限，定时任务通常如此。"
        "如果大多数调用都是这样，请让协议端经由中继连接（--bot 或 --qq），"
        "或让机器人发送请求头 X-Botweir-Group 和 X-Botweir-User。",
    )

    def __init__(self, file: SettingsFile, settings: Settings, data_dir: Path) -> None:
        """Makes the weir, and the two parts that both need it and answer its questions."""
        self._file = file
        self.weir = Weir(settings, data_dir, host=self)
        self.upstreams = Upstreams(settings, self.weir.problems)
        self.relay = Relay(self.weir)
        self.steps: Callable[[], Sequence[SetUpStep]] = tuple  # until the gateway listens

    def set_up(self) -> Sequence[SetUpStep]:
        return self.steps()

    def configured(self) -> None:
        self.upstreams.configure(self.weir.settings)
        # A missing provider is reported now, and not when the first group reaches its limit.
        if self.weir.settings.fallback_id is not None:
            self.weir.fallback_model()

    def fallback_model(self, provider_id: str) -> str | None:
        upstream = self.upstreams.fallback(provider_id)
        return upstream.model if upstream else None

    def seller(self, model: str, *, fallback: bool = False) -> str:
        name = self.weir.settings.over_limit_policy.fallback_provider_id
        upstream = self.upstreams.fallback(name) if fallback else self.upstreams.default
        return str(upstream.base) if upstream else ""

    async def providers(self) -> Sequence[Choice]:
        return [Choice(row.id, row.model) for row in self.weir.settings.providers if row.model]

    async def groups(self) -> Sequence[Choice]:
        return await self.relay.groups()

    async def commands(self) -> Sequence[Choice]:
        return [Choice(name) for name in self.weir.settings.plain_commands]

    async def save_settings(self, changed: Mapping[str, Any]) -> None:
        await self._file.save(changed)

    def way_to_answer(self, caller: Caller) -> Tell | None:
        return self.relay.way_to_answer(caller)

    def ways_to(self, admin: str) -> Sequence[Tell]:
        return self.relay.ways_to(admin)
