"""botweir inside AstrBot, put together."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from astrbot.api import logger
from astrbot.api.star import StarTools

from ...common.problems import log
from ...common.text import Text
from ...rate.decorator import set_guard
from ...weir import Weir
from .agents import Agents
from .chat import Chat
from .events import Events
from .form import Form
from .history import keep_history
from .host import AstrBotHost
from .patches import Hook, Patches
from .providers import MANAGER, Providers
from .sending import Sending
from .switchover import Switchover
from .web import PLUGIN, Routes

_PLATFORMS = "astrbot.core.platform.manager:PlatformManager"
_NOT_CLOSED = Text("botweir ends as it would in a crash", "botweir 将按崩溃的方式退出")


class _ToAstrBot(logging.Handler):
    """Only AstrBot's own logger reaches the console in its WebUI."""

    def emit(self, record: logging.LogRecord) -> None:
        logger.log(record.levelno, "[botweir] %s", record.getMessage(), exc_info=record.exc_info)


class Guard:
    def __init__(self, context: Any, config: Any) -> None:
        log.handlers, log.propagate = [_ToAstrBot()], False
        data_dir = StarTools.get_data_dir(PLUGIN)
        self._form = Form(config, data_dir, self._follow_form)
        settings, mistake = self._form.read()
        host = AstrBotHost(context, self._form, lambda: self.weir.settings)
        self.weir: Weir = Weir(settings, data_dir, host=host)
        self._context = context
        self._switchover: Switchover | None = None
        self._store = settings.store
        self._tell(mistake)
        self.chat = Chat(self.weir)
        self._ready = asyncio.Event()
        self._patches = Patches(self.weir.problems)
        self._providers = Providers(self.weir, host, self.chat, self._patches, self._ready)
        self._events = Events(self.weir, host, self.chat, self._patches, self._ready, self._providers.sweep)
        self._agents = Agents(self.weir, context, self.chat, self._patches, self._ready)
        self._routes = Routes(self.weir, context)

    async def open(self, after: asyncio.Task[None] | None) -> None:
        """Take over at once. Calls wait until the guard before this one has closed the ledger."""
        self._events.install()
        Sending(self.weir, self._patches).install()
        self._providers.install()
        self._agents.install()
        keep_history(self._patches)
        set_guard(self._events.may_run)
        try:
            if after:
                await asyncio.wait([after])
            await self.weir.open()
            self._switchover = Switchover(self.weir, self._context)
            await self._switchover.start()
        finally:
            self._ready.set()
        self._routes.add()

    def adopt(self, config: Any) -> bool:
        """Follow the config of a reloaded plugin. False: it names another store, which needs a new guard."""
        self._form.config = config
        return self._follow_form()

    async def stay_through_shutdown(self, then: Callable[[], Awaitable[None]]) -> None:
        """AstrBot ends its plugins first, and goes on calling models. Its providers and platforms follow."""

        async def end_providers(original: Hook, manager: Any) -> None:
            for call in self.weir.metering.open_calls.values():
                call.saw("")  # it is about to fail, but the vendor has it and will bill it
            await original(manager)

        async def end_platforms(original: Hook, manager: Any) -> None:
            try:
                await original(manager)
            finally:
                await then()

        self._patches.wrap(MANAGER, "terminate", end_providers, _NOT_CLOSED)
        self._patches.wrap(_PLATFORMS, "terminate", end_platforms, _NOT_CLOSED)
        if self._ready.is_set():
            await self.weir.alerts.finish()  # while QQ can still answer

    def close(self, drain: float) -> asyncio.Task[None]:
        """Let go of AstrBot at once. The task ends when the calls that had begun are booked."""
        self._patches.undo()
        self._routes.remove()
        return asyncio.create_task(self._finish(drain))

    async def _finish(self, drain: float) -> None:
        if self._switchover:
            await self._switchover.stop()
        await self.weir.close(drain)

    def _follow_form(self) -> bool:
        settings, mistake = self._form.read()
        if settings.store != self._store:
            return False
        self.weir.configure(settings)
        self._tell(mistake)
        return True

    def _tell(self, mistake: Text | None) -> None:
        if mistake:
            self.weir.problems.report("settings", mistake, urgent=True)
        else:
            self.weir.problems.clear("settings")
