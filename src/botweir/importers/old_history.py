"""The old plugin's hourly totals per group. Whom it blamed for them is guesswork, and is never read."""

from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from ..budget.periods import HOUR_MS
from ..common.text import Text
from ..settings import typed
from .files import Damaged, Folder, mapping, read_json, read_value
from .old_settings import group_id
from .statistics import Span, Statistics

_NEWER = Text("its format, version {version}, is unknown", "未知的格式版本 {version}")
_NOT_A_TIME = Text("{value} is not a date and time", "{value} 不是日期时间")
_NOT_A_LIST = Text("{value} should be a list", "{value} 应为列表")


@dataclass
class GroupHistory:
    hours: Counter[int] = field(default_factory=Counter)  # tokens, by the start of each UTC hour
    # The time and tokens of recent calls, by hour.
    calls: defaultdict[int, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))
    synced: int = 0  # when it last counted; 0 if the files do not say

    def end_of(self, hour: int) -> int:
        """The last instant that this hour's total covers."""
        return self.synced + 999 if hour <= self.synced < hour + HOUR_MS else hour + HOUR_MS - 1

    def before(self, hour: int, at: int) -> int:
        """The tokens of this hour that are known to have been spent before `at`."""
        if self.end_of(hour) < at:
            return self.hours[hour]
        return sum(tokens for when, tokens in self.calls.get(hour, ()) if when < at)


History = dict[str, GroupHistory]


def read(folder: Folder) -> History:
    """Raises Damaged."""
    history: defaultdict[str, GroupHistory] = defaultdict(GroupHistory)
    for path, add in ((folder.history, _add_hours), (folder.members, _add_calls)):
        if path:
            for key, entry in _groups(path).items():
                group = history[read_value(path, "groups", group_id, key)]
                read_value(path, f"groups.{key}", partial(add, group), entry)
    return dict(history)


def unexplained(
    history: History, within: Span, statistics: Statistics | None, whole: Container[str]
) -> Counter[tuple[str, int]]:
    """The tokens, by group and hour, that AstrBot's statistics do not explain. This blocks.

    The old plugin made its totals from AstrBot's statistics, and charged a group for every session that
    merely contains its id. Taking off that much leaves only what the statistics have since lost.
    Nothing is taken off the groups in `whole`.
    """
    left = Counter[tuple[str, int]]()
    for name, group in history.items():
        left.update({(name, hour): n for hour, n in group.hours.items() if within[0] <= hour <= within[1]})
    if not (left and statistics):
        return +left
    hours = {hour for _, hour in left}
    lengths = set(map(len, history))

    @cache
    def charged(session: str) -> set[str]:
        parts = (session[start : start + length] for length in lengths for start in range(len(session)))
        return {part for part in parts if part in history and part not in whole}

    for session, hour, tokens in statistics.group_hours((min(hours), max(hours) + HOUR_MS - 1)):
        for name in charged(session):
            if (name, hour) in left:
                left[name, hour] -= tokens
    return +left


def _groups(path: Path) -> dict[str, Any]:
    values = read_json(path)
    if read_value(path, "version", typed.whole, values.get("version", 1)) != 1:
        raise Damaged(path, _NEWER.format(version=values["version"]))
    return read_value(path, "groups", mapping, values.get("groups"))


def _add_hours(group: GroupHistory, entry: object) -> None:
    for key, tokens in mapping(_synced(group, entry).get("hours", {})).items():
        group.hours[_hour(_time(key))] += _tokens(tokens)


def _add_calls(group: GroupHistory, entry: object) -> None:
    """This file is often the newer one, and it can divide an hour in which the day turns over."""
    for user in mapping(_synced(group, entry).get("users", {})).values():
        dialogs = mapping(user).get("dialogs", [])
        if not isinstance(dialogs, list):
            raise typed.Unreadable(_NOT_A_LIST, dialogs)
        for dialog in map(mapping, dialogs):
            at = _time(typed.text(dialog.get("created_at")))
            group.calls[_hour(at)].append((at, _tokens(dialog.get("tokens"))))
    for hour, calls in group.calls.items():
        group.hours[hour] = max(group.hours[hour], sum(tokens for _, tokens in calls))


def _synced(group: GroupHistory, entry: object) -> dict[str, Any]:
    values = mapping(entry)
    if synced := values.get("last_synced_at"):
        group.synced = max(group.synced, _time(typed.text(synced)))
    return values


def _tokens(value: object) -> int:
    # `typed.whole` is slow for a year of hours, nearly all of which are plain numbers.
    return max(value if isinstance(value, int) else typed.whole(value), 0)


def _hour(at: int) -> int:
    return at - at % HOUR_MS


@lru_cache(20_000)  # every group has the same hours
def _time(value: str) -> int:
    try:
        moment = datetime.fromisoformat(value.strip())
        if 1970 < moment.year < 3000:
            return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    except ValueError:
        pass
    raise typed.Unreadable(_NOT_A_TIME, value)
