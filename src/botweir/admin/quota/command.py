"""The `/quota` command. It calls no model."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from ...budget.amounts import PERIODS, duration
from ...budget.periods import DAY_MS
from ...budget.verdict import Reading, Scope
from ...caller import Caller, plain_plugin
from ...common.text import BotweirError, Text
from ...common.units import Unit
from ...guard.activity import REFUSALS
from ...guard.notices import wording
from ...guard.notices.reasons import explain
from ...rate.bucket import Bucket
from ...rate.commands import CommandLimit
from ...settings import typed
from ...store.base import Totals
from ...weir import Weir
from ..api.lifted import lifted
from .arguments import Arguments, split
from .month import month

NAMES = ("quota", "额度")

_MINUTE = 60 * 10**9
_LIMITS = (
    CommandLimit("quota", Bucket(3, 3, _MINUTE, "interval"), "user"),
    CommandLimit("quota", Bucket(10, 10, _MINUTE, "interval"), "channel"),
)
_ADMIN_LIMITS = (CommandLimit("quota", Bucket(30, 30, _MINUTE, "interval"), "user"),)

_LIMIT_WORDS = {"default": None, "默认": None, "unlimited": -1, "不限": -1, "无限": -1}
_KNOWN_FOR_MS = 31 * DAY_MS

_HELP = Text(
    "/quota: your usage\n"
    "For this group's owner and admins: /quota top, /quota why\n"
    "For bot admins:\n"
    "/quota @member: their usage\n"
    "/quota top: top spenders\n"
    "/quota month: this month's spend and forecast\n"
    "/quota why [@member]: the last refusal\n"
    "/quota set 2M: this group's daily limit (-1: none; default: the global one)\n"
    "/quota grant 50k [@member]: extra allowance for this period (or 5CNY, 20calls)\n"
    "/quota reset [@member]: a whole allowance again\n"
    "/quota revoke [@member]: take back this period's grants and resets\n"
    "Add group=123456 for another group, plugin=name for a plugin, or global for the whole bot.",
    "/quota：查看用量\n"
    "本群的群主和管理员：/quota top、/quota why\n"
    "机器人管理员：\n"
    "/quota @成员：查看对方的用量\n"
    "/quota top：用量排行\n"
    "/quota month：本月花费和预测\n"
    "/quota why [@成员]：最近一次被拦截的原因\n"
    "/quota set 200万：设置本群每日上限（-1 不限，default 沿用全局）\n"
    "/quota grant 5万 [@成员]：追加本周期额度（也可写 5元、20次）\n"
    "/quota reset [@成员]：恢复全部额度\n"
    "/quota revoke [@成员]：撤回本周期追加和重置的额度\n"
    "加上 group=123456 可指定其他群，plugin=名称 可指定插件，加上“全局”可指定机器人整体。\n"
    "也可以写中文，如 /额度 排行、/额度 追加 5万；还有 本月、原因、设置、重置、撤回。",
)
_ADMINS_ONLY = Text("Only the bot's admins can do that.", "只有机器人管理员可以这样做。")
_OWN_GROUP_ONLY = Text("You can ask that only about this group.", "你只能查询本群。")
_NO_MEMBER_LIMIT = Text(
    "set is for a whole group; name another with group=123456. To give one person more, use grant.",
    "set 只能设置整个群，其他群请用 group=123456 指定。要给某个人追加额度，请用 grant。",
)
_OTHER_PLATFORM = Text(
    "Daily limits do not apply on {platform}. Add it to qq_platform_names first.",
    "{platform} 不受每日上限约束，请先把它加入“受每日上限约束的平台”（qq_platform_names）。",
)
_STRANGER = Text(
    "Nobody with the id {user} has used the LLM here lately, so nothing was changed. "
    "Mention the person, or write user=123456 or group=123456.",
    "最近这里没有用户 {user} 的用量，未做任何更改。请 @ 对方，或写成 user=123456、group=123456。",
)
_NO_PLUGIN = Text("No plugin is called {name}.", "没有名为 {name} 的插件。")
_NO_POOL = Text("The whole bot has no such budget.", "机器人整体没有这类额度。")
_NO_PLUGIN_BUDGET = Text("That plugin has no budget of its own.", "该插件没有单独的额度。")
_EVERYWHERE = Text("{user}, in all chats", "{user} 在所有会话")
_WHOSE: dict[Scope, Text] = {
    "member": Text("You, in this group", "你在本群"),
    "private": Text("You", "你"),
    "user": Text("You, in all chats", "你在所有会话"),
    "group": Text("This group", "本群"),
    "global": Text("The whole bot", "机器人整体"),
    "plugin": wording.PLUGIN,
    "unattributed": Text("Unattributed calls", "未归属调用"),
}
_LINE = Text("{who}: {level}", "{who}：{level}")
_UNLIMITED = Text("{who}: {period} {spend}", "{who}：{period} {spend}")
_EXEMPT = Text("No limit applies to you.", "你不受额度限制。")
_TIER = Text("{who}: limits ×{factor:g}{name}", "{who}：额度 ×{factor:g}{name}")
_RESETS = Text("Resets at {time} (in {wait}).", "{time} 刷新（还有 {wait}）。")
_NO_RESET = Text("A limit of 0 stays until an admin raises it.", "上限为 0 时不会自动恢复，需由管理员调高。")
_TOP = Text("Top spenders today", "今日用量排行")
_NO_SPEND = Text("Nothing has been spent today.", "今天还没有用量。")
_NO_REFUSAL = Text("Nothing was refused there lately.", "最近没有拦截记录。")
_SET = Text("{who}: the daily limit is now {limit:,}.", "{who}：每日上限已设为 {limit:,}。")
_INHERITS = Text("{who} now follows the global settings.", "{who}：已改为沿用全局设置。")
_LIFTED = Text("{who} now has no daily limit.", "{who}：已取消每日上限。")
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
    verb, words = split(arguments, _ACTIONS, weir.settings.currency)
    try:
        if verb and not is_admin:
            answer = await _for_group_admin(weir, caller, verb, words, mentioned)
        elif verb:
            answer = await _ACTIONS[verb](weir, caller, Arguments(caller, words, mentioned))
        elif is_admin and (words or mentioned):
            answer = await _look(weir, Arguments(caller, words, mentioned))
        else:
            answer = _HELP if words else await _status(weir, caller, _WHOSE, is_admin)
    except (BotweirError, typed.Unreadable) as error:
        answer = error.text
    return answer.pick(weir.settings.language)


async def _for_group_admin(
    weir: Weir, caller: Caller, verb: str, words: Sequence[str], mentioned: Sequence[str]
) -> Text:
    if not (_ACTIONS[verb] in (_top, _why) and caller.in_group and caller.role in ("owner", "admin")):
        return _ADMINS_ONLY
    arguments = Arguments(caller, words, mentioned)
    if _ACTIONS[verb] is _top:
        _take_group(arguments)
    if arguments.group != caller.account or arguments.is_whole_bot or arguments.plugin:
        return _OWN_GROUP_ONLY
    return await _ACTIONS[verb](weir, caller, arguments)


async def _look(weir: Weir, arguments: Arguments) -> Text:
    """Someone else's usage."""
    if arguments.plugin:
        paced = await weir.admission.readings(Caller(plugin=arguments.plugin))
        readings = [reading for reading in paced if reading.budget.pace == "share"]
        readings += await weir.read(weir.rules.plugin_budgets(arguments.plugin, weir.clock.now()))
        levels = [_LINE.format(who=wording.PLUGIN, level=wording.level(weir, one)) for one in readings]
        return wording.lines(levels or [_NO_PLUGIN_BUDGET])
    if arguments.is_whole_bot or not all(word.removeprefix("@").isdecimal() for word in arguments.words):
        return _HELP
    target = weir.roles.as_seen(arguments.target())
    user, group = Text(target.user, target.user), wording.account_name(weir, target.account)
    names: dict[Scope, Text] = {"member": user, "private": user, "group": group}
    return await _status(weir, target, _WHOSE | names | {"user": _EVERYWHERE.format(user=user)}, True)


async def _status(weir: Weir, caller: Caller, whose: Mapping[Scope, Text], for_admin: bool) -> Text:
    now, calendar = weir.clock.now(), weir.rules.calendar
    today = calendar.window("day", now)
    readings = await weir.admission.readings(caller)
    # The bot's overall budget is its owner's business, until it is why the bot is silent.
    shown = [
        reading
        for reading in readings
        if reading.budget.mode not in ("observed", "off_hours")
        and (reading.budget.scope != "global" or reading.state == "stopped" or for_admin)
    ]
    members = await weir.store.reports.totals("user", *today, caller.account)
    lines = [
        _LINE.format(who=whose[r.budget.scope], level=wording.level(weir, r, for_admin=for_admin))
        for r in shown
    ]

    def unlimited(scope: Scope, totals: Totals) -> list[Text]:
        if any(
            (r.budget.scope, r.budget.period, r.budget.meter.is_partial) == (scope, "day", False)
            and (r.limit or not r.budget.changes_at)
            for r in shown
        ):
            return []
        return [_UNLIMITED.format(who=whose[scope], period=PERIODS["day"], spend=wording.spend(weir, totals))]

    if caller.user:
        lines[:0] = unlimited("member" if caller.in_group else "private", members.get(caller.user, Totals()))
    if caller.in_group:
        group = await weir.store.reports.totals("account", *today, caller.account)
        lines += unlimited("group", group.get(caller.account, Totals()))
    lines += _tiers(weir, caller, whose)
    if weir.rules.is_exempt(caller):
        lines.append(_EXEMPT)
    stops = [r.budget for r in shown if r.state == "stopped" and r.budget.mode == "enforced"]
    ends = [weir.rules.back_at(caller, budget) for budget in stops]
    if any(not (end or budget.meter.is_partial) for budget, end in zip(stops, ends, strict=True)):
        return wording.lines([*lines, _NO_RESET])
    reset = max(filter(None, ends), default=today.end)
    wait = duration(-(-(reset - now) // 60_000) * 60)
    return wording.lines([*lines, _RESETS.format(time=calendar.show(reset), wait=wait)])


def _tiers(weir: Weir, caller: Caller, whose: Mapping[Scope, Text]) -> list[Text]:
    scopes: tuple[Scope, ...] = ("member", "group") if caller.in_group else ("private",)
    return [
        _TIER.format(who=whose[scope], factor=float(tier.factor), name=tier.name and f" ({tier.name})")
        for scope in scopes
        if (tier := weir.rules.tier(caller, scope)).factor != 1
    ]


def _take_group(arguments: Arguments) -> None:
    if len(arguments.words) == 1 and arguments.words[0].isdecimal():
        arguments.group = arguments.read_id(arguments.take_word())
    arguments.finish()


async def _top(weir: Weir, caller: Caller, arguments: Arguments) -> Text:
    reports, today = weir.store.reports, weir.rules.calendar.window("day", weir.clock.now())
    _take_group(arguments)
    if arguments.group and not arguments.is_whole_bot:
        names = await reports.nicknames(arguments.group)
        members = wording.top(await reports.totals("user", *today, arguments.group))
        rows = wording.ranking(
            weir, ((wording.named(user, names.get(user)) or "-", t) for user, t in members)
        )
    else:
        rows = await wording.top_accounts(weir, await reports.totals("account", *today))
    return wording.lines([_TOP, *rows]) if rows else _NO_SPEND


async def _why(weir: Weir, caller: Caller, arguments: Arguments) -> Text:
    if arguments.user or arguments.words:
        target = arguments.target()
    else:
        target = Caller("" if arguments.is_whole_bot else arguments.group)
    account = target.account if target.in_group else ""
    for note in await weir.activity.recent(account=account):
        # A flood names nobody, and silences everybody in its group.
        is_theirs = not target.user or note.user == target.user or (account and not note.user)
        if note.kind in REFUSALS and note.kind != "http" and is_theirs:
            [is_lifted] = await lifted(weir, [note])
            return explain(weir, note, for_bot_admin=weir.rules.is_admin(caller), is_lifted=is_lifted)
    return _NO_REFUSAL


async def _set(weir: Weir, caller: Caller, arguments: Arguments) -> Text:
    word = arguments.take_word()
    limit = _LIMIT_WORDS[word] if word in _LIMIT_WORDS else typed.whole(word)
    if not weir.rules.has_daily_limits(caller):
        raise BotweirError(_OTHER_PLATFORM.format(platform=caller.platform))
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
    done = _INHERITS if limit is None else _LIFTED if limit < 0 else _SET
    who = wording.account_name(weir, target.account)
    return wording.lines([done.format(who=who, limit=limit), *_tiers(weir, target, _WHOSE | {"group": who})])


async def _grant(weir: Weir, caller: Caller, arguments: Arguments) -> Text:
    amount, unit = arguments.take_amount(weir.rules.prices.currency)
    return await _adjust(
        weir, arguments, partial(weir.grants.grant, amount=amount, unit=unit, by=caller.user), unit
    )


async def _reset(weir: Weir, caller: Caller, arguments: Arguments) -> Text:
    return await _adjust(weir, arguments, partial(weir.grants.reset, by=caller.user))


async def _revoke(weir: Weir, caller: Caller, arguments: Arguments) -> Text:
    return await _adjust(weir, arguments, partial(weir.grants.revoke, by=caller.user))


async def _adjust(
    weir: Weir, arguments: Arguments, act: Callable[..., Awaitable[list[Reading]]], unit: Unit | None = None
) -> Text:
    target, rules = await _recipient(weir, arguments, unit)
    readings, refusals = [], []
    for rule in rules:
        try:
            readings += await act(target, rule=rule)
        except BotweirError as error:  # of the whole bot's budgets, the others may still take it
            refusals.append(error.text)
    return _granted(weir, target, readings) if readings else refusals[0]


async def _recipient(weir: Weir, arguments: Arguments, unit: Unit | None) -> tuple[Caller, Collection[str]]:
    """Whom a grant is for, and under which rules; "" is all of their own."""
    now = weir.clock.now()
    if arguments.plugin:
        arguments.finish()
        loaded = weir.host.plugins()
        if loaded is not None and plain_plugin(arguments.plugin) not in map(plain_plugin, loaded):
            raise BotweirError(_NO_PLUGIN.format(name=arguments.plugin))
        return Caller(plugin=arguments.plugin), [""]
    if arguments.is_whole_bot:
        arguments.finish()
        pools = {pool.meter: pool.rule for pool in weir.rules.pools(now) if unit in (None, pool.meter.unit)}
        rules = dict.fromkeys(
            rule for meter, rule in pools.items() if not (meter.accounts or meter.users or meter.plugins)
        )
        if not rules:
            raise BotweirError(_NO_POOL)
        return Caller(), rules
    target = arguments.target()
    # A stray word, a nickname or a group's number would also pass for a user's id.
    if arguments.words:
        since = weir.rules.calendar.window("day", now - _KNOWN_FOR_MS).start
        if target.user not in await weir.store.reports.totals("user", since, now + 1, target.account):
            raise BotweirError(_STRANGER.format(user=target.user))
    return weir.roles.as_seen(target), [""]


def _granted(weir: Weir, target: Caller, readings: Sequence[Reading]) -> Text:
    def line(reading: Reading) -> Text:
        account = "" if reading.budget.scope == "global" else target.account
        who = wording.PLUGIN if target.plugin else target.user or wording.account_name(weir, account)
        return _LINE.format(who=who, level=wording.level(weir, reading))

    return wording.lines([_DONE, *map(line, readings)])


_ACTIONS: dict[str, Callable[[Weir, Caller, Arguments], Awaitable[Text]]] = {
    **dict.fromkeys(("top", "排行"), _top),
    **dict.fromkeys(("month", "本月"), month),
    **dict.fromkeys(("why", "原因"), _why),
    **dict.fromkeys(("set", "设置"), _set),
    **dict.fromkeys(("grant", "追加"), _grant),
    **dict.fromkeys(("reset", "重置"), _reset),
    **dict.fromkeys(("revoke", "撤回"), _revoke),
}
