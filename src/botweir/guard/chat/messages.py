"""The one path of an incoming message: what passes, what is dropped, and what botweir says in its place."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...budget.amounts import PERIODS, duration
from ...budget.meters import Call
from ...budget.periods import DAY_MS
from ...budget.refusal import Refused
from ...budget.rules import PERSONAL
from ...budget.verdict import Budget, Reading, State
from ...caller import Caller
from ...common.coroutines import Tasks
from ...common.recent import Recent
from ...common.text import Text
from ...host import Tell
from ...rate.commands import CommandLimit
from ...rate.copies import Copies
from ...rate.loops import Loops, Pause
from ..core import Core
from .cooldowns import Cooldowns
from .message import Message
from .sending import Sending
from .traffic import Traffic

_NOTICE_EVERY_MS = 60_000
_FATES = 2000

# The nickname does not come first, where another bot could take it for a command.
_PAUSED = Text(
    "These answers from {who} look like another bot's, so I will ignore them for {wait}.{way_out}",
    "检测到 {who} 的回复像是另一个机器人，接下来 {wait}内暂不回应。{way_out}",
)
_MOVED = Text(
    "Your fair share for {period} is used up, so a cheaper model answers you until {time}.",
    "你{period}的份额已用完，{time} 之前将由更便宜的模型回答。",
)
_WAY_OUT = Text(" If you are a person, send two messages in a row.", "如果你是真人，连发两条消息即可恢复。")


class Verdict(NamedTuple):
    """Let the message go on after `delay` seconds, or drop it and say `reply`, if there is one."""

    passes: bool
    reply: str | None = None
    delay: float = 0.0


PASS, DROP = Verdict(True), Verdict(False)


@dataclass(slots=True)
class _Fate:
    """What was decided about a message, for its other handlers and its other copies."""

    delay: float | None = 0.0  # by the flood limit
    charges: dict[str, bool] = field(default_factory=dict)  # whether each command bucket let it pass
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_answered: bool = False  # by botweir itself


class Messages:
    """A host calls `arrive` for every message, and the others as it learns what the message is for."""

    def __init__(
        self, core: Core, traffic: Traffic, cooldowns: Cooldowns, loops: Loops, sending: Sending
    ) -> None:
        self._core = core
        self._traffic = traffic
        self._cooldowns = cooldowns
        self._loops = loops
        self._sending = sending
        self._copies = Copies()
        self._numbers = itertools.count(1)
        self._fates: Recent[int, _Fate] = Recent(_FATES)
        self._telling = Tasks()

    def arrive(self, message: Message) -> Verdict:
        """Repeats, the loop breaker and the flood limit. Notices always pass, since moderation needs all."""
        self._core.roles.note(message.caller)
        verdict = self._limit(message) if self._core.settings.enabled and message.kind != "notice" else PASS
        if verdict is not DROP:
            self._sending.heard(message.caller, addressed=message.is_for_bot)
        return verdict

    def _limit(self, message: Message) -> Verdict:
        core, caller, now = self._core, message.caller, time.monotonic_ns() // 10**6
        # In private, the same words to two accounts are two messages.
        said = caller.chat, caller.user if caller.in_group else message.bot, message.text
        fresh = next(self._numbers)
        number = self._copies.number(said, message.sent_at, (message.bot, message.id, now, fresh))
        if number is None:
            return DROP
        message.number = number
        if core.rules.is_admin(caller):
            return PASS
        if (rule := core.settings.loop_breaker).enabled:
            who, is_tap = (
                (message.bot, caller.chat, caller.user),
                message.has_prefix or message.kind == "nudge",
            )
            if pause := self._loops.hear(rule, who, message.text, message.is_for_bot, is_tap, now):
                until = core.clock.now() + pause.ms
                core.activity.add(
                    "loop",
                    "loop_breaker",
                    caller.account,
                    caller.user,
                    until=until,
                    observed=rule.observe,
                    named=caller,
                )
                if not rule.observe:
                    return self._announce(pause, message)
        if number != fresh:
            delay = fate.delay if (fate := self._fates.get(number)) else 0.0
        elif (delay := self._traffic.event_delay(caller, message.sent_at)) != 0:
            self._fate(message).delay = delay
        return PASS if delay == 0 else DROP if delay is None else Verdict(True, delay=delay)

    async def admit_command(
        self, message: Message, names: Iterable[str] = (), declared: Sequence[CommandLimit] = ()
    ) -> Verdict:
        """Charge the `commands` rows of a command with these names, and the limits `declared` in its code.

        A message pays each bucket once, however many rules, handlers and bot accounts ask.
        """
        caller, limits = message.caller, [*self._cooldowns.table.limits(names), *declared]
        if not limits:
            return PASS
        fate, keyed = self._fate(message), [(limit.key(caller), limit) for limit in limits]
        async with fate.lock:
            if not all(fate.charges.get(key, True) for key, _ in keyed):
                return DROP
            unpaid = [limit for key, limit in keyed if key not in fate.charges]
            cooldown = await self._cooldowns.charge(caller, unpaid)
            fate.charges = {key: cooldown is None for key, _ in keyed} | fate.charges
        return Verdict(False, cooldown.notice) if cooldown else PASS

    @property
    def limited_commands(self) -> Iterable[str]:
        """The names in the `commands` rows, for a host that must find commands in the text itself."""
        return self._cooldowns.table.names

    def review_commands(self, handlers: int, names: Callable[[], Iterable[str]]) -> None:
        """Have mistyped rows pointed out. `names` is asked when the settings or `handlers` have changed."""
        self._cooldowns.review(handlers, names)

    async def admit_use(self, message: Message, limit: CommandLimit) -> Verdict:
        """Charge a limited function, which pays each time that a message's handlers call it."""
        cooldown = await self._cooldowns.charge(message.caller, [limit])
        return Verdict(False, cooldown.notice) if cooldown else PASS

    async def admit_chat(self, message: Message) -> bool:
        """The wake rules: whether a message may reach the LLM as chat. A command's calls need not ask."""
        core, caller = self._core, message.caller
        if message.is_direct or not caller.in_group or not core.settings.enabled:
            return True
        row = core.rules.group(caller.account)
        if row and row.only_at_bot_llm:
            core.activity.add("wake", "only_at_bot_llm", caller.account, caller.user, named=caller)
            return False
        if not core.settings.over_limit_policy.block_wake_words_after_limit:
            return True
        ladder = [
            budget for budget in core.rules.budgets(caller, core.clock.now()) if budget.scope == "group"
        ]
        for reading in await core.read(ladder):
            budget = reading.budget
            # A row that only picks the cheaper model is no limit that the group has passed.
            is_limit = (
                budget.mode == "enforced"
                and not budget.meter.is_partial
                and (budget.limit or budget.hard == 0)
            )
            if is_limit and reading.state != "normal":
                rule = "block_wake_words_after_limit"
                detail = {"budget": budget.rule, "scope": budget.scope, "used": reading.level.used}
                core.activity.add(
                    "wake", rule, caller.account, caller.user, until=budget.until, detail=detail, named=caller
                )
                return False
        return True

    async def explain(self, refused: Refused, message: Message | None) -> str | None:
        """What to say, if anything, about a refused call, given the message that led to it."""
        if message is None or not message.is_for_bot:
            return None
        caller, is_stop = refused.caller, refused.reason in ("spent", "no_fallback")
        if is_stop and refused.reading and refused.reading.budget.pace in ("share", "step"):
            return refused.message if await self._is_news(caller, "stopped", refused.reading.budget) else None
        # A member's own limit is silent, so that it cannot be used to make the bot flood the group.
        scope = refused.reading.budget.scope if refused.reading else None
        is_own = refused.reason == "spent" and caller.in_group and scope in PERSONAL
        if is_own or (is_stop and not self._core.settings.send_block_message):
            return None
        key = f"{'stop' if is_stop else refused.reason}/{caller.chat}"
        return refused.message if await self._core.once.first(key, _NOTICE_EVERY_MS) else None

    def watch(self, call: Call, readings: Sequence[Reading]) -> None:
        """Tell someone whom their share has moved to the fallback model, once that has really answered."""
        for reading in readings:
            share = reading.budget
            if share.pace != "share" or share.mode != "enforced" or reading.state != "fallback":
                continue
            was_moved = reading.level.used - call.amount(share.meter.unit) >= reading.limit
            caller = Caller(call.account, call.user)
            if was_moved and call.user and (tell := self._core.host.way_to_answer(caller)):
                self._telling.start(self._say_moved(caller, share, tell))

    async def _say_moved(self, caller: Caller, share: Budget, tell: Tell) -> None:
        if await self._is_news(caller, "fallback", share):
            notice = _MOVED.format(
                period=PERIODS[share.period], time=self._core.rules.calendar.show(share.until)
            )
            await tell(notice.pick(self._core.settings.language))

    async def _is_news(self, caller: Caller, state: State, paced: Budget) -> bool:
        """Each person hears once in a step that pacing has slowed them."""
        core, end = self._core, paced.meter.end
        key = f"slowed/{state}/{caller.account}/{caller.user}/{end}"
        return core.settings.send_block_message and await core.once.first(key, 2 * DAY_MS)

    def claim(self, message: Message) -> bool:
        """Whether botweir has yet to answer this message, through any account. It is true once."""
        fate = self._fate(message)
        is_first, fate.is_answered = not fate.is_answered, True
        return is_first

    def _fate(self, message: Message) -> _Fate:
        message.number = message.number or next(self._numbers)  # a plugin may have made it up
        return self._fates.keep(message.number, _Fate)

    def _announce(self, pause: Pause, message: Message) -> Verdict:
        if not (pause.is_new and self.claim(message)):
            return DROP
        notice = _PAUSED.format(
            who=message.caller.nickname or message.caller.user,
            wait=duration(pause.ms / 1000),
            way_out=_WAY_OUT if pause.can_be_lifted else "",
        )
        return Verdict(False, notice.pick(self._core.settings.language))
