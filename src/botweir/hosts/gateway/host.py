"""What the core may ask of the gateway."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...common.text import Text
from ...host import Choice, Host, Step, Tell
from ...settings.file import SettingsFile
from ...settings.model import Settings
from ...weir import Weir
from .proxy.upstreams import Upstreams
from .relay.relay import Relay


class GatewayHost(Host):
    name = "gateway"
    has_chat = True
    knows_platforms = False
    lists_every_provider = True
    uses_gateway_settings = True
    unattributed_hint = Text(
        "Some LLM calls name no caller, so they share the unattributed account and its cap. Send the "
        'headers X-Botweir-Group and X-Botweir-User, or `user: "<group>:<user>"` in the request, or give '
        "each group the base URL /v1/groups/<group>.",
        "有些 LLM 调用没有注明调用者，只能共用“未归属”账户及其上限。请发送请求头 X-Botweir-Group 和 "
        'X-Botweir-User，或在请求中填写 user: "<群号>:<QQ号>"，或为每个群使用接口地址 /v1/groups/<群号>。',
    )

    def __init__(self, file: SettingsFile, settings: Settings, data_dir: Path) -> None:
        """Makes the weir, and the two parts that both need it and answer its questions."""
        self._file = file
        self.weir = Weir(settings, data_dir, host=self)
        self.upstreams = Upstreams(settings, self.weir.problems)
        self.relay = Relay(self.weir)
        self.steps: Callable[[], Sequence[Step]] = tuple  # until the gateway listens

    def set_up(self) -> Sequence[Step]:
        return self.steps()

    def configured(self) -> None:
        self.upstreams.configure(self.weir.settings)
        # A missing provider is reported now, and not when the first group reaches its limit.
        if self.weir.settings.over_limit_policy.action == "fallback_provider":
            self.weir.admission.fallback_model()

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

    def ways_to(self, admin: str) -> Sequence[Tell]:
        return self.relay.ways_to(admin)
