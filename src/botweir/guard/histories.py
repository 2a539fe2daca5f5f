"""Notices a group whose day goes on sending its old turns again, which the context cap would end."""

from collections.abc import Callable
from dataclasses import dataclass

from ..budget.meters import Call
from ..budget.rules import Rules
from ..budget.verdict import Budget
from ..caller import Caller
from ..common.recent import Recent
from ..common.text import Text

ADVISED_CAP = 16_000
_GROUPS = 2000

_ADVICE = Text(
    "Most of today's tokens went on sending old turns again: about {tokens:,} a call by now, and growing. "
    "Set context_cap to {cap}k to shorten them in every chat; stored history is kept.",
    "今天的 token 大多花在重复发送旧对话上：目前每次调用约 {tokens:,} 个，而且还在增长。"
    "把 context_cap（上下文上限）设为 {cap}k 即可为所有会话缩短请求，已保存的历史不受影响。",
)


def advice(tokens: int) -> Text:
    return _ADVICE.format(tokens=tokens, cap=ADVISED_CAP // 1000)


@dataclass(slots=True)
class _Day:
    start: int
    spent: int = 0  # tokens, by every call
    old: int = 0  # the part of them that was old turns
    latest: int = 0  # of one call


class Histories:
    """From the calls that this process has made today."""

    def __init__(self, now: Callable[[], int], rules: Callable[[], Rules]) -> None:
        self._now = now
        self._rules = rules
        self._days: Recent[str, _Day] = Recent(_GROUPS)

    def note(self, call: Call, history: int) -> None:
        """Told of each call, with the tokens of its prompt that were history."""
        day = self._today(call.account)
        day.spent += call.tokens
        day.old += history
        day.latest = history or day.latest

    def to_blame(self, account: str, budget: Budget) -> int:
        """The tokens of old turns in each call, if they are most of why this budget ran out. Otherwise 0."""
        if budget.scope != "group" or budget.meter.unit == "calls" or not budget.limit:
            return 0
        day, is_capped = self._today(account), self._rules().context_cap(Caller(account))
        return day.latest if day.latest > ADVISED_CAP and 2 * day.old > day.spent and not is_capped else 0

    def _today(self, account: str) -> _Day:
        start = self._rules().calendar.window("day", self._now()).start
        day = self._days.get(account)
        if day is None or day.start != start:
            self._days.put(account, day := _Day(start))
        return day
