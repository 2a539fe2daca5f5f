"""Why a model call was not made, and how to say so."""

from typing import Literal

from ..caller import Caller
from ..common.text import BotweirError, Text
from ..settings.typed import fill
from .amounts import PERIODS, figure, unit_name
from .rules import GROUP_RULE, Rules
from .verdict import Reading, Scope

Reason = Literal["spent", "busy", "no_fallback"]

BUSY = Text("Too many requests are in progress. Please try again shortly.", "当前请求较多，请稍后再试。")

_UNAVAILABLE = Text(
    "The model service is not available at the moment. Please tell the bot's admin.",
    "模型服务暂时不可用，请联系机器人管理员。",
)
_SPENT = Text(
    "{whose} LLM allowance{label} for {period} is used up ({used}/{limit} {unit}). It resets at {reset}.",
    "{whose}{period}的 LLM 额度{label}已用完（{used}/{limit} {unit}），将于 {reset} 恢复。",
)
_SWITCHED_OFF = Text("{whose} LLM allowance{label} is set to zero.", "{whose}的 LLM 额度{label}已被设为 0。")
_TIMES = ("refresh_time", "window_end")  # an operator's message with one of these promises an end
_WHOSE: dict[Scope, Text] = {
    "global": Text("The bot's", "机器人"),
    "group": Text("This group's", "本群"),
    "member": Text("Your", "你在本群"),
    "user": Text("Your", "你"),
    "private": Text("Your", "你"),
    "plugin": Text("This plugin's", "该插件"),
    "unattributed": Text("The unattributed", "未归属调用"),
}


class Refused(BotweirError):
    """`reason` is "busy" when trying again soon may work; otherwise nothing changes before `until`.

    `until` is 0 when the refusal has no set end, as under a limit of 0. With "unavailable" it is the
    vendor that refuses, so there is no `reading`.
    """

    def __init__(
        self, reason: Reason | Literal["unavailable"], caller: Caller, reading: Reading | None, rules: Rules
    ) -> None:
        super().__init__(_explain(reason, reading, rules) if reading else _UNAVAILABLE)
        self.reason = reason
        self.caller = caller
        self.reading = reading
        self.until = 0
        # For chat: in the chosen language, or in the operator's own words.
        self.message = self.text.pick(rules.settings.language)
        if reading is None or reason not in ("spent", "no_fallback"):
            return
        self.until = reading.budget.meter.end if reading.budget.limit else 0
        own_words = rules.settings.block_message if reading.budget.rule == GROUP_RULE else ""
        if own_words and (self.until or not any(name in own_words for name in _TIMES)):
            self.message = fill(
                own_words,
                group_id=caller.account,
                used=reading.level.used,
                limit=_limit(reason, reading),
                refresh_time=f"{rules.calendar.local(reading.budget.meter.end):%H:%M}",
                window_start=rules.calendar.show(reading.budget.meter.start),
                window_end=rules.calendar.show(reading.budget.meter.end),
            )


def _limit(reason: str, reading: Reading) -> int:
    return reading.limit if reason == "no_fallback" or reading.hard is None else reading.hard


def _explain(reason: str, reading: Reading, rules: Rules) -> Text:
    if reason == "busy":
        return BUSY
    budget = reading.budget
    return (_SPENT if reading.limit else _SWITCHED_OFF).format(
        whose=_WHOSE[budget.scope],
        label=rules.label(budget),
        period=PERIODS[budget.period],
        used=figure(reading.level.used, budget.meter.unit),
        limit=figure(_limit(reason, reading), budget.meter.unit),
        unit=unit_name(budget.meter.unit, rules.settings.currency),
        reset=rules.calendar.show(budget.meter.end),
    )
