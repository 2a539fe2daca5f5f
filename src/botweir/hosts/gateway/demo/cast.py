"""The demo's made-up groups, members, models and settings."""

from typing import Any, NamedTuple

MAIN, CHEAP, VISION, EMBEDDING = "demo-large", "demo-small", "demo-vision", "demo-embed"
PAINTER = "demo-draw"
BOT_ID = 10000
FALLBACK_TOKENS = 200_000


class Group(NamedTuple):
    id: int
    name: str
    limit: int
    members: int
    appetite: float  # a usual day's demand, as a share of the limit
    today: float


# The story plays here, so it starts the day with nothing spent.
STAGE = Group(100001, "演示群 Demo stage", 200_000, 8, 0.5, 0)
GROUPS = (
    STAGE,
    Group(100002, "示例·水群 Sample chat", 2_000_000, 40, 0.8, 1.04),
    Group(100003, "示例·游戏群 Sample games", 1_000_000, 28, 0.7, 0.86),
    Group(100004, "示例·编程群 Sample coding", 1_000_000, 18, 0.6, 0.58),
    Group(100005, "示例·学习群 Sample study", 1_000_000, 22, 0.35, 0.37),
    Group(100006, "示例·动漫群 Sample anime", 500_000, 30, 0.5, 0.44),
    Group(100007, "示例·读书群 Sample books", 1_000_000, 9, 0.12, 0.09),
)
CAPPED = GROUPS[1]  # has the context cap

QUESTIONS = (
    "今天吃什么好",
    "帮我翻译这段话",
    "这段代码为什么报错",
    "推荐几本科幻小说",
    "总结一下刚才的讨论",
    "讲个笑话",
    "这道题怎么做",
    "Explain recursion",
    "Plan a weekend trip",
    "Fix my grammar",
)


def member_id(group: Group, number: int) -> int:
    return 200_000 + group.id % 100 * 100 + number


def member_name(user_id: int) -> str:
    return f"成员 Member {user_id % 100:02}"


def settings(reset_hour: int) -> dict[str, Any]:
    rows = {group: {"group_id": str(group.id), "daily_token_limit": group.limit} for group in GROUPS}
    rows[STAGE] |= {"remark": "模拟数据 simulated"}
    rows[CAPPED] |= {"only_at_bot_llm": True, "context_limit_05": True}
    return {
        "refresh_time": f"{reset_hour:02}:00",
        "user_daily_token_limit": 450_000,
        "over_limit_policy": {
            "action": "fallback_provider",
            "fallback_provider_id": "cheap",
            "fallback_token_limit": FALLBACK_TOKENS,
        },
        "providers": [{"id": "cheap", "model": CHEAP}],
        "groups": list(rows.values()),
        "monthly_budget": 420,
        "prices": [
            {"model": MAIN, "input": 4, "cached": 0.8, "output": 12},
            {"model": CHEAP, "input": 0.5, "cached": 0.1, "output": 2},
            {"model": VISION, "input": 3, "output": 9},
            {"model": EMBEDDING, "input": 0.5, "output": 0},
            {"model": PAINTER, "per_call": 0.5},
        ],
        "commands": [
            {"name": "draw", "aliases": ["画图"], "capacity": 2, "refill_period": 30, "scope": "user"}
        ],
        "gateway": {"probation_ms": 0},  # the simulated bot refuses nobody
    }
