"""The gateway: its parts, their lifetime, and which of them answers a request."""

import asyncio
import logging
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ...admin.site.server import AdminSite
from ...common.coroutines import until
from ...common.problems import log
from ...common.text import BotweirError, Text
from ...rate import http
from ...settings.file import SettingsFile
from ...settings.model import Settings
from ...settings.parse import parse
from .access import Access
from .address import URL_FILE
from .checks import refuse_mistakes
from .dashboard import serve_site, site_request
from .host import GatewayHost
from .monitor import Monitor
from .peers import is_local, is_loopback
from .proxy.paths import Target, target_of
from .proxy.proxy import Proxy
from .set_up import SetUp

_REPLY_SECONDS = 1
_OWN_PARTS = ("ws", "healthz", "metrics")
_WRONG_KEY = "/"  # in place of a path's first part, which has no slash

_CANNOT_LISTEN = Text(
    "Cannot listen on {host}:{port}: {error}. Choose another with --host or --port.",
    "无法监听 {host}:{port}：{error}。请用 --host 或 --port 另选一个。",
)
_NEEDS_RESTART = Text(
    "The new gateway.host and gateway.port take effect at the next start.",
    "新的 gateway.host 和 gateway.port 将在下次启动时生效。",
)
_KEY_FROM_NOW = Text(
    "The gateway holds a vendor's key. From now on the bot must send the client key ({source}): "
    "put /key/<client key> before the path of its base URL.",
    "网关现在持有服务商的密钥，机器人从此必须带上客户端密钥（{source}）："
    "请在接口地址的路径前加上 /key/<客户端密钥>。",
)
_DRAINING = Text(
    "Stopping: {count} calls in flight have {seconds} s to end. Press Ctrl+C to stop now.",
    "正在退出：等待 {count} 个进行中的调用结束，最多 {seconds} 秒。按 Ctrl+C 立即退出。",
)
_NEEDS_KEY = Text(
    "From another machine, put the client key in the address: /key/<client key>/ws",
    "从其他机器连接时，请在地址中加上客户端密钥：/key/<客户端密钥>/ws",
)
_NEEDS_TOKEN = Text(
    "From another machine, send the admin token as a bearer token.",
    "从其他机器访问时，请以 Bearer 方式提供管理令牌。",
)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request gets its 400 and stays out of the log: aiohttp would quote it, key and all."""
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )


_log = log.getChild("http")
_log.addFilter(_is_our_fault)


class Gateway:
    """Serves inside `async with`. `flags` are keys of the `gateway` section, and win over the file."""

    def __init__(self, config: Path | None, data_dir: Path, flags: Mapping[str, Any]) -> None:
        self._flags = parse({"gateway": dict(flags)}).gateway.model_dump(exclude_unset=True)
        self.file = SettingsFile.named(config, data_dir)
        self._host = host = GatewayHost(self.file, self._with_flags(self.file.start()), data_dir)
        self.weir, self.upstreams, self.relay = host.weir, host.upstreams, host.relay
        self.hurry = False  # cuts the drain short
        self._address = (self.weir.settings.gateway.host, self.weir.settings.gateway.port)
        refuse_mistakes(self.weir.settings, *self._address)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            weir = await stack.enter_async_context(self.weir)
            self._host.configured()
            weir.on_configured.append(self._host.configured)
            self.site = AdminSite(weir)
            self.access = Access(weir.data_dir, self.upstreams, weir.problems)
            self.proxy = Proxy(weir, self.access, self.relay, self.upstreams)
            stack.push_async_callback(self.proxy.close)
            self._monitor = Monitor(weir, self.proxy, self.relay)
            # The low-level server: a router would cost every call more than these few routes need.
            server = web.Server(self._handle, access_log=None, logger=_log, handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.2)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            stack.push_async_callback(weir.drain, 0)  # answers those who still wait
            stack.push_async_callback(self.relay.close, lambda: self.hurry)
            await self._listen(runner)
            self.set_up = SetUp(weir, self.proxy, self.relay, self.access, self.url)
            self._host.steps = self.set_up.steps
            stack.callback(asyncio.create_task(self.file.watch(self._configure, weir.problems)).cancel)
            stack.push_async_callback(self._drain)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self._stack.aclose()

    async def _drain(self) -> None:
        """Take nothing new, and let the calls in flight end and their replies reach the chat."""
        await self._listener.stop()
        self.proxy.draining = True
        if count := self.proxy.in_flight:
            seconds = self.weir.settings.gateway.drain_seconds
            log.info("%s", _DRAINING.format(count=count, seconds=seconds))
            await until(lambda: self.hurry or not self.proxy.in_flight, seconds)
            if self.relay.accounts and not self.hurry:
                await asyncio.sleep(_REPLY_SECONDS)

    async def _listen(self, runner: web.ServerRunner) -> None:
        host, port = self._address
        self.access.listens_beyond_loopback = not is_loopback(host)
        self._listener = web.TCPSite(runner, host, port, backlog=1024)
        try:
            await self._listener.start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            reason = os.strerror(number) if number > 0 and os.name != "nt" else error
            raise BotweirError(_CANNOT_LISTEN.format(host=host, port=port, error=reason)) from None
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        self.url = f"http://{shown}:{runner.addresses[0][1]}"
        with suppress(OSError):  # a full disk is no reason not to serve
            (self.weir.data_dir / URL_FILE).write_text(self.url, "utf-8")

    def _with_flags(self, settings: Settings) -> Settings:
        return settings.model_copy(update={"gateway": settings.gateway.model_copy(update=self._flags)})

    def _configure(self, settings: Settings) -> None:
        weir, settings = self.weir, self._with_flags(settings)
        refuse_mistakes(settings, *self._address)
        access, was_required = self.access, self.access.key_required
        weir.configure(settings)
        if access.key_required and not was_required:
            log.warning("%s", _KEY_FROM_NOW.format(source=access.key_source))
        if (weir.settings.gateway.host, weir.settings.gateway.port) == self._address:
            weir.problems.clear("address")
        else:
            weir.problems.report("address", _NEEDS_RESTART)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path, has_right_key = self.access.take_key(request.rel_url.raw_path)
        part, is_keyed = path[1:].partition("/")[0], has_right_key is not None
        target = None if part in _OWN_PARTS else target_of(request.method, path, is_keyed)
        if has_right_key is False and part == "ws":
            part = _WRONG_KEY
        elif is_keyed and not target:
            request = request.clone(rel_url=request.rel_url.with_path(path, encoded=True, keep_query=True))
        if is_keyed and part != "metrics":
            is_trusted = bool(has_right_key)
        elif target:
            is_trusted = self.access.is_bot(request)
        elif part == "ws":
            is_trusted = self.access.is_bot_socket(request)
        else:
            is_trusted = self.site.is_admin(site_request(request))
        if is_trusted:
            return await self._answer(request, target or part, is_trusted)

        forwarded_for = request.headers.getall("X-Forwarded-For", ())
        allowed, headers = await self.weir.traffic.admit_http(request.remote or "", forwarded_for)
        response = await self._answer(request, target or part, is_trusted) if allowed else _too_many()
        if not response.prepared:
            response.headers.update(headers)
        return response

    async def _answer(
        self, request: web.BaseRequest, part: Target | str, is_trusted: bool
    ) -> web.StreamResponse:
        if isinstance(part, Target):
            return await self.proxy.handle(request, part, is_bot=is_trusted)
        if part == "healthz":
            return self._monitor.health()
        if part == _WRONG_KEY:
            return web.Response(status=401, text=str(_NEEDS_KEY))
        if part not in ("ws", "metrics"):
            return await serve_site(self.site, request)
        # A program on this machine could reach the bot without us, so the bot's own token decides.
        if not (is_trusted or is_local(request)):
            return web.Response(status=401, text=str(_NEEDS_KEY if part == "ws" else _NEEDS_TOKEN))
        return await self.relay.handle(request) if part == "ws" else self._monitor.metrics()


def _too_many() -> web.Response:
    return web.Response(
        status=http.REFUSAL_STATUS, body=http.REFUSAL_BODY, content_type=http.REFUSAL_CONTENT_TYPE
    )
