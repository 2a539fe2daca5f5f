"""The gateway: its parts, their lifetime, and which of them answers a request."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from ...admin.site import AdminSite
from ...rate import http
from ...settings.file import FILE_NAME, SettingsFile
from ...settings.model import Settings
from ...settings.parse import parse
from ...text import BotweirError, Text
from ...weir import Weir
from .access import Access, is_loopback
from .dashboard import serve_site, site_request
from .host import GatewayHost
from .llm.upstreams import Upstreams

_CANNOT_LISTEN = Text(
    "Cannot listen on {host}:{port}: {error}. Choose another with --host or --port.",
    "无法监听 {host}:{port}：{error}。请用 --host 或 --port 另选一个。",
)
_NEEDS_RESTART = Text(
    "The new gateway.host and gateway.port take effect at the next start.",
    "新的 gateway.host 和 gateway.port 将在下次启动时生效。",
)


class Gateway:
    """Serves inside `async with`. `flags` are keys of the `gateway` section, and win over the file."""

    def __init__(self, config: Path | None, data_dir: Path, flags: Mapping[str, Any]) -> None:
        self._flags = parse({"gateway": dict(flags)}).gateway.model_dump(exclude_unset=True)
        self.file = SettingsFile(config or Path(FILE_NAME), data_dir, required=config is not None)
        self.weir = Weir(self._with_flags(self.file.start()), data_dir, host=GatewayHost(self))
        self.upstreams = Upstreams(self.weir.settings, self.weir.problems)
        self.hurry = False  # cuts the drain short
        self._address = (self.weir.settings.gateway.host, self.weir.settings.gateway.port)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            weir = await stack.enter_async_context(self.weir)
            self.site = AdminSite(weir)
            self.access = Access(weir.data_dir)
            self.access.holds_provider_key = self.upstreams.holds_key
            # The low-level server: a router would cost every call more than these few routes need.
            server = web.Server(self._handle, access_log=None, handler_cancellation=True)
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await self._listen(runner)
            stack.callback(asyncio.create_task(self.file.watch(self._configure, weir.problems)).cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self._stack.aclose()

    async def _listen(self, runner: web.ServerRunner) -> None:
        host, port = self._address
        self.access.listens_beyond_loopback = not is_loopback(host)
        self._listener = web.TCPSite(runner, host, port, backlog=1024)
        try:
            await self._listener.start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            reason = os.strerror(number) if number > 0 else error
            raise BotweirError(_CANNOT_LISTEN.format(host=host, port=port, error=reason)) from None
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        self.url = f"http://{shown}:{runner.addresses[0][1]}"

    def _with_flags(self, settings: Settings) -> Settings:
        return settings.model_copy(update={"gateway": settings.gateway.model_copy(update=self._flags)})

    def _configure(self, settings: Settings) -> None:
        weir = self.weir
        weir.configure(self._with_flags(settings))
        self.upstreams = Upstreams(weir.settings, weir.problems)
        self.access.holds_provider_key = self.upstreams.holds_key
        if (weir.settings.gateway.host, weir.settings.gateway.port) == self._address:
            weir.problems.clear("address")
        else:
            weir.problems.report("address", _NEEDS_RESTART)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if self.site.is_admin(site_request(request)):
            return await serve_site(self.site, request)
        forwarded_for = request.headers.getall("X-Forwarded-For", ())
        allowed, headers = await self.weir.traffic.admit_http(request.remote or "", forwarded_for)
        if not allowed:
            return web.Response(
                status=http.REFUSAL_STATUS,
                body=http.REFUSAL_BODY,
                content_type=http.REFUSAL_CONTENT_TYPE,
                headers=headers,
            )
        response = await serve_site(self.site, request)
        response.headers.extend(headers)
        return response
