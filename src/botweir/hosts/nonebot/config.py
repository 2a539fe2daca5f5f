"""What the plugin reads from NoneBot's `.env`. The limits themselves are in `botweir.yaml`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from nonebot import get_driver, get_plugin_config
from pydantic import BaseModel, BeforeValidator, ValidationError

from ...common.text import BotweirError, Text
from ...settings import typed

_UNKNOWN = Text(
    "{unknown} in .env is not read. Limits go in botweir.yaml; .env takes only {known}.",
    "不会读取 .env 中的 {unknown}。各项限制请写在 botweir.yaml 中；.env 只接受 {known}。",
)
_MISTAKE = Text("{name} in .env: {reason}", ".env 中的 {name}：{reason}")
_RETYPE = Text(
    "the name has invisible characters in it; type it again, and save the file as UTF-8",
    "名称中有不可见字符；请重新输入，并以 UTF-8 编码保存文件",
)
_BACKSLASH = Text("write a path that has backslashes without double quotes", "含反斜杠的路径请不要加双引号")
_NOT_TEXT = Text("true and false cannot be used here", "此处不能使用 true 或 false")
_NOT_A_PATH = Text("{value} is not a path such as /static", "{value} 不是 /static 这样的路径")
# A bot that also calls a gateway may keep its address and key under names like ours.
_GATEWAY_ENDINGS = ("_key", "_url")


def _text(value: object) -> str:
    """NoneBot reads a value that is all digits as a number, and `true` as a switch."""
    if isinstance(value, bool):
        raise typed.Unreadable(_NOT_TEXT)
    return typed.unquoted(typed.text(value))


def _file_path(value: object) -> Path:
    if any(character < " " for character in str(value)):  # in double quotes, the \n of D:\new is a line break
        raise typed.Unreadable(_BACKSLASH)
    return Path(_text(value))


def _url_path(value: object) -> str:
    if not (path := typed.plain(_text(value)).strip("/'\" ")):  # "/" would stand for every path of the server
        raise typed.Unreadable(_NOT_A_PATH, value)
    return f"/{path}/"


FilePath = Annotated[Path, BeforeValidator(_file_path)]
UrlPath = Annotated[str, BeforeValidator(_url_path)]


class Config(BaseModel):
    botweir_config: Annotated[FilePath | None, BeforeValidator(lambda path: path or None)] = None
    botweir_data_dir: FilePath = Path("botweir-data")
    botweir_admin_token: Annotated[str, BeforeValidator(_text)] = ""
    botweir_dashboard_path: UrlPath = "/botweir/"
    # Only for a union does NoneBot pass on a list that is not JSON.
    botweir_http_exempt: Annotated[tuple[UrlPath, ...] | tuple[()], BeforeValidator(typed.items)] = ()


def read_config() -> Config:
    """Raises BotweirError."""
    _refuse_unknown(get_driver().config.model_dump())
    try:
        return get_plugin_config(Config)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        reason = cause.text if isinstance(cause, typed.Unreadable) else first["msg"]
        raise BotweirError(_MISTAKE.format(name=str(first["loc"][0]).upper(), reason=reason)) from None


def _refuse_unknown(names: Iterable[str]) -> None:
    """NoneBot would pass over a limit set in `.env`, or a misspelt path to the settings, in silence."""
    unknown = []
    for name in names:
        seen = typed.visible(name).replace("\0", "")  # PowerShell's >> adds a line in UTF-16
        if seen in Config.model_fields:
            if seen != name:
                raise BotweirError(_MISTAKE.format(name=seen.upper(), reason=_RETYPE))
        elif seen.startswith("botweir_") and not seen.endswith(_GATEWAY_ENDINGS):
            unknown.append(seen)
    if unknown:
        known = ", ".join(Config.model_fields)
        raise BotweirError(_UNKNOWN.format(unknown=", ".join(unknown).upper(), known=known.upper()))
