"""`botweir migrate` and `botweir backup`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..common.text import BotweirError, Text
from .options import DATA_DIR, Config, Data

_NO_REDIS = Text(
    "Set `store` to the Redis address first, or give --redis.",
    "请先把 store 设为 Redis 地址，或使用 --redis。",
)
_MOVED = Text(
    "Moved {calls:,} calls and {tokens:,} tokens; the totals agree.",
    "已迁移 {calls:,} 次调用、{tokens:,} token，合计核对一致。",
)
_NOW_EMBEDDED = Text("Empty the `store` setting to use them.", "清空 store 设置即可使用。")
_COPIED = Text("Copied {ledger} to {target}.", "已将 {ledger} 复制到 {target}。")


class StoreKind(StrEnum):
    REDIS = "redis"
    SQLITE = "sqlite"


def migrate(
    to: Annotated[StoreKind, typer.Option(help="Where the history goes. 迁移到哪里。")] = StoreKind.REDIS,
    redis: Annotated[
        str, typer.Option(metavar="URL", help="In place of the `store` setting. 代替 store 设置。")
    ] = "",
    config: Config = None,
    data: Data = DATA_DIR,
) -> None:
    """Move the history between SQLite and Redis. 在 SQLite 与 Redis 之间迁移历史。"""
    import asyncio

    from ..settings.file import SettingsFile
    from ..store.transfer import to_redis, to_sqlite

    url = redis or SettingsFile.named(config, data).start().store
    if not url:
        raise BotweirError(_NO_REDIS)
    moved = asyncio.run((to_redis if to == StoreKind.REDIS else to_sqlite)(url, data))
    print(_MOVED.format(calls=moved.calls, tokens=moved.tokens))
    if to == StoreKind.SQLITE:
        print(_NOW_EMBEDDED)


def backup(
    target: Annotated[Path, typer.Argument(metavar="FILE", help="The copy to make. 备份文件。")],
    data: Data = DATA_DIR,
) -> None:
    """Copy the ledger, even while the bot runs. 备份账本，无需停止机器人。"""
    from ..store.sqlite import copies

    ledger = copies.ledger_in_use(data)
    copies.backup(ledger, target)
    print(_COPIED.format(ledger=ledger, target=target))
