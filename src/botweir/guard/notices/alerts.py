"""Messages to the bot's admins: a budget running low, a change of state, the day's summary."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from ...budget.amounts import figure, unit_name
from ...budget.meters import Call, Meter
from ...budget.periods import DAY_MS
from ...budget.rules import GROUP_RULE, PERSONAL
from ...budget.verdict import Reading
from ...caller import Caller
from ...common.problems import log
from ...common.recent import Recent
from ...common.text import Text
from ...store.base import Totals
from ..chat.sending import Sending
from ..core import Core
from ..forecast import forecast
from ..histories import advice
from . import wording
from .delivery import Delivery
from .outbox import Outbox

_NAMED = 5
_STATES = ("normal", "fallback", "stopped")
_FINISH_SECONDS = 1
_STORE_SECONDS = 2
_FORECAST_FROM = 10  # per cent of a monthly limit; less is too little to go by
_FORECASTS = 10_000

_LOW = Text("{who}: {level}. That is {percent}% or more.", "{who}：{level}，已达到额度的 {percent}%。")
_CHANGED = Text("{who}: {level}. Resets at {reset}.", "{who}：{level}。将于 {reset} 恢复。")
_OBSERVED = Text("{who}: {level}. This limit only observes.", "{who}：{level}。该额度仅观察，不拦截。")
_HEADING_OVER = Text(
    "{who}: {level}. At this pace the month would take {total} {unit}. {outcome}",
    "{who}：{level}。按目前的速度，本月将需要 {total} {unit}。{outcome}",
)
_RUNS_OUT = Text("The budget would run out on {day}.", "预算将在 {day} 用完。")
_WILL_SLOW = Text(
    "To make the budget last, the heaviest users are slowed first. Raise it if you want that less often.",
    "为了让预算用到月底，会先限制用得最多的人。如果不希望这样，请调高预算。",
)
_NOT_THE_MONEY = Text(
    "That is the group's daily token limit, not the monthly budget. If money should be its only limit, send "
    "/quota set -1 there, or set daily_token_limit to -1 for every group.",
    "这是本群的每日 token 上限，而不是每月预算。如果只想按预算限制，可在该群发送 /quota set -1，"
    "或把“每个群的每日 token 上限”（daily_token_limit）设为 -1，对所有群生效。",
)
_EVERYWHERE = Text("All chats", "所有会话")
_POOL = Text("Shared by {ids}", "{ids} 共用")
_SUMMARY = Text(
    "LLM spend on {day}: {spend}; calls: {calls:,}", "{day} 的 LLM 用量：{spend}，共 {calls:,} 次调用"
)


class Alerts:
    def __init__(self, core: Core, sending: Sending) -> None:
        self._core = core
        self._due: dict[str, tuple[Call | Caller, Reading]] = {}
        self._to_forecast: dict[Meter, tuple[Call | Caller, Reading]] = {}
        self._forecast_at: Recent[Meter, int] = Recent(_FORECASTS)  # the per cent that was spent
        self.outbox = Outbox(core.data_dir)
        self._collecting = asyncio.Lock()
        self._delivery = Delivery(core, self.outbox, sending)
        self._delivering = asyncio.Lock()
        self._raised: dict[str, int] = {}  # the day on which each urgent problem was last passed on

    def watch(self, call: Call | Caller, readings: Sequence[Reading]) -> None:
        """Told of each settled or stopped call. Only notes what is due; a reply never waits for an alert."""
        settings = self._core.settings
        if not (settings.enabled and settings.alerts.enabled):
            return
        for reading in readings:
            budget = reading.budget
            # Shares run out every day, and that is their job.
            if budget.pace == "share" or (budget.pace == "step" and reading.state == "normal"):
                continue
            # A grant, or a reset, moves the mark with it.
            is_low = (
                reading.level.used - reading.level.granted
            ) * 100 >= budget.limit * settings.alerts.percent
            is_watched = settings.alerts.people or budget.scope not in PERSONAL
            if is_low and budget.limit and is_watched and budget.mode != "off_hours":
                meter = budget.meter
                if budget.period == "hour":  # once a day is enough
                    start, end = self._core.rules.calendar.window("day", meter.start)
                    meter = meter._replace(start=start, end=end)
                # New prices may take the spend back under a mark, and passing it again is news.
                prices = self._core.rules.prices.version if budget.meter.unit == "cost" else ""
                self._due[f"alert/{budget.rule}/{tuple(meter)}/{reading.state}{prices}"] = call, reading
            elif is_watched and budget.period == "month" and budget.limit and not budget.changes_at:
                percent = 100 * reading.level.used // reading.limit
                if percent >= _FORECAST_FROM and percent != self._forecast_at.get(budget.meter):
                    self._forecast_at.put(budget.meter, percent)
                    self._to_forecast[budget.meter] = call, reading

    async def deliver(self) -> None:
        try:
            await self.collect()
        finally:  # what is in the outbox may be the news of that very fault
            if self._core.host.has_chat:
                async with self._delivering:
                    await self._delivery.run()

    async def finish(self) -> None:
        """Keep what is due, and wait for a message on its way, which the next start would say again."""
        await self.collect()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_SECONDS), self._delivering:
                pass

    async def collect(self) -> None:
        """Put what is due, and has not been said this period, in the outbox."""
        async with self._collecting:
            await self._raise_problems()
            await self._collect()

    async def _raise_problems(self) -> None:
        """Each urgent problem is said once a day."""
        core = self._core
        if not (core.settings.alerts.enabled and core.host.has_chat):
            return
        today, urgent = core.rules.calendar.window("day", core.clock.now()).start, core.problems.urgent
        raised, self._raised = self._raised, dict.fromkeys(urgent, today)
        for key, text in urgent.items():
            is_news = raised.get(key) != today
            with suppress(Exception):  # the store only spares a repeat, and may itself be the problem
                async with asyncio.timeout(_STORE_SECONDS):
                    is_news = is_news and await core.once.first(f"alert/{key}/{today}", 2 * DAY_MS)
            if is_news:
                self.outbox.add(text)

    async def _collect(self) -> None:
        core, now = self._core, self._core.clock.now()
        # A refusal is noted at once, and the calls that led to it only when they are committed. They are
        # by the time that its mark is, so look again before saying anything.
        news = await self._news(now) + await self._news(now)
        for call, reading in sorted(news, key=lambda item: _STATES.index(item[1].state)):
            self._post(self._alert(call, reading))
        await self._warn_early(now)
        if core.settings.alerts.enabled and core.settings.alerts.daily_summary:
            await self._summarise(core.rules.calendar.window("day", now).start)

    async def _news(self, now: int) -> list[tuple[Call | Caller, Reading]]:
        due, self._due = self._due, {}
        return [
            (call, reading)
            for key, (call, reading) in due.items()
            if await self._core.once.first(key, max(0, reading.budget.meter.end - now) + DAY_MS)
        ]

    async def _warn_early(self, now: int) -> None:
        core, due, self._to_forecast = self._core, self._to_forecast, {}
        for meter, (call, reading) in due.items():
            total, runs_out_at = await forecast(core, reading)
            key = f"forecast/{tuple(meter)}/{reading.limit}/{core.priced_by}"
            if runs_out_at and await core.once.first(key, max(0, meter.end - now) + DAY_MS):
                day = core.rules.calendar.local(runs_out_at).date()
                self._post(
                    _HEADING_OVER.format(
                        who=self._who(call, reading),
                        level=wording.level(core, reading),
                        total=figure(total, meter.unit),
                        unit=unit_name(meter.unit, core.settings.currency),
                        outcome=_WILL_SLOW if reading.budget.pace else _RUNS_OUT.format(day=day),
                    )
                )

    def _post(self, text: Text) -> None:
        log.info("%s", text)
        if self._core.host.has_chat:
            self.outbox.add(text)

    def _who(self, call: Call | Caller, reading: Reading) -> Text:
        core, budget = self._core, reading.budget
        if budget.scope == "user":
            who = _EVERYWHERE
        elif budget.scope == "plugin":
            who = wording.PLUGIN
        elif budget.scope != "global":
            who = wording.account_name(core, call.account, call.group_name)
        elif named := budget.meter.accounts + budget.meter.users:
            who = _POOL.format(ids=_some(named))
        else:
            who = wording.account_name(core, "")
        if budget.scope in PERSONAL:
            who = wording.PERSON.format(account=who, person=wording.named(call.user, call.nickname))
        return who

    def _alert(self, call: Call | Caller, reading: Reading) -> Text:
        core, budget, who = self._core, reading.budget, self._who(call, reading)
        text = _LOW if reading.state == "normal" else _OBSERVED if budget.mode == "observed" else _CHANGED
        enforced = (
            reading if budget.mode == "observed" else Reading(budget._replace(mode="enforced"), reading.level)
        )
        alert = text.format(
            who=who,
            percent=core.settings.alerts.percent,
            level=wording.level(core, enforced),
            reset=core.rules.calendar.show(budget.until),
        )
        lines = [alert]
        if reading.state != "normal":
            if history := core.histories.to_blame(call.account, budget):
                lines.append(advice(history))
            if budget.rule == GROUP_RULE and core.settings.monthly_budget:
                lines.append(_NOT_THE_MONEY)
        return wording.lines(lines)

    async def _summarise(self, today: int) -> None:
        core, calendar = self._core, self._core.rules.calendar
        start = calendar.window("day", today - 1).start
        day = calendar.local(start).date()
        if not await core.once.first(f"summary/{day}", 3 * DAY_MS):
            return
        accounts = await core.store.reports.totals("account", start, today)
        if accounts:
            total = Totals.of(accounts.values())
            head = _SUMMARY.format(day=day, spend=wording.spend(core, total), calls=total.calls)
            self._post(wording.lines([head, *await wording.top_accounts(core, accounts)]))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + ", …" * (len(names) > _NAMED)
