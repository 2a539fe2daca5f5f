"""Settings that only the gateway reads."""

from typing import Annotated

from .fields import About, Line, Name, Section


class ProviderRow(Section):
    id: Annotated[Name, About("Id", "ID")]
    base_url: Annotated[
        Line, About("Base URL", "接口地址", "Empty: the default upstream.", "留空则用默认上游。")
    ] = ""
    model: Annotated[Name, About("Model", "模型")]
    api_key_env: Annotated[
        Line,
        About(
            "Key variable",
            "密钥环境变量",
            "The environment variable that holds its key.",
            "存放密钥的环境变量名。",
        ),
    ] = ""


class Gateway(Section):
    pass
