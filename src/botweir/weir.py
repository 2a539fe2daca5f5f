"""The object that hosts talk to. It puts the services of `guard/` together and runs their chores."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from .budget.meters import Call, Purpose
from .budget.periods import HOUR_MS
from .budget.refusal import Refused
from .caller import Caller
from .common.problems import log
from .common.text import Text
from .guard.calls.admission import Admission
from .guard.calls.metered_call import MeteredCall
from .guard.calls.metering import Metering
from .guard.calls.refusals import Refusals
from .guard.chat.complaints import Complaints
from .guard.chat.cooldowns import Cooldowns
from .guard.chat.messages import Messages
from .guard.chat.payers import Payers
from .guard.chat.sending import Sending
from .guard.chat.traffic import Traffic
from .guard.core import Core
from .guard.grants import Grants
from .guard.notices.alerts import Alerts
from .guard.pricing import Pricing
from .guard.settings_changes import SettingsChanges
from .host import Host
from .llm.request import Request
from .llm.size import size_of
from .llm.trim import Trimmed, fit_window, trim
from .rate.loops import Loops
from .settings.model import Settings
from .settings.parse import parse
from .store.base import HOLD_LIFE_MS, Retention

M = TypeVar("M")

_NEEDS_RESTART = Text(
    "The new `store` takes effect at the next start.", "新的 store 设置将在下次启动时生效。"
)
_RESET = Text("The day resets at {time}, {zone} time.", "每日于 {time} 刷新（时区 {zone}）。")


class Health(NamedTuple):
    store_kind: str
    store_healthy: bool
    problems: int
    calls_in_flight: int
    calls_waiting: int
    calls_abandoned: int  # still read to their end, although their callers have given up
    activity: Mapping[str, int]  # refusals and switches since the start, by kind


class Weir(Core):
    """Guards one bot. Use it on one event loop, between `open` and `close` or in `async with`."""

    def __init__(
        self,
        settings: Settings | Mapping[str, Any] | None = None,
        data_dir: str | os.PathLike[str] = "botweir-data",
        *,
        host: Host | None = None,
        clock: Callable[[], int] = time.time_ns,
    ) -> None:
        """`settings` has the keys of `botweir.yaml`; `clock` gives nanoseconds since the epoch."""
        super().__init__(parse(settings), Path(data_dir), host or Host(), clock)
        self.refusals = Refusals(self)
        self.admission = Admission(self, self.refusals)
        self.metering = Metering(self, self.admission, self.refusals)
        loops = Loops()
        self.sending = Sending(self, loops)
        self.traffic = Traffic(self, self.sending)
        self.cooldowns = Cooldowns(self)
        self.messages = Messages(self, self.traffic, self.cooldowns, loops, self.sending)
        self.payers = Payers(self, self.messages)
        self.complaints = Complaints(self, self.messages)
        self.pricing = Pricing(self)
        self.grants = Grants(self, self.admission.pacing)
        self.alerts = Alerts(self, self.sending)
        self._connect()
        self.on_configured: list[Callable[[], None]] = []
        self.on_closed: list[Callable[[], None]] = []
        self._store_url = self.settings.store
        self._changes = SettingsChanges(self, self.configure)
        self._chores: list[asyncio.Task[None]] = []

    def _connect(self) -> None:
        """Say which services hear of each booked call, and of each stopped one."""
        self.metering.listeners += (
            self.refusals.observe,
            self.alerts.watch,
            self.messages.watch,
            self.pricing.watch,
            self.complaints.answered,
        )
        self.refusals.listeners.append(self.alerts.watch)
        self.metering.listeners.append(lambda call, _: self.note_spend(call.at))

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self.close()

    async def open(self) -> None:
        await self.store.open()
        await self._resume_periods()
        await self.pricing.open()
        await self.admission.margins.sync()
        self.alerts.outbox.load()
        self.admission.closed = False
        chores: list[tuple[float, Callable[[], Awaitable[None]]]] = [
            (1, self._tick),
            (1, self._sync_periods),
            (1, self.admission.pacing.keep_up),
            (1, self.alerts.deliver),
            (0.25, self.pricing.keep_up),
            (HOLD_LIFE_MS / 3000, self.metering.renew),
            (10, self.admission.margins.sync),
            (5, self.payers.review_rows),
            (600, self._purge_safely),
        ]
        if self.store.shared:
            chores.append((1, self._changes.take_shared))
        self._chores = [asyncio.create_task(_repeat(*chore)) for chore in chores]

    async def close(self, drain: float = 0) -> None:
        """Give calls in flight `drain` seconds to end; those that do not are booked as estimates."""
        if not self._chores:
            return
        await self.drain(drain)
        for listener in list(self.on_closed):
            listener()
        await self.alerts.finish()
        chores, self._chores = self._chores, []
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)
        self.activity.flush()
        await self.admission.margins.sync()
        self.clock.save()
        await self.periods.sync()
        await self.store.close()

    @property
    def is_open(self) -> bool:
        """Whether it takes calls."""
        return not self.admission.closed

    async def drain(self, seconds: float) -> None:
        """The first step of closing, for a host that must end its calls before its connections."""
        await self.metering.drain(seconds)

    def assume_billed(self) -> None:
        """The host is about to cut off the calls in flight. Their vendors have them, and will bill them."""
        for call in self.metering.open_calls.values():
            call.saw("")

    async def flush_alerts(self) -> None:
        """For a host that loses its way to the chat before it closes the weir."""
        await self.alerts.finish()

    def is_admin(self, caller: Caller) -> bool:
        return self.rules.is_admin(caller)

    async def precheck(self, caller: Caller, *, record: bool = True) -> Refused | None:
        """The refusal that any call by this caller would meet now. With `record` it goes into Activity."""
        return await self.admission.precheck(caller, record=record)

    def fallback_model(self) -> str | None:
        """None: its provider is missing, which the admins are told."""
        return self.admission.fallback_model()

    def meter(
        self,
        caller: Caller,
        model: str,
        prompt: object = None,
        *,
        messages: Sequence[Any] = (),
        max_output: int | None = None,
        purpose: str = Purpose.CHAT,
        fallback: str | bool = True,
        seller: str = "",
    ) -> MeteredCall:
        """Guard one model call: `async with weir.meter(caller, model, prompt) as call`.

        `prompt` is what is sent as it is. `messages` is a conversation, to be sent as `call.messages`,
        which is within the context cap. `fallback` is False for a call that cannot move to another
        model, or names the model to move to in place of `fallback_provider_id`. `seller` is the API's base
        URL or host, for its own prices.
        """
        return self.meter_request(
            caller, Request(model, messages, prompt, max_output, purpose=purpose, seller=seller), fallback
        )

    def meter_request(self, caller: Caller, request: Request, fallback: str | bool = True) -> MeteredCall:
        """The one way in for every host's calls."""
        trimmed = None
        if request.window:
            trimmed = fit_window(request.history, request.window, size_of(request.rest))
        elif request.history and request.purpose not in (Purpose.COMPRESSION, Purpose.CAPTION):
            trimmed = self.trim(caller, request.history, request.rest)
        self.roles.note(caller)
        return self.metering.call(caller, request, trimmed, fallback)

    def trim(self, caller: Caller, messages: Sequence[M], also_sent: object = None) -> Trimmed[M] | None:
        """A copy of `messages` within the chat's context cap. None: it has no cap."""
        cap = self.rules.context_cap(caller)
        return None if cap is None else trim(messages, cap, size_of(also_sent))

    def configure(self, settings: Settings | Mapping[str, Any]) -> None:
        """Apply settings at once. A mistake raises SettingsError and changes nothing."""
        self._adopt(parse(settings))
        self.traffic.configure()
        self.sending.configure()
        self.cooldowns.configure()
        self.admission.queues.wake_all()
        self.problems.clear_all("fallback")
        if self.settings.store == self._store_url:
            self.problems.clear("restart")
        else:
            self.problems.report("restart", _NEEDS_RESTART)
        for listener in self.on_configured:
            listener()

    def describe_reset(self) -> Text:
        """For the start-up log, since a container runs in UTC unless it is told otherwise."""
        return _RESET.format(time=self.settings.refresh_time, zone=self.rules.calendar.zone)

    def health(self) -> Health:
        return Health(
            "redis" if self.store.shared else "sqlite",
            self.store.healthy,
            len(self.problems.current),
            len(self.metering.open_calls),
            len(self.admission.queues),
            len(self.metering.abandoned),
            self.activity.counts,
        )

    def on_booked(self, listener: Callable[[Call], None]) -> None:
        """Have `listener` told of each call as it is booked."""
        self.metering.listeners.append(lambda call, _: listener(call))

    async def change_settings(self, edit: Callable[[dict[str, Any]], None]) -> None:
        """Let `edit` change the settings (as JSON values); keep, apply and share the result."""
        # A closed tab cancels its request, which must not leave a change kept but not in force.
        await asyncio.shield(self._changes.make(edit))

    async def _tick(self) -> None:
        self.clock.watch()
        self.metering.checkpoint()
        self.activity.flush()
        # Nothing announces that a hold has lapsed or that a new period has begun.
        self.admission.queues.wake_all()
        await self.admission.watch_fallback()

    async def _purge_safely(self) -> None:
        await self.purge(self.clock.trusted())

    async def purge(self, now: int | None = None) -> None:
        """Drop detail that is past its time. People's totals stay for as long as a budget may count them."""
        now = self.clock.now() if now is None else now
        calls_before = now - self.settings.detail_hours * HOUR_MS
        counted_from = self.periods.counted_from(self.rules.calendar, now)
        await self.store.purge(Retention(calls_before, min(calls_before, counted_from)))


async def _repeat(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception:  # a fault in one round, or in a host's hook, must not end the chore
            log.exception("botweir: %s failed", chore.__qualname__)
        await asyncio.sleep(seconds)
