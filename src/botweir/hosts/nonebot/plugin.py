"""botweir inside NoneBot, put together, and the path of an event through it."""

import asyncio
import logging

from nonebot import get_driver
from nonebot.adapters import Bot, Event
from nonebot.drivers import ASGIMixin, Driver
from nonebot.exception import StopPropagation
from nonebot.log import LoguruHandler
from nonebot.matcher import Matcher

from ...admin.site.server import AdminSite
from ...common.problems import log
from ...common.text import BotweirError, Text
from ...rate.decorator import set_host_check
from ...settings.file import SettingsFile
from ...weir import Weir
from ..clients import watch_clients
from . import hooks, jobs, web
from .calls import Calls
from .commands import trigger_of
from .config import Config, read_config
from .events import ONEBOT, text_of
from .host import NoneBotHost
from .limits import Limits
from .messages import message_of, read
from .origins import Origins
from .quota import Quota
from .refusals import RefusalFilter
from .sending import SendHooks, say

_DRAIN_SECONDS = 10
# `message_sent` is how some QQ clients report the bot's own messages.
_NEVER_READ = ("meta_event", "message_sent")

_DASHBOARD = Text("botweir's dashboard is at {url} . {hint}", "botweir 仪表盘：{url} 。{hint}")
_NO_SERVER = Text(
    "botweir is on. It has no dashboard, since this driver has no HTTP server; add ~fastapi to DRIVER.",
    "botweir 已启用。当前驱动器没有 HTTP 服务，因此没有仪表盘；可在 DRIVER 中加入 ~fastapi。",
)


def install() -> "Plugin":
    try:
        return Plugin(get_driver(), read_config())
    except BotweirError as error:
        # NoneBot would log an ordinary error and run on with no limits.
        raise SystemExit(f"botweir: {error}") from None


class Plugin:
    def __init__(self, driver: Driver, config: Config) -> None:
        log.handlers, log.propagate = [LoguruHandler()], False
        log.setLevel(logging.INFO)
        self._file = SettingsFile.named(config.botweir_config, config.botweir_data_dir)
        self._host = NoneBotHost(self._file)
        self.weir: Weir = Weir(self._file.start(), config.botweir_data_dir, host=self._host)
        self._origins = Origins(self.weir)
        self._refusals = RefusalFilter(self.weir, self._origins)
        self.calls = Calls(self.weir, self._origins, self._refusals)
        self.limits = Limits(self.weir)
        self._send_hooks = SendHooks(self.weir, self._refusals.replace)
        self._quota = Quota(self.weir, driver.config.command_start)
        self._greeting = self._serve(driver, config) if isinstance(driver, ASGIMixin) else _NO_SERVER
        set_host_check(self.limits.may_run)
        hooks.before_events(self.weir.problems, self._arrive)
        hooks.before_matchers(self.weir.problems, self._screen)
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
        jobs.watch_scheduler()
        await self.weir.open()
        self._origins.watch_starts()
        self._refusals.shorten_tracebacks()
        watch_clients(self.weir, self.calls.whom)
        self._watch = asyncio.create_task(self._file.watch(self.weir.configure, self.weir.problems))
        log.info("%s", self._greeting)
        log.info("%s", self.weir.describe_reset())
        self.limits.review_rows()

    async def _close(self) -> None:
        self._watch.cancel()
        await self.weir.close(_DRAIN_SECONDS)

    async def _arrive(self, bot: Bot, event: Event) -> bool:
        """Once for each event: repeats, the loop breaker and the flood limit."""
        self._send_hooks.meet(bot)
        self.limits.review_rows()
        if event.get_type() in _NEVER_READ:
            return True
        message, text = read(bot, event), text_of(event) or ""
        is_quota = self._quota.is_asked(text)
        message.has_prefix |= is_quota
        caller, verdict = message.caller, self.weir.messages.arrive(message)
        if not verdict.passes:
            await say(bot, event, verdict.reply)
            return False
        self._origins.met(bot, event, caller)
        if verdict.delay:
            await asyncio.sleep(verdict.delay)
        if is_quota:
            self._quota.offer(bot, event, message, text)
        if bot.type != ONEBOT and not caller.in_group and self.weir.is_admin(caller):
            self._host.admin_chats[caller.user] = bot, event
        return True

    async def _screen(self, bot: Bot, event: Event, matcher: Matcher) -> bool:
        """Once for each matcher that is about to run: command limits, the wake rules and a recent refusal."""
        jobs.watch_matcher(matcher)
        trigger, message = trigger_of(type(matcher)), message_of(bot, event, matcher)
        if trigger.names:
            if not await self.limits.admit(bot, event, matcher, trigger):
                raise StopPropagation  # a plain veto would pass the message on to the next priority
        # A catch-all that a nickname woke is taken for a chat plugin, whether or not it calls `meter`.
        elif trigger.needs_to_me and not await self.weir.messages.admit_chat(message):
            return False
        if await self._refusals.spares(bot, event, matcher, message):
            if matcher.block:
                raise StopPropagation
            return False
        self._origins.handed(event, message, matcher)
        return True
