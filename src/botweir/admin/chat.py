"""The `/quota` command. It calls no model."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ..activity import REFUSALS
from ..budget.amounts import PERIODS, duration
from ..budget.meters import NANO, Unit
from ..budget.verdict import Reading, Scope
from ..caller import PRIVATE, Caller, qualified
from ..rate.bucket import Bucket
from ..rate.commands import CommandLimit, normalise
from ..settings import typed
from ..store.base import Totals
from ..text import BotweirError, Text
from ..weir import Weir
from . import wording
from .reasons import explain

NAMES = ("quota", "额度")

_MINUTE = 60 * 10**9
_LIMITS = (
    CommandLimit("quota", Bucket(3, 3, _MINUTE, "interval"), "user"),
    CommandLimit("quota", Bucket(10, 10, _MINUTE, "interval"), "channel"),
)
_ADMIN_LIMITS = (CommandLimit("quota", Bucket(30, 30, _MINUTE, "interval"), "user"),)

_HELP = Text(
    "/quota: your usage\n"
    "For bot admins:\n"
    "/quota top: top spenders\n"
    "/quota why [@member]: the last refusal\n"
    "/quota set 2M: this group's daily limit (-1: none; default: the global one)\n"
    "/quota grant 50k [@member]: extra allowance for this period (or 5CNY, 20calls)\n"
    "/quota reset [@member]: a whole allowance again\n"
    "Add group=123456 for another group.",
    "/quota：查看用量\n"
    "机器人管理员：\n"
    "/quota top：用量排行\n"
    "/quota why [@成员]：最近一次被拦截的原因\n"
    "/quota set 200万：设置本群每日上限（-1 不限，default 沿用全局）\n"
    "/quota grant 5万 [@成员]：追加本周期额度（也可写 5元、20次）\n"
    "/quota reset [@成员]：恢复全部额度\n"
    "加上 group=123456 可指定其他群。",
)
_ADMINS_ONLY = Text("Only the bot's admins can do that.", "只有机器人管理员可以这样做。")
_WHICH_GROUP = Text("Say which group, as in group=123456.", "请指定群，例如 group=123456。")
_NO_MEMBER_LIMIT = Text(
    "set is for a whole group. To give one person more, use grant.",
    "set 只能设置整个群。要给某个人追加额度，请用 grant。",
)
_WHOSE: dict[Scope, Text] = {
    "member": Text("You, in this group", "你在本群"),
    "private": Text("You", "你"),
    "user": Text("You, in all chats", "你在所有会话"),
    "group": Text("This group", "本群"),
    "global": Text("The whole bot", "机器人整体"),
    "unattributed": Text("Unattributed calls", "未归属调用"),
}
_LINE = Text("{who}: {level}", "{who}：{level}")
_UNLIMITED = Text("{who}: {period} {spend}", "{who}：{period} {spend}")
_EXEMPT = Text("No limit applies to you.", "你不受额度限制。")
_RESETS = Text("Resets at {time} (in {wait}).", "{time} 刷新（还有 {wait}）。")
_TOP = Text("Top spenders today", "今日用量排行")
_NO_SPEND = Text("Nothing has been spent today.", "今天还没有用量。")
_NO_REFUSAL = Text("Nothing was refused there lately.", "最近没有拦截记录。")
_SET = Text("{who}: the daily limit is now {limit}.", "{who}：每日上限已设为 {limit}。")
_INHERITED = Text("the global one", "全局上限")
_NO_LIMIT = Text("off", "不限")
_DONE = Text("Done.", "已完成。")


async def quota(weir: Weir, caller: Caller, arguments: str, mentioned: Sequence[str] = ()) -> str | None:
    """The plain text to reply with, or None for silence.

    `arguments` is the text after the command's name, without mentions; `mentioned` has the host's ids
    of the people whom it mentions, the bot aside.
    """
    is_admin = weir.rules.is_admin(caller)
    own = _ADMIN_LIMITS if is_admin else _LIMITS
    if cooldown := await weir.cooldowns.charge(caller, own):
        return cooldown.notice
    verb, *words = typed.plain(arguments[:500]).split() or [""]
    action = _ACTIONS.get(normalise(verb))
    try:
        if not verb:
            answer = await _status(weir, caller)
        elif action is None:
            answer = _HELP
        elif not is_admin:
            answer = _ADMINS_ONLY
        else:
            answer = await action(weir, caller, _Arguments(caller, words, mentioned))
    except (BotweirError, typed.Unreadable) as error:
        answer = error.text
    return answer.pick(weir.settings.language)


class _Arguments:
    def __init__(self, caller: Caller, words: Sequence[str], mentioned: Sequence[str]) -> None:
        self._platform = caller.platform
        self.group = caller.account if caller.in_group else ""
        self.user = qualified(mentioned[0], caller.platform) if mentioned else ""
        self.words = []
        for word in words:
            name, equals, value = word.partition("=")
            if equals and name.lower() in ("group", "群"):
                self.group = self._id(value)
            elif (equals and name.lower() in ("user", "用户")) or word.startswith("@"):
                self.user = self.user or self._id(value if equals else word[1:])
            else:
                self.words.append(word)

    def target(self) -> Caller:
        """Any word left over is a user's id. To ignore it would act on the whole group by mistake."""
        if len(self.words) > (0 if self.user else 1):
            raise BotweirError(_HELP)
        user = self._id(self.words[0]) if self.words else self.user
        if not (self.group or user):
            raise BotweirError(_WHICH_GROUP)
        return Caller(self.group, user)

    def take_amount(self) -> str:
        if not self.words:
            raise BotweirError(_HELP)
        return self.words.pop(0)

    def _id(self, word: str) -> str:
        return qualified(typed.chat_id(word), self._platform)


async def _status(weir: Weir, caller: Caller) -> Text:
    now, calendar = weir.clock.now(), weir.rules.calendar
    today = calendar.window("day", now)
    readings = await weir.admission.readings(caller)
    # The bot's overall budget is its owner's business, until it is why the bot is silent.
    shown = [
        reading
        for reading in readings
        if reading.budget.mode != "observed"
        and (reading.budget.scope != "global" or reading.state == "stopped" or weir.rules.is_admin(caller))
    ]
    members = await weir.store.reports.totals("user", *today, caller.account)
    lines = [_LINE.format(who=_WHOSE[r.budget.scope], level=wording.level(weir, r)) for r in shown]

    def unlimited(scope: Scope, totals: Totals) -> list[Text]:
        if any(reading.budget.scope == scope and reading.budget.period == "day" for reading in shown):
            return []
        return [
            _UNLIMITED.format(who=_WHOSE[scope], period=PERIODS["day"], spend=wording.spend(weir, totals))
        ]

    lines[:0] = unlimited("member" if caller.in_group else "private", members.get(caller.user, Totals()))
    if caller.in_group:
        group = await weir.store.reports.totals("account", *today, caller.account)
        lines += unlimited("group", group.get(caller.account, Totals()))
    if weir.rules.is_exempt(caller):
        lines.append(_EXEMPT)
    reset = max((r.budget.meter.end for r in shown if r.state == "stopped"), default=today.end)
    wait = duration(-(-(reset - now) // 60_000) * 60)
    return wording.lines([*lines, _RESETS.format(time=calendar.show(reset), wait=wait)])


async def _top(weir: Weir, caller: Caller, arguments: _Arguments) -> Text:
    reports, today = weir.store.reports, weir.rules.calendar.window("day", weir.clock.now())
    if arguments.group:
        names = await reports.nicknames(arguments.group)
        members = wording.top(await reports.totals("user", *today, arguments.group))
        rows = wording.ranking(
            weir, ((wording.named(user, names.get(user)) or "-", t) for user, t in members)
        )
    else:
        rows = await wording.top_accounts(weir, await reports.totals("account", *today))
    return wording.lines([_TOP, *rows]) if rows else _NO_SPEND


async def _why(weir: Weir, caller: Caller, arguments: _Arguments) -> Text:
    target = arguments.target() if arguments.user or arguments.words else Caller(arguments.group)
    account = target.account if target.in_group else ""
    for note in await weir.activity.recent(account=account):
        # A flood names nobody, and silences everybody.
        if (
            note.kind in REFUSALS
            and note.kind != "http"
            and (not target.user or note.user in ("", target.user))
        ):
            return explain(weir, note)
    return _NO_REFUSAL


async def _set(weir: Weir, caller: Caller, arguments: _Arguments) -> Text:
    amount = arguments.take_amount()
    limit = None if amount.lower() in ("default", "默认") else typed.whole(amount)
    target = arguments.target()
    if target.user:
        raise BotweirError(_NO_MEMBER_LIMIT)
    known = weir.rules.group(target.account)
    group_id = known.group_id if known else target.account

    def edit(values: dict[str, Any]) -> None:
        row = next((row for row in values["groups"] if row["group_id"] == group_id), None)
        if row is None:
            values["groups"].append(row := {"group_id": group_id})
        row["daily_token_limit"] = limit

    await weir.change_settings(edit)
    shown = _INHERITED if limit is None else _NO_LIMIT if limit < 0 else f"{limit:,}"
    return _SET.format(who=wording.account_name(weir, target.account), limit=shown)


async def _grant(weir: Weir, caller: Caller, arguments: _Arguments) -> Text:
    amount, unit = _amount(arguments.take_amount(), weir.settings.currency)
    target = arguments.target()
    return _granted(weir, target, await weir.grants.grant(target, amount, unit=unit, by=caller.user))


async def _reset(weir: Weir, caller: Caller, arguments: _Arguments) -> Text:
    target = arguments.target()
    return _granted(weir, target, await weir.grants.reset(target, by=caller.user))


def _amount(word: str, currency: str) -> tuple[int, Unit]:
    word = word.lower()
    for suffix in ("calls", "call", "次"):
        if word.endswith(suffix):
            return typed.whole(word.removesuffix(suffix)), "calls"
    if word.startswith(("¥", "$", "€", "£")) or word.endswith(("元", currency.lower())):
        return int(typed.number(word.removesuffix(currency.lower())) * NANO), "cost"
    return typed.whole(word), "tokens"


def _granted(weir: Weir, target: Caller, readings: Sequence[Reading]) -> Text:
    who = (
        target.user
        if target.user or target.account == PRIVATE
        else wording.account_name(weir, target.account)
    )
    return wording.lines([_DONE, *(_LINE.format(who=who, level=wording.level(weir, r)) for r in readings)])


_ACTIONS: dict[str, Callable[[Weir, Caller, _Arguments], Awaitable[Text]]] = {
    **dict.fromkeys(("top", "排行"), _top),
    **dict.fromkeys(("why", "原因"), _why),
    **dict.fromkeys(("set", "设置"), _set),
    **dict.fromkeys(("grant", "追加"), _grant),
    **dict.fromkeys(("reset", "重置"), _reset),
}
