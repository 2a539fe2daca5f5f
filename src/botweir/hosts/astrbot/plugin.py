"""botweir inside AstrBot, put together."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from astrbot.api import logger
from astrbot.api.star import StarTools

from ...common.problems import log
from ...common.text import Text
from ...rate.decorator import set_host_check
from ...weir import Weir
from ..clients import Watch, watch_clients
from .additions import note_additions
from .agents import Agents
from .charges import Charges
from .chat import OwnReplies
from .config_file import PLUGIN
from .events import Events
from .form import Form
from .history import keep_history
from .host import AstrBotHost
from .patches import Hook, Patches
from .providers import Providers
from .refusals import RefusalFilter
from .sending import SendHooks
from .switchover import Switchover
from .traces import MANAGER, Traces
from .web import Routes

_PLATFORMS = "astrbot.core.platform.manager:PlatformManager"
_NOT_CLOSED = Text("botweir ends as it would in a crash", "botweir 将按崩溃的方式退出")
_NO_EVENTS = Text("floods and commands may have no limit", "刷屏和指令限流可能失效")
_NO_PACING = Text("outgoing messages may not be paced", "发送限速可能失效")
_NO_METER = Text("model calls may be neither metered nor limited", "模型调用可能不会被计量和限制")
_NO_TACT = Text("refused calls may show as errors", "被拒绝的调用可能显示为报错")
_NO_CALLERS = Text("some model calls may have no caller", "部分模型调用可能无法归属")


class _ToAstrBot(logging.Handler):
    """Only AstrBot's own logger reaches the console in its WebUI."""

    def emit(self, record: logging.LogRecord) -> None:
        logger.log(record.levelno, "[botweir] %s", record.getMessage(), exc_info=record.exc_info)


class Plugin:
    def __init__(self, context: Any, config: Any) -> None:
        log.handlers, log.propagate = [_ToAstrBot()], False
        data_dir = StarTools.get_data_dir(PLUGIN)
        self._form = Form(config, data_dir, self._follow_form)
        settings = self._form.start()
        host = AstrBotHost(context, self._form, lambda: self.weir.settings)
        self.weir: Weir = Weir(settings, data_dir, host=host)
        self._store = settings.store
        self._follow_form()
        self.chat = OwnReplies(self.weir)
        self._ready = asyncio.Event()
        self.patches = Patches(self.weir.problems)
        traces = self._traces = Traces(context, self.patches)
        charges = self._charges = Charges(self.weir, context, traces)
        self._refusals = RefusalFilter(self.weir, traces, charges, self.patches)
        self._watch: Watch | None = None
        self._providers = Providers(self.weir, host, charges, self.patches, self._ready)
        self._events = Events(self.weir, host, self.chat, self.patches, self._ready, self._providers.sweep)
        self._agents = Agents(self.weir, context, traces, charges, self.patches, self._ready)
        self._switchover = Switchover(self.weir, context, self.patches)
        self._routes = Routes(self.weir, context, self.patches)

    async def open(self, after: asyncio.Task[None] | None) -> None:
        """Take over at once. Calls wait until the plugin before this one has closed the ledger."""
        for part, loss in (
            (self._events, _NO_EVENTS),
            (SendHooks(self.weir, self._refusals, self.patches), _NO_PACING),
            (self._traces, _NO_CALLERS),
            (self._providers, _NO_METER),
            (self._agents, _NO_CALLERS),
            (self._refusals, _NO_TACT),  # 4.26 can import its module only after the agents' own
        ):
            with self.patches.attempt(f"{type(part).__name__}.install", loss):
                part.install()
        keep_history(self.patches)
        note_additions(self.patches)
        self.patches.report_missing_internals()
        set_host_check(self._events.may_run)
        try:
            if after:
                await asyncio.wait([after])
            await self.weir.open()
            if self.patches.is_live:
                self._watch = watch_clients(self.weir, self._charges.of_call)
            await self._switchover.start()
        finally:
            self._ready.set()
        self._routes.add()

    def adopt(self, config: Any) -> bool:
        """Follow the config after a reload. False: it names another store, which needs a new Plugin."""
        self._form.config = config
        if self._form.start().store != self._store:
            return False
        self._follow_form()
        return True

    def at_shutdown(self, end: Callable[[], Awaitable[None]]) -> None:
        """AstrBot ends its plugins first, and goes on calling models. Its providers and platforms follow."""

        async def end_providers(original: Hook, manager: Any) -> None:
            self.weir.assume_billed()
            await original(manager)

        async def end_platforms(original: Hook, manager: Any) -> None:
            try:
                if self._ready.is_set():
                    await self.weir.flush_alerts()  # while QQ can still answer
                await original(manager)
            finally:
                await end()

        self.patches.wrap(MANAGER, "terminate", end_providers, _NOT_CLOSED)
        self.patches.wrap(_PLATFORMS, "terminate", end_platforms, _NOT_CLOSED)

    def close(self, drain: float) -> asyncio.Task[None]:
        """Let go of AstrBot at once. The task ends when the calls that had begun are booked."""
        self._routes.remove()
        self.patches.undo()
        if self._watch:
            self._watch.close()
        return asyncio.create_task(self._finish(drain))

    async def _finish(self, drain: float) -> None:
        await self._switchover.stop()
        await self.weir.close(drain)

    def _follow_form(self) -> None:
        self._form.follow(self.weir.configure, self.weir.problems)
