"""What the operator is told when a ledger file cannot be used."""

import errno
import sqlite3
from pathlib import Path

from ...common.text import Text
from .schema import DamagedFileError, NewerFormatError

Fault = (sqlite3.Error, OSError)

_LOCKED = Text("another program has locked it", "文件被其他程序锁定")
_FULL = Text("the disk is full", "磁盘已满")
_DAMAGED = Text(
    "it is damaged. Restore a backup, or move the file away to start afresh",
    "文件已损坏。请恢复备份，或移走该文件以重新开始",
)
_NEWER = Text("a newer botweir wrote it. Upgrade botweir", "它由更新版本的 botweir 写入。请升级 botweir")
_OTHER = Text("it cannot be read or written ({error})", "文件无法读写（{error}）")
_UNUSABLE = Text("The ledger {path} cannot be used: {cause}.", "账本 {path} 无法使用：{cause}。")

STANDBY_ON_DISK = Text(
    "{fault} Limits stay in force. New spend waits in a standby file, and is added once the ledger works.",
    "{fault}限额仍然生效。新的用量暂存在备用文件中，账本恢复后会自动补记。",
)
STANDBY_IN_MEMORY = Text(
    "{fault} Limits stay in force. New spend waits in memory, and is lost if the bot stops first.",
    "{fault}限额仍然生效。新的用量暂存在内存中，若在修复前停止机器人则会丢失。",
)
SLOW = Text(
    "The ledger {path} is not answering: the disk is stalled or overloaded. Limits stay in force.",
    "账本 {path} 没有响应：磁盘卡住或过载。限额仍然生效。",
)
IN_USE = Text(
    "Another botweir process is using the data folder {path}. Stop it, or give this one its own folder.",
    "另一个 botweir 进程正在使用数据目录 {path}。请先停止它，或为本进程指定单独的目录。",
)


def is_lasting(error: Exception) -> bool:
    """Trying again is no use until the file changes."""
    return _cause(error) in (_DAMAGED, _NEWER)


def describe(path: Path, error: Exception) -> Text:
    return _UNUSABLE.format(path=path, cause=_cause(error).format(error=error))


def _cause(error: Exception) -> Text:
    if isinstance(error, NewerFormatError):
        return _NEWER
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if isinstance(error, DamagedFileError) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return _DAMAGED
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return _LOCKED
    if code == sqlite3.SQLITE_FULL or getattr(error, "errno", None) == errno.ENOSPC:
        return _FULL
    return _OTHER
