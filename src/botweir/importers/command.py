"""What `botweir import` does. It reads every file before it changes anything."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..common.problems import log
from ..common.text import BotweirError, Text
from ..host import Host
from ..settings.file import SettingsFile, read
from ..settings.model import Settings
from ..weir import Weir
from . import lazybot, old_history, old_settings
from .files import OLD_PLUGIN, Damaged, Folder
from .merge import FoundSettings, say, set_keys, take
from .takeover import AstrBotUsage, Takeover, digest, find_usage

_NO_SUCH = Text("{path} does not exist.", "{path} 不存在。")
_GIVE_THE_FOLDER = Text(
    "{path} is not a YAML file. To import the old plugin or AstrBot, give the folder.",
    "{path} 不是 YAML 文件。要导入旧插件或 AstrBot 的数据，请指定所在目录。",
)
_NOTHING_THERE = Text(
    "{path} holds nothing to import. Give AstrBot's folder, a folder with the old plugin's files, or "
    "Lazybot's application.yaml.",
    "{path} 中没有可导入的内容。请指定 AstrBot 的目录、存放旧插件文件的目录，"
    "或 Lazybot 的 application.yaml。",
)
_TAKEN_BEFORE = Text("The old plugin's settings were imported before.", "旧插件的配置此前已导入。")
_COUNTED = Text(
    "Left out {calls:,} calls from times that the ledger already accounts for.",
    "有 {calls:,} 次调用所在的时段已记入账本，未重复导入。",
)
_NO_NEW_USAGE = Text("There is no new usage to import.", "没有新的用量需要导入。")
_NO_PROVIDER = Text(
    "Add a `providers` row with the id {id}. Until then the gateway takes it for the name of a model at the "
    "default upstream.",
    "请在 providers 中添加 id 为 {id} 的一行；在此之前，网关会把它当作默认服务商的模型名。",
)
_DONE = Text("Done. Settings: {config}. Data: {data}.", "完成。配置：{config}；数据：{data}。")


class _FileHost(Host):
    def __init__(self, file: SettingsFile) -> None:
        self._file = file

    async def save_settings(self, changed: Mapping[str, Any]) -> None:
        await self._file.save(changed)


class Found(NamedTuple):
    old_plugin: FoundSettings | None
    lazybot: FoundSettings | None
    history: old_history.History
    usage: AstrBotUsage


def gather(source: Path, config: Path, profiles: str | None = None) -> Found:
    """Read and check everything. Raises BotweirError."""
    try:
        return _gather(source, config, profiles)
    except OSError as error:  # such as another user's folder
        raise Damaged(Path(error.filename or source), error.strerror) from None


def _gather(source: Path, config: Path, profiles: str | None) -> Found:
    if not source.exists():
        raise BotweirError(_NO_SUCH.format(path=source))
    if source.suffix.lower() in (".json", ".db") and source.is_file():
        raise BotweirError(_GIVE_THE_FOLDER.format(path=source))
    settings = read(config) if config.exists() else Settings()
    folder = Folder.find(source)
    yaml = lazybot.find(source) if source.is_dir() else source
    found = Found(
        old_settings.read(folder, settings),
        lazybot.read(yaml, profiles) if yaml else None,
        old_history.read(folder),
        find_usage(folder),
    )
    if found.usage.statistics:
        found.usage.statistics.check()
    elif not (found.old_plugin or found.lazybot or found.history):
        raise BotweirError(_NOTHING_THERE.format(path=source))
    return found


async def apply(found: Found, config: Path, data_dir: Path) -> None:
    """Raises BotweirError."""
    file, old = SettingsFile(config, data_dir), found.old_plugin
    async with Weir(file.start(), data_dir, host=_FileHost(file)) as weir:
        takeover = Takeover(weir, weir.clock.now(), meters_astrbot=False)
        takeover.need_store()
        if old and digest(old) == takeover.record.settings:
            log.info("%s", _TAKEN_BEFORE)
            old = None
        sources = [source for source in (old, found.lazybot) if source]
        await take(weir, sources, set_keys(weir.settings, written=True))
        if old:
            takeover.settings_taken(old)
            _check_fallback(weir)
        if found.history or found.usage.statistics:
            has_new_history = bool(found.history) and not takeover.record.history_taken
            tally = await takeover.book(found.usage, found.history or None)
            if tally.counted:
                log.info("%s", _COUNTED.format(calls=tally.counted))
            if not (tally.calls or has_new_history):
                log.info("%s", _NO_NEW_USAGE)
    log.info("%s", _DONE.format(config=config, data=data_dir))


def _check_fallback(weir: Weir) -> None:
    policy = weir.settings.over_limit_policy
    known = [row.id for row in weir.settings.providers]
    if policy.action == "fallback_provider" and policy.fallback_provider_id not in known:
        say(weir, OLD_PLUGIN, _NO_PROVIDER.format(id=policy.fallback_provider_id))
