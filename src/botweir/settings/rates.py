"""Settings of the rate limits."""

from contextlib import suppress
from decimal import Decimal
from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..caller import RateScope
from ..common.text import Text
from . import typed
from .fields import About, Count, Name, Names, Positive, Section, Switch, Whole, length_in, one_of, rate_in

TimeUnit = Literal["milliseconds", "seconds", "minutes", "hours", "days"]

_NOT_A_NETWORK = Text("{value} is not an IP address or network", "{value} 不是 IP 地址或网段")


def _networks(values: tuple[str, ...]) -> tuple[str, ...]:
    for value in values:
        try:
            ip_network(value, strict=False)
        except ValueError:
            raise typed.Unreadable(_NOT_A_NETWORK, value) from None
    return values


Enabled = Annotated[Switch, About("Enabled", "启用")]
Observe = Annotated[
    Switch,
    BeforeValidator(lambda value: False if typed.is_blank(value) else value),
    About(
        "Observe only",
        "仅观察",
        "Record who would be stopped; stop nobody.",
        "只记录谁会被拦下，不实际拦截。",
    ),
]
Burst = Annotated[
    Count, About("Burst", "突发容量", "How many may pass at once.", "一次最多可以连续通过多少个。")
]
Scope = Annotated[
    RateScope, one_of(RateScope), About("Scope", "范围", "Who has a count of their own.", "次数按谁来计算。")
]


class CommandRow(Section):
    name: Annotated[
        Name, About("Command", "指令", "Without its prefix.", "不含前缀的指令名。", source="command")
    ]
    aliases: Annotated[
        Names,
        About(
            "Aliases",
            "别名",
            "They count as uses of the same command. AstrBot and NoneBot supply their own.",
            "别名和指令合在一起计次。AstrBot 和 NoneBot 中已注册的别名无需填写。",
        ),
    ] = ()
    capacity: Burst
    refill_tokens: Annotated[Count, About("Uses regained", "每次恢复次数")] = 1
    refill_period: Annotated[Positive, About("Every", "恢复间隔")]
    unit: Annotated[TimeUnit, one_of(TimeUnit), About("Unit", "时间单位")] = "seconds"
    scope: Scope = "global"
    observe: Observe = False

    @model_validator(mode="before")
    @classmethod
    def _unit_as_typed(cls, row: object) -> object:
        """`20s` names its own unit, whatever the field beside it says."""
        if isinstance(row, dict):
            with suppress(typed.Unreadable):  # the field names its own mistake
                if found := typed.length(row.get("refill_period")):
                    return row | {"refill_period": found[0], "unit": found[1]}
        return row

    @property
    def period_ns(self) -> int:
        return int(self.refill_period * typed.MILLISECONDS[self.unit] * 10**6)


class EventLimit(Section):
    enabled: Enabled = True
    rate: Annotated[Positive, rate_in("seconds"), About("Events a second", "每秒事件数")] = Decimal(10)
    capacity: Burst = 30
    await_task: Annotated[
        Switch,
        About("Wait before dropping", "丢弃前先等待", "Off: drop at once.", "关闭后，超出的事件立即丢弃。"),
    ] = True
    timeout_ms: Annotated[
        Whole, Field(le=60_000), length_in("milliseconds"), About("Longest wait (ms)", "最长等待（毫秒）")
    ] = 10
    scope: Scope = "channel"
    observe: Observe = False


class HttpLimit(Section):
    enabled: Enabled = True
    capacity: Burst = 24
    refill: Annotated[Count, rate_in("minutes"), About("Requests a minute", "每分钟请求数")] = 8
    trusted_proxies: Annotated[
        Names,
        AfterValidator(_networks),
        About(
            "Trusted proxies",
            "可信代理",
            "Addresses or networks whose X-Forwarded-For is believed.",
            "只采信这些地址或网段发来的 X-Forwarded-For。",
        ),
    ] = ()
    observe: Observe = False


class SendLimit(Section):
    enabled: Enabled = True
    rate: Annotated[Positive, rate_in("seconds"), About("Messages a second", "每秒消息数")] = Decimal(10)
    capacity: Burst = 30
    max_wait_seconds: Annotated[
        Whole,
        Field(le=600),
        length_in("seconds"),
        About(
            "Longest pile-up in one chat (s)",
            "单个会话的最长积压（秒）",
            "A message is dropped if its own chat's messages would hold it up longer. Broadcasts only wait.",
            "同一会话积压的消息需要更久才能发完时，新消息会被丢弃。群发只会延迟，不会因此丢弃。",
        ),
    ] = 25
    observe: Observe = False


class LoopBreaker(Section):
    enabled: Enabled = True
    fast_turns: Annotated[
        Count,
        About(
            "Machine-speed turns",
            "机器速度的轮数",
            "Answers to the bot in a row, each sooner than a person could type or paste it.",
            "连续多少次回应机器人，且每次都快到人来不及打字或粘贴。",
        ),
    ] = 20
    tireless_turns: Annotated[
        Count,
        About(
            "Turns without a thought",
            "不假思索的轮数",
            "Answers to the bot in a row, each within ten seconds or too long to have been typed.",
            "连续多少次回应机器人，且每次都在十秒之内，或长到不可能是手打的。",
        ),
    ] = 200
    endless_turns: Annotated[
        Count,
        About(
            "Turns without a break",
            "不间断的轮数",
            "Answers to the bot in a row, at any speed, with no pause of five minutes.",
            "不论快慢，连续多少次回应机器人而没有五分钟的停顿。",
        ),
    ] = 500
    pause_seconds: Annotated[
        Count, length_in("seconds"), About("Ignore the sender for (s)", "忽略对方的时长（秒）")
    ] = 120
    observe: Observe = False
