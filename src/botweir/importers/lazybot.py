"""Lazybot's `rate-limit` and `shiro.limiter` blocks."""

from pathlib import Path
from typing import Any

from ..common.text import Text
from ..settings.parse import SettingsError, dump, parse
from . import spring
from .files import Damaged
from .merge import FoundSettings, listed

_SOURCE = "Lazybot"
_PLACES = (".", "config", "src/main/resources")
_BLOCKS = ("ratelimit.", "shiro.limiter.")
# Lazybot's manual has Shiro's limiter drop incoming events, and Shiro really paces outgoing calls.
_KEYS = {
    "ratelimit.enabled": ("http_limit.enabled",),
    "ratelimit.capacity": ("http_limit.capacity",),
    "ratelimit.refill": ("http_limit.refill",),
    "shiro.limiter.enable": ("event_limit.enabled", "send_limit.enabled"),
    "shiro.limiter.rate": ("event_limit.rate", "send_limit.rate"),
    "shiro.limiter.capacity": ("event_limit.capacity", "send_limit.capacity"),
    "shiro.limiter.awaittask": ("event_limit.await_task",),
    "shiro.limiter.timeout": ("event_limit.timeout_ms",),
}

_NO_BLOCKS = Text(
    "it sets no key of rate-limit or shiro.limiter for the active profile; --profile names another",
    "当前 profile 下没有 rate-limit 或 shiro.limiter 的配置项；可用 --profile 指定其他 profile",
)
_IGNORED = Text(
    "Lazybot does not read these keys, so they are left out: {keys}",
    "Lazybot 不会读取以下配置项，未导入：{keys}",
)
_OFF = Text(
    "Lazybot had these limits switched off, so botweir's own stay as they are: {sections}",
    "Lazybot 没有启用以下限流，botweir 自己的配置保持不变：{sections}",
)
_PER_CHAT = Text(
    "Shiro has one bucket for the whole bot. botweir has one per chat, unless event_limit.scope is global.",
    "Shiro 整个机器人共用一个令牌桶；botweir 每个会话各用一个，除非把 event_limit.scope 设为 global。",
)
_COMMANDS = Text(
    "Lazybot's command limits are in its Java source. Add them as `commands` rows.",
    "Lazybot 的指令限流写在 Java 源码中，请自行添加到 commands。",
)


def find(folder: Path) -> Path | None:
    paths = (folder / place / f"application{suffix}" for place in _PLACES for suffix in spring.SUFFIXES)
    return next((path for path in paths if path.exists()), None)


def read(path: Path, profiles: str | None = None) -> FoundSettings:
    """Raises BotweirError."""
    values: dict[str, dict[str, Any]] = {}
    properties = spring.read(path, _BLOCKS, profiles)
    for name, item in properties.items():
        for section, _, key in (target.partition(".") for target in _KEYS.get(name, ())):
            try:
                values.setdefault(section, {})[key] = dump(parse({section: {key: item.value}}))[section][key]
            except SettingsError as error:
                raise Damaged(item.path, error.mistakes[0].reason, item.key) from None
    if not values:
        raise Damaged(path, _NO_BLOCKS)
    notes = [_PER_CHAT, _COMMANDS] if "event_limit" in values else [_COMMANDS]
    if off := [section for section, keys in values.items() if keys.get("enabled") is False]:
        values = {section: keys for section, keys in values.items() if section not in off}
        notes.insert(0, _OFF.format(sections=listed(off)))
    if ignored := [item.key[:100] for name, item in properties.items() if name not in _KEYS]:
        notes.insert(0, _IGNORED.format(keys=listed(ignored)))
    return FoundSettings(_SOURCE, values, notes)
