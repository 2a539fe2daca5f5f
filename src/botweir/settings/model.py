"""The settings model. It gives validation, AstrBot's form, the dashboard's forms and the reference."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, ModelWrapValidatorHandler, model_validator

from ..common.text import BotweirError, Language, Text
from . import typed
from .address import Address, need_client
from .budgets import (
    MONTHLY_RULE,
    BudgetRow,
    ContextCap,
    GroupRow,
    ObservedLimits,
    OverLimitPolicy,
    Roles,
    TierRow,
    Waiting,
)
from .fields import (
    ROW_COUNT,
    ROWS,
    About,
    ChatIds,
    Count,
    Limit,
    Line,
    Message,
    Names,
    Section,
    Shape,
    Switch,
    length_in,
    message,
    no_row_twice,
    one_of,
    signed,
)
from .gateway import GatewaySettings, ProviderRow
from .prices import CurrencyName, Money, PriceRows, UsdRate, currency_in, reading_in
from .rates import CommandRow, Enabled, EventLimit, HttpLimit, LoopBreaker, SendLimit

TimeOfDay = Annotated[str, BeforeValidator(typed.time_of_day), Shape("time")]

_TWICE = Text("group {value} has two rows; keep one", "群 {value} 有两行设置，请只保留一行")
# What people call the aiocqhttp adapter. A list of only these would lift every daily limit.
_NOT_ADAPTERS = frozenset({"qq", "onebot", "v11", "napcat", "llonebot", "lagrange", "default", "all", "*"})
_NO_PLATFORM = Text(
    "name at least one adapter type; that of OneBot and NapCat is aiocqhttp",
    "请至少填写一种适配器类型；OneBot、NapCat 对应的是 aiocqhttp",
)


def _platforms(names: tuple[str, ...]) -> tuple[str, ...]:
    types = tuple(word for name in names for word in typed.plain(name).lower().split())
    if _NOT_ADAPTERS.issuperset(types):
        raise typed.Unreadable(_NO_PLATFORM)
    return types


def _store(url: str) -> str:
    """Checked in full here, or the mistake would stop the next start and leave the bot unguarded."""
    try:
        if url:
            Address(url)
            need_client()
    except BotweirError as error:
        raise typed.Unreadable(error.text) from None
    return url


class AlertSettings(Section):
    enabled: Enabled = True
    percent: Annotated[Count, Field(le=100), signed("%"), About("Warn at (%)", "预警阈值（%）")] = 80
    people: Annotated[
        Switch,
        About(
            "Also for single people",
            "个人额度也提醒",
            "Off: only for groups, the whole bot and unattributed calls.",
            "关闭时只提醒群、整体和未归属调用的额度。",
        ),
    ] = False
    daily_summary: Annotated[
        Switch, About("Daily summary", "每日汇总", "Sent after each reset.", "每次刷新后发送前一天的汇总。")
    ] = False


class Settings(Section):
    enabled: Annotated[
        Switch,
        About(
            "Enabled",
            "启用",
            "Off: nothing is limited; metering goes on.",
            "关闭后不做任何限制，但仍会计量。",
        ),
    ] = True
    monthly_budget: Annotated[
        Money | None,
        About(
            "Monthly budget",
            "每月预算",
            "Money for the whole bot, such as 200. It is made to last the month, and when it is tight the "
            "heaviest users are slowed first. Empty: none. 0: no LLM.",
            "整个机器人每月可花的钱，如 200。会匀速用到月底，紧张时先限制用得最多的人。"
            "留空表示不限，0 表示禁用 LLM。",
        ),
    ] = None
    language: Annotated[Language, one_of(Language), About("Language in chat", "聊天消息的语言")] = "zh"
    timezone: Annotated[
        str,
        BeforeValidator(typed.zone),
        Shape("text"),
        About(
            "Time zone",
            "时区",
            "Such as Asia/Shanghai. Empty: AstrBot's own, or else this machine's.",
            "如 Asia/Shanghai。留空则跟随 AstrBot 的时区设置，没有时用本机时区。",
        ),
    ] = ""
    refresh_time: Annotated[
        TimeOfDay,
        About(
            "Reset time",
            "刷新时间",
            "HH:MM. If today has spend already, a new time applies once today has ended.",
            "每天几点刷新额度，如 04:00。如果今天已有用量，新的时间从今天结束后开始生效。",
        ),
    ] = "00:00"
    limited_groups: Annotated[
        ChatIds,
        About(
            "Limited groups",
            "受每日上限约束的群",
            "Empty: every group. A group with its own limit also counts. All usage is metered.",
            "留空表示所有群。单独设置了上限的群也算在内。所有用量都会计量。",
            source="group",
        ),
    ] = ()
    daily_token_limit: Annotated[
        Limit,
        About(
            "Daily tokens per group",
            "每个群的每日 token 上限",
            "Such as 1M or 50万. -1: no limit. 0: no LLM.",
            "如 1M 或 50万。-1 表示不限，0 表示禁用 LLM。",
        ),
    ] = 1_000_000
    user_daily_token_limit: Annotated[
        Limit,
        About(
            "Daily tokens per member",
            "每个成员的每日 token 上限",
            "Counted in each group apart. Past it they get no answer and no notice. -1: no limit.",
            "在每个受限的群里分别计算，超出后不再回答，也不发提示。-1 表示不限。",
        ),
    ] = -1
    private_daily_token_limit: Annotated[
        Limit,
        About(
            "Daily tokens per private chat",
            "每个私聊的每日 token 上限",
            "Bot admins aside. -1: no limit.",
            "机器人管理员除外。-1 表示不限。",
        ),
    ] = 1_000_000
    unattributed_daily_token_limit: Annotated[
        Limit,
        About(
            "Daily tokens with no caller",
            "未归属调用的每日 token 上限",
            "All calls that name no group or user, together. -1: no limit.",
            "所有不属于任何群或用户的调用合计。-1 表示不限。",
        ),
    ] = 10_000_000
    context_cap: Annotated[
        ContextCap | None,
        About(
            "Context cap",
            "上下文上限",
            "Tokens a request, in every chat, such as 16k. Old turns are left out of requests, and stored "
            "history keeps them. Empty: no cap.",
            "所有会话中每次请求的 token 数，如 16k。请求会省略旧对话，已保存的历史不受影响。留空表示不限。",
        ),
    ] = None
    over_limit_policy: Annotated[OverLimitPolicy, About("Over a group's limit", "群超限策略")] = (
        OverLimitPolicy()
    )
    send_block_message: Annotated[
        Switch,
        About(
            "Send the stop message",
            "发送超限提示",
            "At most once a minute per chat, to someone who addressed the bot.",
            "每个会话每分钟最多一次，且只回应呼叫机器人的人。",
        ),
    ] = True
    block_message: Annotated[
        Message,
        message("group_id", "used", "limit", "refresh_time", "window_start", "window_end"),
        About(
            "Stop message",
            "超限提示",
            "For a group's daily limit. Empty: the built-in text. "
            "Variables: {group_id} {used} {limit} {refresh_time} {window_start} {window_end}",
            "用于群每日上限。留空则用内置文本。"
            "变量：{group_id} {used} {limit} {refresh_time} {window_start} {window_end}",
        ),
    ] = ""
    qq_platform_names: Annotated[
        Names,
        AfterValidator(_platforms),
        About(
            "Platforms under the daily limits",
            "受每日上限约束的平台",
            "AstrBot adapter types. Others are metered, and bound only by the extra budgets.",
            "AstrBot 适配器类型。其他平台只计量，仅受“更多额度”约束。",
        ),
    ] = ("aiocqhttp", "qq_official", "qq_official_webhook")
    match_unique_session: Annotated[
        Switch,
        About(
            "Read per-member sessions",
            "兼容会话隔离",
            "When reading AstrBot's own past statistics.",
            "读取 AstrBot 的历史统计时，计入 unique_session 下的记录。",
        ),
    ] = True
    groups: Annotated[
        tuple[GroupRow, ...], ROW_COUNT, ROWS, no_row_twice("group_id", _TWICE), About("Groups", "单群设置")
    ] = ()
    budgets: Annotated[
        tuple[BudgetRow, ...],
        ROW_COUNT,
        ROWS,
        About(
            "More budgets",
            "更多额度",
            "A call must fit every budget that covers it.",
            "调用必须满足所有适用的额度。",
        ),
    ] = ()
    tiers: Annotated[
        tuple[TierRow, ...],
        ROW_COUNT,
        ROWS,
        About(
            "Tiers",
            "额度倍数",
            "More for sponsors and favoured groups. Of several tiers, the highest applies.",
            "给赞助者和重点群更多额度。同时符合多行时取最高的倍数。",
        ),
    ] = ()
    exempt_users: Annotated[
        ChatIds,
        About(
            "Exempt users",
            "豁免的用户",
            "No budget stops them; their spend counts.",
            "不受额度限制，用量仍会计入。",
        ),
    ] = ()
    exempt_roles: Annotated[Roles, About("Exempt roles", "豁免的角色")] = ()
    observe: Annotated[
        ObservedLimits,
        About(
            "Observe only",
            "仅观察",
            "Record who would be stopped; stop nobody.",
            "只记录谁会被拦下，不实际拦截。",
        ),
    ] = ObservedLimits()
    currency: CurrencyName = "CNY"
    usd_rate: UsdRate = None
    prices: PriceRows = ()
    admission: Annotated[Waiting, About("Waiting near a limit", "接近上限时的排队")] = Waiting()
    commands: Annotated[tuple[CommandRow, ...], ROW_COUNT, ROWS, About("Command limits", "指令限流")] = ()
    cooldown_message: Annotated[
        Message,
        message("command", "wait", "seconds"),
        About(
            "Cooldown notice",
            "冷却提示",
            "Sent once per cooldown. Empty: the built-in text. Variables: {command} {wait} {seconds}",
            "每次冷却只发送一次。留空则用内置文本。变量：{command} {wait} {seconds}",
        ),
    ] = ""
    send_cooldown_message: Annotated[Switch, About("Send the cooldown notice", "发送冷却提示")] = True
    event_limit: Annotated[EventLimit, About("Flood limit", "刷屏限流")] = EventLimit()
    send_limit: Annotated[
        SendLimit, About("Send pacing", "发送限速", "Per bot account.", "按机器人账号分别计算。")
    ] = SendLimit()
    loop_breaker: Annotated[
        LoopBreaker,
        About(
            "Loop breaker",
            "机器人互聊熔断",
            "Ends an endless exchange with another bot.",
            "终止与其他机器人的无尽对话。",
        ),
    ] = LoopBreaker()
    http_limit: Annotated[
        HttpLimit,
        About(
            "HTTP limit",
            "HTTP 限流",
            "Per IP, in the gateway and NoneBot.",
            "按 IP 计算，用于网关和 NoneBot。",
        ),
    ] = HttpLimit()
    admins: Annotated[
        ChatIds,
        About(
            "Bot admins",
            "机器人管理员",
            "Besides AstrBot's or NoneBot's own.",
            "AstrBot 或 NoneBot 自己的管理员无需填写。",
        ),
    ] = ()
    alerts: Annotated[AlertSettings, About("Alerts to admins", "管理员提醒")] = AlertSettings()
    watch_clients: Annotated[
        Switch,
        About(
            "Meter plugins' own calls",
            "计量插件自己发起的调用",
            "AstrBot and NoneBot: count and limit what plugins send to vendors with their own HTTP clients.",
            "AstrBot 和 NoneBot：计量并限制插件用自己的 HTTP 客户端发给服务商的请求。",
        ),
    ] = True
    quota_command: Annotated[Switch, About("Answer /quota", "启用 /quota 指令")] = True
    detail_hours: Annotated[
        Count,
        Field(le=24 * 3660),
        length_in("hours"),
        About(
            "Keep call detail (hours)",
            "明细保留时长（小时）",
            "Single calls. Members' totals last through the week and month. Group totals stay.",
            "单次调用的保留时长。成员用量至少保留到本周和本月结束，各群的合计永久保留。",
        ),
    ] = 48
    store: Annotated[
        Line,
        AfterValidator(_store),
        About(
            "Store",
            "存储",
            "Empty: embedded SQLite. Or redis://…",
            "留空则用内置 SQLite，或填写 redis://…",
            local=True,
        ),
    ] = ""
    command_prefixes: Annotated[
        tuple[Line, ...],
        BeforeValidator(typed.prefixes),
        Shape("list"),
        About("Command prefixes", "指令前缀", gateway_only=True),
    ] = ("/",)
    wake_words: Annotated[
        Names,
        About(
            "Wake words",
            "唤醒词",
            "A message that starts with one, and is no known command, is meant for the LLM.",
            "以唤醒词开头且不是已知指令的消息，视为发给 LLM。",
            gateway_only=True,
        ),
    ] = ()
    plain_commands: Annotated[
        Names,
        About(
            "Other commands",
            "其他指令",
            "Known commands that have no limit.",
            "不需要限流的已知指令。",
            gateway_only=True,
        ),
    ] = ()
    providers: Annotated[
        tuple[ProviderRow, ...],
        ROW_COUNT,
        ROWS,
        About(
            "Providers",
            "其他服务商",
            "More vendors, besides the one in gateway.llm.",
            "除 gateway.llm 之外，机器人还要用到的其他服务商。",
            gateway_only=True,
            local=True,
        ),
    ] = ()
    gateway: Annotated[GatewaySettings, About("Gateway", "网关", gateway_only=True, local=True)] = (
        GatewaySettings()
    )

    @property
    def fallback_id(self) -> str | None:
        """The provider that calls are to move to. None: no budget has a fallback."""
        policy = self.over_limit_policy
        is_used = policy.action == "fallback_provider" or any(row.fallback for row in self.budgets)
        # Pacing uses one that is named, and does without otherwise.
        is_paced = policy.fallback_provider_id and any(row.pace for row in self.all_budgets)
        return policy.fallback_provider_id if is_used or is_paced else None

    @property
    def all_budgets(self) -> tuple[BudgetRow, ...]:
        """With the row that `monthly_budget` stands for. It is last, so that the others keep their names."""
        if self.monthly_budget is None:
            return self.budgets
        row = BudgetRow.model_construct(
            name=MONTHLY_RULE,
            scope="global",
            period="month",
            unit="cost",
            limit=self.monthly_budget,
            pace=True,
        )
        return *self.budgets, row

    @model_validator(mode="wrap")
    @classmethod
    def _in_its_currency(cls, values: object, read: ModelWrapValidatorHandler[Self]) -> Self:
        token = reading_in.set(currency_in(values))
        try:
            return read(values)
        finally:
            reading_in.reset(token)
