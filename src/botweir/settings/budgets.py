"""Settings of the LLM budgets."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from ..common.text import Text
from ..common.units import NOT_TALK, Period, Purpose, Unit
from . import typed
from .fields import (
    About,
    ChatId,
    ChatIds,
    Count,
    Limit,
    Line,
    Names,
    Number,
    Positive,
    Section,
    Shape,
    Switch,
    length_in,
    list_of,
    one_of,
    signed,
)
from .prices import money
from .rates import Observe
from .times import Days, Hours

BudgetScope = Literal["global", "group", "member", "user", "private", "plugin"]
Action = Literal["stop_llm", "fallback_provider"]
Role = Literal["bot_admin", "owner", "admin"]

MONTHLY_RULE = "monthly_budget"

_OUTPUT_ALLOWANCE = 64_000
_NO_PATTERNS = Text(
    "{value} would match no model; list full names, since * works only in prices",
    "{value} 匹配不到任何模型；请写出完整的模型名，* 只能用在 prices 中",
)
_CANNOT_PACE = Text(
    "pacing spreads a limit over a day, week or month, so it cannot go with period: hour, hours or days",
    "匀速使用是把额度分摊到一整天、一周或一个月，不能与 period: hour、hours 或 days 同时使用",
)
_NO_GROUPS = Text("private chats belong to no group", "私聊不属于任何群，不能指定群号")
_CANNOT_MOVE = Text(
    "the fallback model only talks, so calls with these purposes cannot move to it",
    "回退模型只能对话，这些用途的调用无法改用它",
)
_NO_ROOM = Text(
    "0 would leave no room; write a size such as 16k, or -1 for no cap",
    "不能为 0；请填写 16k 这样的大小，-1 表示不限",
)


def _leaves_room(cap: int) -> int:
    if cap == 0:
        raise typed.Unreadable(_NO_ROOM)
    return cap


ContextCap = Annotated[Limit, AfterValidator(_leaves_room)]
Roles = Annotated[tuple[Role, ...], list_of(Role), Shape("list", get_args(Role))]


class OverLimitPolicy(Section):
    action: Annotated[
        Action,
        one_of(Action),
        About("Action", "处理方式"),
    ] = "stop_llm"
    fallback_provider_id: Annotated[
        Line,
        About(
            "Fallback provider",
            "回退模型",
            "The cheaper model: in AstrBot one of its providers, elsewhere a model's name. "
            "Also for budgets that have a fallback, and for people past their share. "
            "If it is missing, calls stop instead.",
            "用来顶替的便宜模型：AstrBot 中选模型提供商，其他机器人填模型名。"
            "也用于开启了回退的额度，以及用完份额的人。如果它不存在，调用会直接停止。",
            source="provider",
        ),
    ] = ""
    fallback_token_limit: Annotated[
        Limit,
        About(
            "Fallback tokens",
            "回退模型的用量上限",
            "On top of the group's daily limit. 0: as much again. -1: no limit.",
            "在群每日上限之外还可使用的 token。0 表示与每日上限相同，-1 表示不限。",
        ),
    ] = 0
    block_wake_words_after_limit: Annotated[
        Switch,
        About(
            "Ignore wake words over the limit",
            "超限后不再响应唤醒词",
            "Mentions and commands still work.",
            "@机器人 和指令不受影响。",
        ),
    ] = False


class GroupRow(Section):
    group_id: Annotated[ChatId, About("Group", "群号", source="group")]
    remark: Annotated[Line, About("Remark", "备注")] = ""
    daily_token_limit: Annotated[
        Limit | None,
        About(
            "Daily limit",
            "本群每日上限",
            "Empty: the global limit. -1: no limit. 0: no LLM.",
            "留空则沿用全局上限。-1 表示不限，0 表示禁用 LLM。",
        ),
    ] = None
    only_at_bot_llm: Annotated[
        Switch | None,
        About(
            "Only @bot reaches the LLM",
            "仅通过 @bot 触发 LLM 回复",
            "Wake words are ignored; commands still work.",
            "唤醒词不再触发 LLM，指令不受影响。",
        ),
    ] = None
    context_cap: Annotated[
        ContextCap | None,
        About(
            "Context cap",
            "本群上下文上限",
            "Tokens a request, such as 16k. Empty: the switch below, or else the global cap. -1: no cap.",
            "每次请求的 token 数，如 16k。留空则按下方开关，其次沿用全局上限。-1 表示不限。",
        ),
    ] = None
    context_limit_05: Annotated[
        Switch | None,
        About(
            "Cap the context at 0.5% of the limit",
            "上下文上限设为每日上限的 0.5%",
            "Old turns are left out of requests. Stored history keeps them.",
            "请求中会省略较早的对话，已保存的历史不受影响。",
        ),
    ] = None


class BudgetRow(Section):
    name: Annotated[Line, About("Name", "名称", "Shown in notices and activity.", "显示在通知和动态中。")] = (
        ""
    )
    scope: Annotated[
        BudgetScope,
        one_of(BudgetScope),
        About("Scope", "范围", "Who has an allowance of this size.", "这份额度是给谁的。"),
    ]
    period: Annotated[
        Period,
        one_of(Period),
        About(
            "Period",
            "周期",
            "Weeks start on Monday and months on the 1st, at the reset time. Hours start on the hour.",
            "每周从周一、每月从 1 日的刷新时间开始，每小时从整点开始。",
        ),
    ] = "day"
    unit: Annotated[
        Unit, one_of(Unit), About("Unit", "单位", "What the limit counts.", "上限按什么计算。")
    ] = "tokens"
    limit: Annotated[Number, About("Limit", "上限")]
    groups: Annotated[
        ChatIds, About("Only these groups", "仅限这些群", "Empty: all.", "留空表示全部。", source="group")
    ] = ()
    users: Annotated[ChatIds, About("Only these users", "仅限这些用户", "Empty: all.", "留空表示全部。")] = ()
    models: Annotated[Names, About("Only these models", "仅限这些模型", "Empty: all.", "留空表示全部。")] = ()
    plugins: Annotated[
        Names, About("Only these plugins", "仅限这些插件", "Empty: all.", "留空表示全部。", source="plugin")
    ] = ()
    purposes: Annotated[
        tuple[str, ...],
        list_of(Purpose),
        Shape("list", tuple(purpose.value for purpose in Purpose)),
        About(
            "Only these purposes",
            "仅限这些用途",
            "Empty: all.",
            "留空表示全部。",
        ),
    ] = ()
    hours: Hours = ""
    days: Days = ()
    fallback: Annotated[
        Switch,
        About(
            "Past it, use the fallback model",
            "超出后改用回退模型",
            "This row then stops no chat; the other budgets still do. With a limit of 0, every call moves.",
            "此后本行不再拦截对话，其他额度照常生效。上限为 0 时从第一次调用起就回退。",
        ),
    ] = False
    pace: Annotated[
        Switch,
        About(
            "Make it last, and share it fairly",
            "匀速使用，公平分配",
            "The limit is spread over its period. When it is tight, the heaviest users are slowed first.",
            "把额度分摊到整个周期。额度紧张时，先限制用得最多的人。",
        ),
    ] = False
    observe: Observe = False

    @field_validator("limit", mode="before")
    @classmethod
    def _fits_the_unit(cls, value: object, info: ValidationInfo) -> object:
        read = {"tokens": typed.whole, "calls": typed.count, "cost": money}
        return read[info.data.get("unit", "cost")](value)

    @field_validator("models")
    @classmethod
    def _names_models_in_full(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        if pattern := next((model for model in models if "*" in model), None):
            raise typed.Unreadable(_NO_PATTERNS, pattern)
        return models

    @field_validator("groups")
    @classmethod
    def _fits_the_scope(cls, groups: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if groups and info.data.get("scope") == "private":
            raise typed.Unreadable(_NO_GROUPS)
        return groups

    @field_validator("fallback")
    @classmethod
    def _has_calls_to_move(cls, fallback: bool, info: ValidationInfo) -> bool:
        purposes = info.data.get("purposes")
        if fallback and purposes and NOT_TALK.issuperset(purposes):
            raise typed.Unreadable(_CANNOT_MOVE)
        return fallback

    @field_validator("pace")
    @classmethod
    def _has_a_period_to_last(cls, pace: bool, info: ValidationInfo) -> bool:
        if pace and (info.data.get("period") == "hour" or info.data.get("hours") or info.data.get("days")):
            raise typed.Unreadable(_CANNOT_PACE)
        return pace


class TierRow(Section):
    name: Annotated[Line, About("Name", "名称", "Shown by /quota.", "显示在 /quota 中。")] = ""
    users: Annotated[
        ChatIds,
        About(
            "Users",
            "用户",
            "Their shares and their own limits are multiplied.",
            "这些人的份额和个人上限按倍数放大。",
        ),
    ] = ()
    groups: Annotated[
        ChatIds,
        About(
            "Groups",
            "群",
            "Each group's limits and its members' shares are multiplied, but not the members' own limits.",
            "这些群的额度和群成员的份额按倍数放大，成员的个人上限不变。",
            source="group",
        ),
    ] = ()
    roles: Annotated[
        Roles,
        About(
            "Roles",
            "角色",
            "Whoever has one of these roles, in any group, counts as listed under Users.",
            "在任何群里有这些身份的人，都和填在“用户”里一样。",
        ),
    ] = ()
    factor: Annotated[
        Positive,
        Field(le=1000),
        signed("x", "×", "倍"),
        About("Factor", "倍数", "Such as 5 or 1.5.", "如 5 或 1.5。"),
    ]


class ObservedLimits(Section):
    daily_token_limit: Annotated[Switch, About("Group limit", "群上限")] = False
    user_daily_token_limit: Annotated[Switch, About("Member limit", "成员上限")] = False
    private_daily_token_limit: Annotated[Switch, About("Private chat limit", "私聊上限")] = False
    unattributed_daily_token_limit: Annotated[Switch, About("Unattributed limit", "未归属上限")] = False


class Waiting(Section):
    wait_seconds: Annotated[
        Count,
        length_in("seconds"),
        About(
            "Longest wait (s)",
            "最长等待（秒）",
            "Near a limit, calls take turns. One that waits longer is told that the bot is busy.",
            "接近上限时调用会排队，等待超过此时长则提示繁忙。",
        ),
    ] = 120
    max_waiters: Annotated[Count, About("Waiting calls per budget", "每项额度的排队上限")] = 2000
    max_waiters_per_member: Annotated[Count, About("Waiting calls per person", "每人的排队上限")] = 128
    output_allowance: Annotated[
        Count,
        About(
            "Output allowance",
            "输出预留",
            "Tokens held for the answer to a call that sets no output cap. Less lets more calls run at "
            "once near a limit, but a burst of longer answers can then pass it. 8192, the old "
            "default, is read as 64000.",
            "为未设置输出上限的调用的回答预留的 token。调低后接近上限时可同时进行更多调用，"
            "但一批更长的回答可能超出上限。旧的默认值 8192 按 64000 处理。",
        ),
    ] = _OUTPUT_ALLOWANCE

    @field_validator("output_allowance")
    @classmethod
    def _leave_old_default(cls, value: int) -> int:
        """AstrBot writes defaults into the settings it saves, so 0.1.0's is there as if it were chosen."""
        return _OUTPUT_ALLOWANCE if value == 8192 else value
