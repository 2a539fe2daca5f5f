"""Amounts and waits as people read them."""

import math
from decimal import Decimal

from ..common.text import Text
from ..common.units import Period, Unit
from .meters import NANO

PERIODS: dict[Period, Text] = {
    "hour": Text("this hour", "本小时"),
    "day": Text("today", "今日"),
    "week": Text("this week", "本周"),
    "month": Text("this month", "本月"),
}

_SPANS = (
    (86_400, Text("{n} d", "{n} 天")),
    (3600, Text("{n} h", "{n} 小时")),
    (60, Text("{n} min", "{n} 分钟")),
    (1, Text("{n} s", "{n} 秒")),
)


def money(nanos: int) -> Decimal:
    return Decimal(nanos) / NANO


def figure(amount: int, unit: Unit) -> str:
    if unit != "cost":
        return f"{amount:,}"
    return f"{money(amount):,.4f}" if 0 < amount < NANO // 10 else f"{money(amount):,.2f}"


def unit_name(unit: Unit, currency: str) -> Text:
    if unit == "cost":
        return Text(currency, currency)
    return Text("tokens", "token") if unit == "tokens" else Text("calls", "次")


def duration(seconds: float) -> Text:
    """Rounded up to a second, so that waiting this long is always enough."""
    left, parts = max(1, math.ceil(seconds)), []
    for size, text in _SPANS:
        count, left = divmod(left, size)
        if count:
            parts.append(text.format(n=count))
    return Text(" ".join(part.en for part in parts), " ".join(part.zh for part in parts))
