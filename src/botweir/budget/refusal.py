"""Why a model call was not made, and how to say so."""

from typing import Literal

from ..caller import Caller
from ..common.text import BotweirError, Text
from ..common.units import NOT_TALK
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
    "{whose} LLM allowance{label} for {period} is used up ({used}/{limit} {unit}).{back}",
    "{whose}{period}的 LLM 额度{label}已用完（{used}/{limit} {unit}）{back}。",
)
_SPENT_PRIVATELY = Text(
    "{whose} LLM allowance{label} for {period} is used up.{back}",
    "{whose}{period}的 LLM 额度{label}已用完{back}。",
)
_RESETS = Text(" It resets at {time}.", "，将于 {time} 恢复")
_BACK = Text(" Try again at {time}.", "，将于 {time} 恢复")
_PAUSED = Text(
    "{whose} LLM use{label} is paused at these hours.{back}", "{whose}的 LLM{label} 在此时段暂停{back}。"
)
_ONLY_FALLBACK = Text(
    "Only the fallback model may be used now{label}, and this call cannot use it.{back}",
    "目前只能使用回退模型{label}，而这次调用无法使用它{back}。",
)
_SHARE = Text(
    "{whose} fair share{label} for {period} is used up, so that there is enough for everyone.{back}",
    "为了让大家都能用上，{whose}{period}的份额{label}已用完{back}。",
)
_STEP = Text(
    "{whose} LLM allowance{label} for {period} is used up; the rest is kept for later.{back}",
    "{whose}{period}的 LLM 额度{label}已用完，其余的要留到之后使用{back}。",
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
    "unattributed": Text("The bot's shared", "机器人公用"),
}


class Refused(BotweirError):
    """`reason` is "busy" when trying again soon may work; otherwise nothing changes before `until`.

    `until` is 0 when the refusal has no set end, as under a limit of 0. With "unavailable" it is the
    vendor that refuses, so there is no `reading`.
    """

    def __init__(
        self, reason: Reason | Literal["unavailable"], caller: Caller, reading: Reading | None, rules: Rules
    ) -> None:
        is_stop = reason in ("spent", "no_fallback")
        self.until = rules.back_at(caller, reading.budget) if reading and is_stop else 0
        super().__init__(_explain(reason, reading, self.until, rules) if reading else _UNAVAILABLE)
        self.reason = reason
        self.caller = caller
        self.reading = reading
        # For chat: in the chosen language, or in the operator's own words.
        self.message = self.text.pick(rules.settings.language)
        if reading is None or not is_stop:
            return
        own_words = rules.settings.block_message if reading.budget.rule == GROUP_RULE else ""
        if own_words and (self.until or not any(name in own_words for name in _TIMES)):
            end = self.until or reading.budget.meter.end
            self.message = fill(
                own_words,
                group_id=caller.account,
                used=reading.level.used,
                limit=_limit(reason, reading),
                refresh_time=f"{rules.calendar.local(end):%H:%M}",
                window_start=rules.calendar.show(reading.budget.meter.start),
                window_end=rules.calendar.show(end),
            )

    def is_news(self, purpose: str) -> bool:
        """False: only a call that cannot fall back was stopped, such as an embedding. The chat talks on."""
        return self.reason != "no_fallback" or purpose not in NOT_TALK


def _limit(reason: str, reading: Reading) -> int:
    return reading.limit if reason == "no_fallback" or reading.hard is None else reading.hard


def _explain(reason: str, reading: Reading, until: int, rules: Rules) -> Text:
    if reason == "busy":
        return BUSY
    budget = reading.budget
    if budget.pace in ("share", "step"):
        text = _SHARE if budget.pace == "share" else _STEP
    elif reading.limit:
        text = _SPENT_PRIVATELY if budget.is_owners_money else _SPENT
    elif reason == "no_fallback":
        text = _ONLY_FALLBACK
    else:
        text = _PAUSED if budget.changes_at else _SWITCHED_OFF
    back = _RESETS if reading.limit and until == budget.meter.end else _BACK
    return text.format(
        whose=_WHOSE[budget.scope],
        label=rules.label(budget),
        period=PERIODS[budget.period],
        used=figure(reading.level.used, budget.meter.unit),
        limit=figure(_limit(reason, reading), budget.meter.unit),
        unit=unit_name(budget.meter.unit, rules.settings.currency),
        back=back.format(time=rules.calendar.show(until)) if until else "",
    )
