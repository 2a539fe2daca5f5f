"""Budgets and spend as lines of chat."""

from collections.abc import Iterable, Mapping

from ...budget.amounts import PERIODS, figure, unit_name
from ...budget.rules import GROUP_RULE
from ...budget.verdict import Reading, State
from ...caller import PRIVATE, UNATTRIBUTED
from ...common.text import Text
from ...store.base import Totals
from ..core import Core

STATES: dict[State, Text] = {
    "normal": Text("", ""),
    "fallback": Text(", on the fallback model", "，已改用回退模型"),
    "stopped": Text(", stopped", "，已停止"),
}

_TOP = 10
_ACCOUNTS = {
    "": Text("The whole bot", "机器人整体"),
    PRIVATE: Text("Private chats", "私聊"),
    UNATTRIBUTED: Text("Unattributed calls", "未归属调用"),
}
PLUGIN = Text("One plugin", "单个插件")  # the budget's label names it
PERSON = Text("{account}, {person}", "{account}，{person}")
_GROUP = Text("Group {name}", "群 {name}")
_LEVEL = Text("{period} {used}/{limit} {unit}{label}{state}", "{period} {used}/{limit} {unit}{label}{state}")
_USED_UP = Text("the allowance for {period}{label} is used up", "{period}额度{label}已用完")
_PACED = {
    "share": Text("share for {period}", "{period}份额"),
    "step": Text("most for {period}", "{period}最多"),
}
_AT_THESE_HOURS: dict[State, Text] = {
    "fallback": Text("on the fallback model until {until}{label}", "{until} 之前使用回退模型{label}"),
    "stopped": Text("paused until {until}{label}", "暂停至 {until}{label}"),
}
_SPEND = Text("{tokens:,} tokens{cost}", "{tokens:,} token{cost}")


def lines(texts: Iterable[Text]) -> Text:
    kept = list(texts)
    return Text("\n".join(text.en for text in kept), "\n".join(text.zh for text in kept))


def named(subject_id: str, name: str | None) -> str:
    """On one line, so that a nickname cannot pass for a line of ours."""
    return f"{' '.join(name.split())} ({subject_id})" if name else subject_id


def account_name(core: Core, account: str, group_name: str | None = None) -> Text:
    row = core.rules.group(account)
    return _ACCOUNTS.get(account) or _GROUP.format(name=named(account, (row and row.remark) or group_name))


def level(core: Core, reading: Reading, *, for_admin: bool = True) -> Text:
    """Such as "today 8,000/10,000 tokens"."""
    meter, state = reading.budget.meter, reading.state
    if reading.budget.changes_at and not reading.limit and reading.budget.mode == "enforced":
        until = core.rules.calendar.show(reading.budget.until)
        return _AT_THESE_HOURS[state].format(label=core.rules.label(reading.budget), until=until)
    if reading.budget.is_owners_money and state == "stopped" and not for_admin:
        return _USED_UP.format(period=PERIODS[reading.budget.period], label=core.rules.label(reading.budget))
    # A row's fallback has no end, so the limit that was passed says more.
    limit = reading.limit if state == "normal" or reading.budget.rule != GROUP_RULE else reading.hard
    period, paced = PERIODS[reading.budget.period], _PACED.get(reading.budget.pace)
    return _LEVEL.format(
        period=paced.format(period=period) if paced else period,
        label=core.rules.label(reading.budget),
        used=figure(reading.level.used, meter.unit),
        limit="∞" if limit is None else figure(limit, meter.unit),
        unit=unit_name(meter.unit, core.settings.currency),
        state=STATES[state if reading.budget.mode == "enforced" else "normal"],
    )


def spend(core: Core, totals: Totals) -> Text:
    cost = ""
    if totals.cost > totals.guessed:  # a sum that is all guesswork says nothing
        cost = f" · {'≈' * bool(totals.guessed)}{figure(totals.cost, 'cost')} {core.settings.currency}"
    return _SPEND.format(tokens=totals.tokens, cost=cost)


def top(totals: Mapping[str, Totals]) -> list[tuple[str, Totals]]:
    return sorted(totals.items(), key=lambda item: -item[1].tokens)[:_TOP]


def ranking(core: Core, rows: Iterable[tuple[Text | str, Totals]]) -> list[Text]:
    line = Text("{rank}. {name}: {spend}", "{rank}. {name}：{spend}")
    return [
        line.format(rank=rank, name=name, spend=spend(core, totals))
        for rank, (name, totals) in enumerate(rows, 1)
    ]


async def top_accounts(core: Core, totals: Mapping[str, Totals]) -> list[Text]:
    names = await core.store.reports.group_names()
    return ranking(core, ((account_name(core, account, names.get(account)), t) for account, t in top(totals)))
