"""A line of activity in words, for chat and the dashboard alike."""

import json
from functools import lru_cache
from typing import Any

from ...budget.amounts import PERIODS, figure, unit_name
from ...budget.rows import is_unnamed
from ...budget.rules import GROUP_RULE, MEDIA_RULE, MEMBER_RULE, PRIVATE_RULE, UNATTRIBUTED_RULE
from ...common.text import Text
from ...settings.budgets import MONTHLY_RULE
from ...store.base import ActivityLine
from ..activity import OBSERVED
from ..core import Core
from ..histories import advice
from . import wording

_RULES = {
    GROUP_RULE: Text("the group's daily limit", "群每日上限"),
    MEMBER_RULE: Text("the member's daily limit", "成员每日上限"),
    PRIVATE_RULE: Text("the private chat's daily limit", "私聊每日上限"),
    UNATTRIBUTED_RULE: Text("the daily limit on unattributed calls", "未归属调用的每日上限"),
    MEDIA_RULE: Text("the daily limit on pictures and sound", "图片和语音的每日上限"),
    MONTHLY_RULE: Text("the monthly budget", "每月预算"),
    "only_at_bot_llm": Text("only @bot reaches the LLM in this group", "本群仅通过 @bot 触发 LLM"),
    "block_wake_words_after_limit": Text("the group is over its limit", "本群已超限"),
}
_BUDGET = Text("the budget {name}", "额度“{name}”")
_UNNAMED = Text("a budget with no name", "未命名的额度")
_DESCRIBED = Text("{whose} {period} {unit} budget", "{whose}的{period}{unit}额度")
_WHOSE = {
    "global": Text("the whole bot's", "机器人整体"),
    "group": Text("the group's", "本群"),
    "member": Text("the member's", "成员"),
    "user": Text("the user's", "用户"),
    "private": Text("the private chat's", "私聊"),
    "plugin": Text("the plugin's", "插件"),
}
_EVERY = {
    "hour": Text("hourly", "每小时"),
    "day": Text("daily", "每日"),
    "week": Text("weekly", "每周"),
    "month": Text("monthly", "每月"),
}
_OF_UNIT = {
    "tokens": Text("token", " token "),
    "cost": Text("cost", "费用"),
    "calls": Text("call", "调用次数"),
}
_PACED = {
    "share": Text("their share of {rule}", "{rule}中自己的份额"),
    "step": Text("the pace of {rule}", "{rule}的封顶额度"),
}
_OF_PLUGINS = Text("{rule} ({plugins})", "{rule}（{plugins}）")
_KINDS = {
    "event": Text("Dropped by the flood limit", "因刷屏被丢弃"),
    "command": Text("The command {name} was cooling down", "指令 {name} 处于冷却中"),
    "http": Text("Too many HTTP requests from this address", "该地址的 HTTP 请求过多"),
    "send": Text(
        "An outgoing message would have waited too long, and was dropped", "待发送的消息排队过久，已被丢弃"
    ),
    "loop": Text("Ignored, since it answers like another bot", "对方的回应像是另一个机器人，已暂时忽略"),
    "wake": Text("A wake word or overheard talk was ignored: {rule}", "唤醒词或旁听到的消息被忽略：{rule}"),
    "spent": Text("Stopped by {rule}: {level}", "已达到{rule}：{level}"),
    "busy": Text("Too many calls were waiting on {rule}", "等待{rule}的调用过多"),
    "no_fallback": Text(
        "Stopped by {rule}, with no fallback to move to: {level}",
        "已达到{rule}，且没有可用的回退模型：{level}",
    ),
    "unpriced": Text("Stopped by {rule}: {model} has no price", "模型 {model} 没有价格，被{rule}拦下"),
    "fallback": Text("Moved to the fallback model by {rule}: {level}", "已达到{rule}，改用回退模型：{level}"),
    "grant": Text("{amount} {unit} more on {rule}", "为{rule}追加 {amount} {unit}"),
    "reset": Text("A whole allowance again on {rule}", "已恢复{rule}的全部额度"),
    "revoke": Text("{amount} {unit} taken back from {rule}", "已撤回为{rule}追加的 {amount} {unit}"),
    "import": Text("{en}", "{zh}"),
}
_AT_THESE_HOURS = {
    "spent": Text("Paused at these hours by {rule}", "{rule}规定此时段暂停"),
    "fallback": Text("Moved to the fallback model at these hours by {rule}", "{rule}规定此时段改用回退模型"),
}
_LEVEL = Text("{used}/{limit} {unit} {period}", "{period} {used}/{limit} {unit}")
_ONLY_OBSERVED = Text("Observed only. {reason}", "仅观察：{reason}")
_EXPLAINED = Text("{time} {who}{times}\n{reason}.{until}", "{time} {who}{times}\n{reason}。{until}")
_ELSEWHERE = Text("Held back by a budget that is shared beyond this group", "受到了不限于本群的额度的限制")
_UNTIL = Text(" Until {time}.", "持续到 {time}。")
_LIFTED = Text(" That has ended.", "现已解除。")


def reason(core: Core, note: ActivityLine) -> Text:
    """What happened and by which rule."""
    return _reason(note.kind, note.rule, note.detail, core.settings.currency)


@lru_cache(maxsize=5000)  # a search reads every line, again at each key
def _reason(kind: str, name: str, stored: str, currency: str) -> Text:
    detail = json.loads(stored)
    unit = detail.get("unit", "tokens")
    rule = _RULES.get(name) or (_described(detail) if is_unnamed(name) else _BUDGET.format(name=name))
    if paced := _PACED.get(detail.get("pace")):
        rule = paced.format(rule=rule)
    plugins = ", ".join(detail.get("plugins", ()))
    values = {
        "name": name,
        "rule": _OF_PLUGINS.format(rule=rule, plugins=plugins) if plugins else rule,
        "unit": unit_name(unit, currency),
        "period": PERIODS[detail.get("period", "day")],
        **{key: figure(detail[key], unit) if key in detail else "?" for key in ("used", "limit", "amount")},
        **{key: detail.get(key, "?") for key in ("model", "en", "zh")},
    }
    kinds = _KINDS | _AT_THESE_HOURS if detail.get("timed") and not detail["limit"] else _KINDS
    text = kinds[kind.removeprefix(OBSERVED)].format(level=_LEVEL.format(**values), **values)
    return _ONLY_OBSERVED.format(reason=text) if kind.startswith(OBSERVED) else text


def _described(detail: dict[str, Any]) -> Text:
    """A pace line has its step's scope and period, which are not the budget's."""
    if "scope" not in detail or detail.get("pace") in _PACED:
        return _UNNAMED
    return _DESCRIBED.format(
        whose=_WHOSE[detail["scope"]], period=_EVERY[detail["period"]], unit=_OF_UNIT[detail["unit"]]
    )


def explain(core: Core, note: ActivityLine, *, for_bot_admin: bool = True, is_lifted: bool = False) -> Text:
    """With who, when and until when. A group's own admins learn nothing of budgets that reach beyond it."""
    detail = json.loads(note.detail)
    is_shown = for_bot_admin or detail.get("scope", "group") in ("group", "member")
    calendar, account = core.rules.calendar, wording.account_name(core, note.account)
    until = _UNTIL.format(time=f"{calendar.local(note.until):%Y-%m-%d %H:%M:%S}") if note.until else ""
    explained = _EXPLAINED.format(
        time=calendar.show(note.at),
        who=wording.PERSON.format(account=account, person=note.user) if note.user else account,
        times=f" ×{note.times}" if note.times > 1 else "",
        reason=reason(core, note) if is_shown else _ELSEWHERE,
        until=_LIFTED if is_lifted else until,
    )
    return wording.lines([explained, advice(detail["history"])]) if detail.get("history") else explained
