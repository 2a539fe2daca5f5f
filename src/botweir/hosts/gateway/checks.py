"""Mistakes in settings that only the gateway can see."""

from urllib.parse import urlsplit

from ...common.text import BotweirError, Text
from ...settings.model import Settings

_LOCAL_NAMES = ("127.0.0.1", "localhost", "0.0.0.0")

_LOOP = Text(
    "{key}: this address is the gateway's own. Give the vendor's base URL.",
    "{key}：这个地址指向了网关自己，请填写服务商的接口地址。",
)
_NO_PROVIDER = Text(
    "over_limit_policy.fallback_provider_id: no row of providers has this id, so groups would stop "
    "at their limit. The rows are: {ids}",
    "over_limit_policy.fallback_provider_id：providers 中没有这个 ID，群达到上限后将直接停止。现有：{ids}",
)


def refuse_loop(settings: Settings, host: str, port: int) -> None:
    addresses = {f"providers[{index}].base_url": row.base_url for index, row in enumerate(settings.providers)}
    for key, address in {"gateway.llm": settings.gateway.llm, **addresses}.items():
        url = urlsplit(address)
        is_here = url.hostname == host or (url.hostname in _LOCAL_NAMES and host in _LOCAL_NAMES)
        if is_here and url.port == port:
            raise BotweirError(_LOOP.format(key=key))


def refuse_unknown_fallback(settings: Settings) -> None:
    """A file with no `providers` may be NoneBot's, where the id is a model's name."""
    policy, ids = settings.over_limit_policy, [row.id for row in settings.providers]
    if ids and policy.action == "fallback_provider" and policy.fallback_provider_id not in ids:
        raise BotweirError(_NO_PROVIDER.format(ids=", ".join(ids)))
