"""A line of activity in words, for chat and the dashboard alike."""

import json

from ..budget.amounts import PERIODS, figure, unit_name
from ..budget.rules import GROUP_RULE, MEMBER_RULE, PRIVATE_RULE, UNATTRIBUTED_RULE
from ..common.text import Text
from ..settings.budgets import MONTHLY_RULE
from ..store.base import ActivityLine
from . import wording
from .activity import OBSERVED
from .core import Core
from .histories import advice

_RULES = {
    GROUP_RULE: Text("the group's daily limit", "群每日上限"),
    MEMBER_RULE: Text("the member's daily limit", "成员每日上限"),
    PRIVATE_RULE: Text("the private chat's daily limit", "私聊每日上限"),
    UNATTRIBUTED_RULE: Text("the daily limit on unattributed calls", "未归属调用的每日上限"),
    MONTHLY_RULE: Text("the monthly budget", "每月预算"),
    "only_at_bot_llm": Text("only @bot reaches the LLM in this group", "本群仅通过 @bot 触发 LLM"),
    "block_wake_words_after_limit": Text("the group is over its limit", "本群已超限"),
}
_BUDGET = Text("the budget {name}", "额度“{name}”")
_PACED = {
    "share": Text("their share of {rule}", "{rule}中自己的份额"),
    "step": Text("the pace of {rule}", "{rule}的进度上限"),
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


def reason(core: Core, note: ActivityLine) -> Text:
    """What happened and by which rule."""
    detail = json.loads(note.detail)
    unit = detail.get("unit", "tokens")
    rule = _RULES.get(note.rule) or _BUDGET.format(name=note.rule)
    if paced := _PACED.get(detail.get("pace")):
        rule = paced.format(rule=rule)
    plugins = ", ".join(detail.get("plugins", ()))
    values = {
        "name": note.rule,
        "rule": _OF_PLUGINS.format(rule=rule, plugins=plugins) if plugins else rule,
        "unit": unit_name(unit, core.settings.currency),
        "period": PERIODS[detail.get("period", "day")],
        **{key: figure(detail[key], unit) if key in detail else "?" for key in ("used", "limit", "amount")},
        **{key: detail.get(key, "?") for key in ("model", "en", "zh")},
    }
    kinds = _KINDS | _AT_THESE_HOURS if detail.get("timed") and not detail["limit"] else _KINDS
    text = kinds[note.kind.removeprefix(OBSERVED)].format(level=_LEVEL.format(**values), **values)
    return _ONLY_OBSERVED.format(reason=text) if note.kind.startswith(OBSERVED) else text


def explain(core: Core, note: ActivityLine, *, for_bot_admin: bool = True) -> Text:
    """With who, when and until when. A group's own admins learn nothing of budgets that reach beyond it."""
    detail = json.loads(note.detail)
    is_shown = for_bot_admin or detail.get("scope", "group") in ("group", "member")
    calendar, account = core.rules.calendar, wording.account_name(core, note.account)
    explained = _EXPLAINED.format(
        time=calendar.show(note.at),
        who=Text("{account}, {user}", "{account}，{user}").format(account=account, user=note.user)
        if note.user
        else account,
        times=f" ×{note.times}" if note.times > 1 else "",
        reason=reason(core, note) if is_shown else _ELSEWHERE,
        until=_UNTIL.format(time=f"{calendar.local(note.until):%Y-%m-%d %H:%M:%S}") if note.until else "",
    )
    return wording.lines([explained, advice(detail["history"])]) if detail.get("history") else explained
