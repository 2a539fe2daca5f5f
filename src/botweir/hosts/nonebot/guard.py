"""botweir inside NoneBot, put together, and the path of an event through it."""

import asyncio
import logging

from nonebot.adapters import Bot, Event
from nonebot.drivers import ASGIMixin, Driver
from nonebot.exception import IgnoredException
from nonebot.log import LoguruHandler
from nonebot.matcher import current_bot, current_event, current_matcher
from nonebot.message import event_preprocessor, run_preprocessor
from nonebot.rule import TrieRule

from ...admin.site import AdminSite
from ...decorator import set_guard
from ...problems import log
from ...settings.file import SettingsFile
from ...text import BotweirError, Text
from ...weir import Weir
from . import web
from .calls import Calls
from .commands import trigger_of
from .config import Config
from .events import ONEBOT, caller_of, names_the_bot, text_of
from .host import NoneBotHost
from .limits import Limits
from .quota import Quota
from .sending import Pacing

_DRAIN_SECONDS = 10
# `message_sent` is how some QQ clients report the bot's own messages.
_NEVER_LIMITED = ("meta_event", "message_sent")

_DASHBOARD = Text("botweir's dashboard is at {url} . {hint}", "botweir 控制台：{url} 。{hint}")
_NO_SERVER = Text(
    "botweir is on. It has no dashboard, since this driver has no HTTP server; add ~fastapi to DRIVER.",
    "botweir 已启用。当前驱动器没有 HTTP 服务，因此没有控制台；可在 DRIVER 中加入 ~fastapi。",
)


class Guard:
    def __init__(self, driver: Driver, config: Config) -> None:
        log.handlers, log.propagate = [LoguruHandler()], False
        log.setLevel(logging.INFO)
        self._file = SettingsFile.named(config.botweir_config, config.botweir_data_dir)
        try:
            settings = self._file.start()
        except BotweirError as error:
            # NoneBot would log an ordinary error and run on with no limits.
            raise SystemExit(f"botweir: {error}") from None
        self._host = NoneBotHost(self._file, lambda: self.weir)
        self.weir: Weir = Weir(settings, config.botweir_data_dir, host=self._host)
        self.calls = Calls(self.weir)
        self.limits = Limits(self.weir)
        self._pacing = Pacing(self.weir)
        self._quota = Quota(self.weir, driver.config.command_start)
        self._greeting = self._serve(driver, config) if isinstance(driver, ASGIMixin) else _NO_SERVER
        set_guard(self.limits.may_run)
        event_preprocessor(self._arrive)
        run_preprocessor(self._screen)
        driver.on_startup(self._open)
        driver.on_shutdown(self._close)

    def _serve(self, driver: Driver, config: Config) -> Text:
        site = AdminSite(self.weir, config.botweir_admin_token)
        web.mount(driver.server_app, self.weir, site, config)  # type: ignore[attr-defined]
        address = driver.config.host
        shown = "127.0.0.1" if address.is_unspecified else f"[{address}]" if address.version == 6 else address
        url = f"http://{shown}:{driver.config.port}{config.botweir_dashboard_path}"
        return _DASHBOARD.format(url=url, hint=site.token_hint)

    async def _open(self) -> None:
        await self.weir.open()
        self._watch = asyncio.create_task(self._file.watch(self.weir.configure, self.weir.problems))
        log.info("%s", self._greeting)

    async def _close(self) -> None:
        self._watch.cancel()
        await self.weir.close(_DRAIN_SECONDS)

    async def _arrive(self, bot: Bot, event: Event) -> None:
        """Once for each event: the flood limit and the loop breaker."""
        self._pacing.meet(bot)
        if event.get_type() in _NEVER_LIMITED:
            return
        caller, text = caller_of(bot, event), text_of(event)
        if text is None:
            admitted = await self.weir.traffic.admit_event(caller)
        else:
            is_command = self._quota.is_asked(text) or bool(TrieRule.prefix.shortest_prefix(text.lstrip()))
            addressed = is_command or event.is_tome() or names_the_bot(bot, event)
            admitted = await self.weir.traffic.admit_event(caller, length=len(text), addressed=addressed)
        if not admitted:
            raise IgnoredException("botweir")
        if text and self._quota.is_asked(text):
            self._quota.offer(bot, event, caller, text)
        if text and bot.type != ONEBOT and not caller.in_group and self.weir.rules.is_admin(caller):
            self._host.admin_chats[caller.user] = bot, event

    async def _screen(self) -> None:
        """Once for each matcher that is about to run: command limits and the wake rules."""
        # Read from the context, since NoneBot spends two tasks on each parameter that it injects.
        bot, event, matcher = current_bot.get(), current_event.get(), current_matcher.get()
        trigger = trigger_of(type(matcher))
        if trigger.names:
            if not await self.limits.admit(bot, event, matcher, trigger.names):
                # IgnoredException would pass the message on to the next priority.
                matcher.remain_handlers.clear()
                matcher.stop_propagation()  # type: ignore[no-untyped-call]
            return
        # A catch-all that a nickname woke is taken for a chat plugin, whether or not it calls `meter`.
        is_woken = trigger.needs_to_me and not matcher.temp and not names_the_bot(bot, event)
        if is_woken and not await self.weir.traffic.admit_wake_word(caller_of(bot, event)):
            raise IgnoredException("botweir")
