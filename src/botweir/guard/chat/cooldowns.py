"""Buckets that live in the store, so that they outlast a restart and are shared between nodes."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from ...budget.amounts import duration
from ...caller import Caller
from ...common.text import Text
from ...rate.bucket import Bucket
from ...rate.commands import CommandLimit, CommandTable
from ...settings.typed import fill
from ...store.base import Value
from ..core import Core

_MS = 1_000_000
_wait_of = itemgetter(1)
_WAIT = Text("{command} is cooling down. Try again in {wait}.", "{command} 冷却中，请在 {wait}后再试。")
_IDLE_PROBLEM = "settings:commands"
_IDLE = Text(
    "These `commands` rows limit nothing, since no plugin has such a command: {names}",
    "没有插件提供这些指令，“指令限流”（commands）中对应的规则不起作用：{names}",
)


class Cooldown(NamedTuple):
    retry_after: float  # seconds
    notice: str | None  # None when it has been said already, or is switched off


def take_all(
    buckets: Sequence[tuple[Bucket, bool]], values: Sequence[str | None], now_ms: int
) -> tuple[Sequence[Value] | None, list[tuple[int, int]]]:
    """A store step: one token from every bucket, or from none if one that is enforced is empty.

    Takes (bucket, enforced) pairs. The result is each bucket's remaining tokens and wait in ns.
    """
    updated, outcomes, refused = [], [], False
    for index, (bucket, enforced) in enumerate(buckets):
        value = values[index]
        state, remaining, wait = bucket.take(int(value) if value else None, now_ms * _MS)
        updated.append(Value(str(state), bucket.full_at(state) // _MS + 1))
        outcomes.append((remaining, wait or 0))
        if wait and enforced:
            refused = True
    if not refused:
        return updated, outcomes
    for index, (value, (_, wait)) in enumerate(zip(values, outcomes, strict=True)):
        if not wait:  # give the token back
            updated[index] = Value(value or "", updated[index].expires if value else now_ms)
    # An empty bucket moves only if the clock has stepped back; unsaved, it would never refill.
    moved = any(new.value != (value or "") for new, value in zip(updated, values, strict=True))
    return (updated if moved else None), outcomes


class Cooldowns:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.configure()

    def configure(self) -> None:
        self.table = CommandTable(self._core.settings.commands, self._core.settings.command_prefixes)
        self._reviewed: int | None = None

    def review(self, handlers: int, names: Callable[[], Iterable[str]]) -> None:
        """Tell the operator of mistyped rows, whenever the settings or the number of handlers have changed.

        `names` spells every command that the host has.
        """
        if self._reviewed == handlers:
            return
        self._reviewed = handlers
        in_use = set(self.table.limits(names()))
        if idle := {limit.name for limit in self.table.limits(self.table.names) if limit not in in_use}:
            self._core.problems.report(
                _IDLE_PROBLEM, _IDLE.format(names=", ".join(sorted(idle))), urgent=True
            )
        else:
            self._core.problems.clear(_IDLE_PROBLEM)

    async def check(self, caller: Caller, names: Iterable[str]) -> Cooldown | None:
        """Charge a command, given its name and aliases, to the `commands` rows. None: it may run."""
        return await self.charge(caller, self.table.limits(names))

    async def charge(self, caller: Caller, limits: Sequence[CommandLimit]) -> Cooldown | None:
        core = self._core
        if not limits or not core.settings.enabled:
            return None
        by_key: dict[str, CommandLimit] = {}
        for limit in limits:
            key = limit.key(caller)
            # Of two equal rules, one only observed, the enforced one stands.
            if not (limit.observe and key in by_key):
                by_key[key] = limit
        buckets = [(limit.bucket, not limit.observe) for limit in by_key.values()]
        outcomes = await core.store.update(list(by_key), partial(take_all, buckets))
        if not any(map(_wait_of, outcomes)):
            return None
        enforced, wait_ns, key = max(
            (not limit.observe, wait, key)
            for (key, limit), (_, wait) in zip(by_key.items(), outcomes, strict=True)
            if wait
        )
        name, wait_ms = by_key[key].name, -(-wait_ns // _MS)
        until = core.clock.now() + wait_ms
        core.activity.add(
            "command", name, caller.account, caller.user, until=until, observed=not enforced, named=caller
        )
        if not enforced:
            return None
        is_news = core.settings.send_cooldown_message and await core.once.first(
            f"{key}/{caller.chat}", wait_ms
        )
        return Cooldown(wait_ns / 1e9, self._notice(name, wait_ns / 1e9) if is_news else None)

    def _notice(self, command: str, seconds: float) -> str:
        settings = self._core.settings
        return fill(
            settings.cooldown_message or _WAIT.pick(settings.language),
            command=command,
            wait=duration(seconds).pick(settings.language),
            seconds=math.ceil(seconds),
        )
