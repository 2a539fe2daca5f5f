"""`botweir.yaml`: read at the start, watched for saves, and written by the dashboard."""

import asyncio
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from ..common.atomic import replace_file
from ..common.problems import Problems, log
from ..common.text import BotweirError, Text
from . import parse
from .document import MOST_BYTES, Document
from .last_good import LastGood, lay_over
from .model import Settings
from .rewrite import rewrite

FILE_NAME = "botweir.yaml"
_COPY_NAME = "last-good-botweir.yaml"
_OTHER_ENDINGS = (".yml", ".yaml.txt", ".yml.txt", ".yaml.yaml")
_NAME_PROBLEM = "settings-name"
_POLL_SECONDS = 0.25
_QUIET_POLLS = 2  # a file that is still being written must not be taken for a shorter one

_UNREADABLE = Text("{path} cannot be read: {error}", "无法读取 {path}：{error}")
_UNWRITABLE = Text("{path} cannot be written: {error}", "无法写入 {path}：{error}")
_EMPTY = Text(
    "{path} is missing or empty. To return to the defaults, write `enabled: true` in it.",
    "{path} 不存在或为空。若要恢复默认配置，请在其中写入 enabled: true。",
)
_MISNAMED = Text(
    "{found} is not read. Rename it to {name}, or delete it. On Windows, first let File Explorer show "
    "file name extensions.",
    "不会读取 {found}。请把它改名为 {name}，或将其删除。在 Windows 上，请先在资源管理器的“查看”中勾选"
    "“文件扩展名”。",
)
_CUT_SHORT = Text(
    "{path} breaks off in the middle of a line. If that is meant, end it with a line break.",
    "{path} 在一行的中间中断了。如果确属有意，请在末尾加一个换行。",
)
_MEND_FIRST = Text("Mend the settings file first. {error}", "请先修正配置文件。{error}")
_BY_HAND = Text(
    "This change cannot be written into {path}, perhaps because of a YAML anchor. Edit the file by hand.",
    "无法把这项修改写入 {path}（可能因为其中使用了 YAML 锚点），请手动编辑该文件。",
)
_RELOADED = Text("Applied {path}", "已应用 {path}")


def read(path: Path) -> Settings:
    """Raises BotweirError, with the key and line of each mistake."""
    return Document(path, _bytes(path, required=True)).settings()


class SettingsFile:
    """Whatever happens to the file, the last good settings stay in force, also across a restart."""

    def __init__(self, path: Path, data_dir: Path, *, required: bool = False) -> None:
        """`required`: the operator named this file, so its absence at the start is a mistake."""
        self.path = path
        self._good = LastGood(data_dir / _COPY_NAME)
        self._required = required
        self._lock = asyncio.Lock()
        self._document = lru_cache(2)(partial(Document, path))  # YAML is slow to parse

    @classmethod
    def named(cls, config: Path | None, data_dir: Path) -> Self:
        """The file that `--config` names, or else the one in the working folder, if any."""
        return cls(config or Path(FILE_NAME), data_dir, required=config is not None)

    def check(self) -> Settings:
        """Read the file as a reload would, or raise BotweirError."""
        if misnamed := self._misnamed():
            raise BotweirError(misnamed)
        return self._read(_bytes(self.path, required=True))

    def start(self) -> Settings:
        """Raises BotweirError only if there are no good settings. Otherwise `watch` reports the mistake."""
        required = self._required and not self._misnamed()
        return self._good.choose(_bytes(self.path, required=required), self._read)

    async def watch(self, apply: Callable[[Settings], None], problems: Problems) -> None:
        """Apply each save, until cancelled."""
        await asyncio.to_thread(self._good.keep, self._good.content)
        seen, quiet = self._stamp(), _QUIET_POLLS
        while True:
            if quiet == _QUIET_POLLS:
                async with self._lock:
                    if not await self._reload(apply, problems, seen):
                        quiet = 0  # when a Windows program lets go of a file, nothing about it changes
            if misnamed := self._misnamed():
                problems.report(_NAME_PROBLEM, misnamed, urgent=True)
            else:
                problems.clear(_NAME_PROBLEM)
            await asyncio.sleep(_POLL_SECONDS)
            stamp = self._stamp()
            seen, quiet = stamp, quiet + 1 if stamp == seen else 0

    async def save(self, changed: Mapping[str, Any]) -> None:
        """Write these top-level keys (JSON values), or raise BotweirError and change nothing."""
        async with self._lock:
            await asyncio.to_thread(self._save, changed)

    async def _reload(self, apply: Callable[[Settings], None], problems: Problems, stamp: object) -> bool:
        """Returns whether the file could be read."""
        data = None
        try:
            with self._good.reporting(problems):
                data = _bytes(self.path)
                if self._stamp() == stamp and data != self._good.content:
                    apply(await asyncio.to_thread(self._read, data))
                    await asyncio.to_thread(self._good.keep, data)
                    log.info("%s", _RELOADED.format(path=self.path))
        except Exception:  # a fault in applying one save must not end the watch for the next
            log.exception("botweir: %s could not be applied | 该配置文件未能生效", self.path)
        return data is not None

    def _read(self, data: bytes) -> Settings:
        if not data and (misnamed := self._misnamed()):
            raise BotweirError(misnamed)
        document = self._document(data)
        if document.values is None and self._document(self._good.content).values:
            raise BotweirError(_EMPTY.format(path=self.path))
        if _is_cut_short(*(part.decode(document.encoding, "replace") for part in (data, self._good.content))):
            raise BotweirError(_CUT_SHORT.format(path=self.path))
        return document.settings()

    def _misnamed(self) -> Text | None:
        """A later save under another ending, as Notepad adds one. Its limits would go unenforced."""
        saved = _saved_at(self.path)
        for twin in (self.path.parent / f"{self.path.stem}{ending}" for ending in _OTHER_ENDINGS):
            if _saved_at(twin) > saved:
                return _MISNAMED.format(found=twin, name=self.path.name)
        return None

    def _save(self, changed: Mapping[str, Any]) -> None:
        data, good = _bytes(self.path), self._good.content
        try:
            document = self._document(data)
            if document.values is None and self._document(good).values:
                document, data = self._document(good), good
            old = self._read(data)
        except BotweirError as error:
            raise BotweirError(_MEND_FIRST.format(error=error.text)) from None
        in_force = old if data == good else self._document(good).settings()
        new = parse.parse(lay_over(parse.dump(old), in_force, changed))
        written = rewrite(document, old, new).encode(document.encoding)
        try:
            is_right = self._document(written).settings() == new
        except BotweirError:
            is_right = False
        if not is_right:
            raise BotweirError(_BY_HAND.format(path=self.path))
        try:
            replace_file(self.path, written, private=True, sync=True)  # `store` may hold a password
        except OSError as error:
            raise BotweirError(_UNWRITABLE.format(path=self.path, error=error.strerror)) from None
        # Otherwise the file also holds an edit by hand, which `watch` has yet to apply.
        if data == good:
            self._good.keep(written)

    def _stamp(self) -> object:
        try:
            stat = self.path.stat()
        except OSError:
            return None
        return stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino


def _saved_at(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return -1


def _is_cut_short(text: str, whole: str) -> bool:
    """As a full disk or a crash leaves a file: the rest of a line is gone, and all the lines after it."""
    lost = whole[len(text) :]
    is_mid_line = text[-1:] not in "\r\n" and lost[:1] not in "\r\n"
    return whole.startswith(text) and is_mid_line and "\n" in lost.strip()


def _bytes(path: Path, *, required: bool = False) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not required:
            return b""
        raise BotweirError(_UNREADABLE.format(path=path, error=error.strerror)) from None
