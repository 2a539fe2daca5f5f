"""What the forms and the reference call each value that a setting offers."""

from ..common.text import Text
from ..common.units import PURPOSES

_LABELS = {
    "zh": Text("中文", "中文"),
    "en": Text("English", "English"),
    "stop_llm": Text("Stop the group", "停止调用 LLM"),
    "fallback_provider": Text("Move to a cheaper model, then stop", "先回退到更便宜的模型"),
    "global": Text("Everyone together", "所有人共用"),
    "group": Text("Each group", "每个群"),
    "member": Text("Each member of each group", "每个群里的每个人"),
    "user": Text("Each user, in all chats", "每个用户（跨群合计）"),
    "private": Text("Each private chat", "每个私聊"),
    "channel": Text("Each chat", "每个会话"),
    "plugin": Text("Each plugin", "每个插件"),
    "mon": Text("Mon", "周一"),
    "tue": Text("Tue", "周二"),
    "wed": Text("Wed", "周三"),
    "thu": Text("Thu", "周四"),
    "fri": Text("Fri", "周五"),
    "sat": Text("Sat", "周六"),
    "sun": Text("Sun", "周日"),
    "hour": Text("Hour", "每小时"),
    "day": Text("Day", "每天"),
    "week": Text("Week", "每周"),
    "month": Text("Month", "每月"),
    "tokens": Text("Tokens", "Token"),
    "cost": Text("Money", "金额"),
    "calls": Text("Calls", "调用次数"),
    "milliseconds": Text("Milliseconds", "毫秒"),
    "seconds": Text("Seconds", "秒"),
    "minutes": Text("Minutes", "分钟"),
    "hours": Text("Hours", "小时"),
    "days": Text("Days", "天"),
    "bot_admin": Text("Bot admins", "机器人管理员"),
    "owner": Text("Group owners", "群主"),
    "admin": Text("Group admins", "群管理员"),
}


def label(key: str, choice: str) -> Text:
    if key == "purposes":  # `plugin` is both a purpose and a scope
        return Text(PURPOSES[choice].en.capitalize(), PURPOSES[choice].zh)
    return _LABELS[choice]
