"""What the operator is told when a ledger file cannot be used."""

import errno
import sqlite3
from contextlib import suppress
from pathlib import Path

from ...common.atomic import scratch_beside
from ...common.text import Text
from .schema import DamagedFileError, NewerFormatError

Fault = (sqlite3.Error, OSError)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 65_536

_LOCKED = Text("another program has locked it", "文件被其他程序锁定")
_FULL = Text("the disk is full", "磁盘已满")
_DAMAGED = Text(
    "it is damaged. Restore a backup, or move the file away to start afresh (on Windows, stop the bot first)",
    "文件已损坏。请恢复备份，或移走该文件以重新开始（在 Windows 上请先停止机器人）",
)
_NEWER = Text("a newer botweir wrote it. Upgrade botweir", "它由更新版本的 botweir 写入。请升级 botweir")
_STATEMENT = Text(
    "SQLite {version} refused a statement ({error}). The disk is not at fault: botweir needs SQLite 3.31 or"
    " later, and a file that no other program has altered",
    "SQLite {version} 拒绝了一条语句（{error}）。这不是磁盘故障：botweir 需要 SQLite 3.31 或更高版本，"
    "且文件未被其他程序改动",
)
_OTHER = Text("it cannot be read or written ({error})", "文件无法读写（{error}）")
_UNUSABLE = Text("The ledger {path} cannot be used: {cause}.", "账本 {path} 无法使用：{cause}。")

STANDBY_ON_DISK = Text(
    "{fault} Limits stay in force. New spend waits in a standby file, and is added once the ledger works.",
    "{fault}各项上限仍然生效。新的用量暂存在备用文件中，账本恢复后会自动补记。",
)
STANDBY_IN_MEMORY = Text(
    "{fault} Limits stay in force. New calls wait in memory, and leave the history if the bot stops first.",
    "{fault}各项上限仍然生效。新的用量暂存在内存中，若在修复前停止机器人则不会记入历史。",
)
LOST = Text(
    "The ledger {path} was emptied, deleted or replaced. Limits still count what was spent in the running"
    " periods, but the history is gone. Stop the bot and restore a backup, or restart it to go on without.",
    "账本 {path} 被清空、删除或替换。本周期已用的额度仍然有效，但历史记录已丢失。"
    "请停止机器人并恢复备份，或直接重启以继续使用。",
)
PUT_BACK = Text(
    "The ledger {path} was deleted or moved while in use. botweir has written it again, and nothing is lost.",
    "账本 {path} 在使用中被删除或移走。botweir 已将其重新写出，数据没有丢失。",
)
SLOW = Text(
    "The ledger {path} is not answering: the disk is stalled or overloaded. Limits stay in force.",
    "账本 {path} 没有响应：磁盘卡住或过载。各项上限仍然生效。",
)
IN_USE = Text(
    "Another botweir process is using the data folder {path}. Stop it, or give this one its own folder.",
    "另一个 botweir 进程正在使用数据目录 {path}。请先停止它，或为本进程指定单独的目录。",
)


def is_lasting(error: Exception) -> bool:
    """Trying again is no use until the file changes."""
    return _cause(error) in (_DAMAGED, _NEWER)


def describe(path: Path, error: Exception) -> Text:
    cause = _FULL if is_full(path, error) else _cause(error)
    return _UNUSABLE.format(path=path, cause=cause.format(error=error, version=sqlite3.sqlite_version))


def is_full(path: Path, error: Exception) -> bool:
    """SQLite reports most kinds of no room as a plain I/O error, so try a write."""
    if (cause := _cause(error)) is not _OTHER:
        return cause is _FULL
    probe = scratch_beside(path)
    try:
        probe.write_bytes(bytes(_PROBE_BYTES))
    except OSError as refusal:
        return refusal.errno in _NO_ROOM
    finally:
        with suppress(OSError):
            probe.unlink()
    return False


def _cause(error: Exception) -> Text:
    if isinstance(error, NewerFormatError):
        return _NEWER
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if isinstance(error, DamagedFileError) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return _DAMAGED
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return _LOCKED
    if code == sqlite3.SQLITE_FULL or getattr(error, "errno", None) in _NO_ROOM:
        return _FULL
    return _STATEMENT if code == sqlite3.SQLITE_ERROR else _OTHER
