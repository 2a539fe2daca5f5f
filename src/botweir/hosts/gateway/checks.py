"""Mistakes in settings that only the gateway can see."""

from difflib import get_close_matches
from urllib.parse import urlsplit

from ...common.text import BotweirError, Text
from ...settings.model import Settings

_LOCAL_NAMES = ("127.0.0.1", "localhost", "0.0.0.0")

_LOOP = Text(
    "{key}: this address is the gateway's own. Give the vendor's base URL.",
    "{key}：这个地址指向了网关自己，请填写服务商的接口地址。",
)
_TWICE = Text(
    "providers[{index}].id: an earlier row has this id too, so a key could reach the wrong vendor.",
    "providers[{index}].id：与前面某一行的 ID 相同，密钥可能因此被发给错误的服务商。",
)
_MISTYPED = Text(
    "over_limit_policy.fallback_provider_id: this looks like a mistyped id of providers, and would be taken "
    "for a model's name. The rows are: {ids}",
    "over_limit_policy.fallback_provider_id：这像是写错了的服务商 ID，将被当作模型名。现有：{ids}",
)
_NO_MODEL = Text(
    "providers[{index}].model: the fallback's row needs a model, or groups would stop at their limit.",
    "providers[{index}].model：用于回退的服务商必须填写模型，否则群达到上限后将直接停止。",
)


def refuse_mistakes(settings: Settings, host: str, port: int) -> None:
    ids: set[str] = set()
    for index, row in enumerate(settings.providers):
        if row.id in ids:
            raise BotweirError(_TWICE.format(index=index))
        ids.add(row.id)
    addresses = {f"providers[{index}].base_url": row.base_url for index, row in enumerate(settings.providers)}
    for key, address in {"gateway.llm": settings.gateway.llm, **addresses}.items():
        url = urlsplit(address)
        is_here = url.hostname == host or (url.hostname in _LOCAL_NAMES and host in _LOCAL_NAMES)
        if is_here and url.port == port:
            raise BotweirError(_LOOP.format(key=key))


def refuse_bad_fallback(settings: Settings) -> None:
    name, ids = settings.fallback_id, [row.id for row in settings.providers]
    if name is None:
        return
    if name in ids:
        if not settings.providers[ids.index(name)].model:
            raise BotweirError(_NO_MODEL.format(index=ids.index(name)))
    # A model's name may be close to its vendor's, but has a number or a dash.
    elif get_close_matches(name.lower(), [each.lower() for each in ids], cutoff=0.8) and name.isalpha():
        raise BotweirError(_MISTYPED.format(ids=", ".join(ids)))
