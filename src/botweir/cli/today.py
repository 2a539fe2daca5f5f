"""Today's usage for another process: from the ledger, or from the gateway that has it open."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from ..admin.api.params import Params
from ..admin.api.usage import usage
from ..admin.site.access import TOKEN_FILE, TOKEN_VARIABLE
from ..common.text import BotweirError, Text
from ..hosts.gateway.address import URL_FILE
from ..settings.typed import visible
from ..weir import Weir

_NO_DATA = Text(
    "There is no data folder at {path}. Name the gateway's with --data.",
    "{path} 不是数据目录。请用 --data 指定网关的数据目录。",
)
_NO_ANSWER = Text(
    "The data folder is in use, and the gateway at {url} does not answer: {error}",
    "数据目录正在使用中，但 {url} 的网关没有响应：{error}",
)
_WRONG_TOKEN = Text(
    f"The gateway refused the admin token. Set {TOKEN_VARIABLE} as it is set for the gateway.",
    f"网关拒绝了管理令牌。请把 {TOKEN_VARIABLE} 设置为与网关相同的值。",
)


async def today(weir: Weir) -> dict[str, Any]:
    """The admin API's `usage`. Only the store is opened: looking must neither purge nor send alerts."""
    if not weir.data_dir.is_dir():
        raise BotweirError(_NO_DATA.format(path=weir.data_dir))
    try:
        await weir.store.open()
    except BotweirError:
        if url := _text(weir.data_dir / URL_FILE):
            return _ask(url, os.environ.get(TOKEN_VARIABLE) or _text(weir.data_dir / TOKEN_FILE))
        raise
    try:
        return await usage(weir, Params({}))
    finally:
        await weir.store.close()


def _ask(url: str, token: str) -> dict[str, Any]:
    request = Request(f"{url}/api/usage", headers={"Authorization": f"Bearer {visible(token).strip()}"})
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
            return dict(json.load(response))
    except (OSError, ValueError) as error:
        is_refused = isinstance(error, HTTPError) and error.code == 401
        raise BotweirError(_WRONG_TOKEN if is_refused else _NO_ANSWER.format(url=url, error=error)) from None


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError):
        return ""
