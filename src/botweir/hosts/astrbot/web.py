"""The admin API, on AstrBot's server and behind its sign-in."""

import mimetypes
from functools import partial
from typing import Any

from ...admin.api.routes import AdminApi
from ...common.text import Text
from ...weir import Weir
from .config_file import PLUGIN
from .patches import Patches, internal

_NO_PAGE = Text("the dashboard does not work", "仪表盘无法使用")
_STALE = Text("the dashboard may need a restart of AstrBot", "仪表盘可能要重启 AstrBot 后才能使用")

_request = internal("astrbot.api.web:request", _NO_PAGE)
_Response = internal("starlette.responses:Response", _NO_PAGE)


class Routes:
    def __init__(self, weir: Weir, context: Any, patches: Patches) -> None:
        self._api = AdminApi(weir)
        self._context = context
        self._patches = patches

    def add(self) -> None:
        # AstrBot types the page's files by the Windows registry, where a wrong entry leaves the page blank.
        mimetypes.add_type("text/javascript", ".js")
        mimetypes.add_type("text/css", ".css")
        with self._patches.attempt("Context.register_web_api", _NO_PAGE):
            for method, name in self._api.routes:
                self._context.register_web_api(
                    f"/{PLUGIN}/{name}", partial(self._serve, method, name), [method], name
                )

    def remove(self) -> None:
        """AstrBot never does."""
        with self._patches.attempt("Context.registered_web_apis", _STALE):
            routes = self._context.registered_web_apis
            routes[:] = [route for route in routes if not route[0].startswith(f"/{PLUGIN}/")]

    async def _serve(self, method: str, name: str) -> Any:
        reply = await self._api.handle(method, name, dict(_request.query.items()), await _request.body())
        headers = {"Content-Type": reply.content_type, "Cache-Control": "no-store"}
        if reply.filename:
            headers["Content-Disposition"] = f'attachment; filename="{reply.filename}"'
        return _Response(reply.body, reply.status, headers)
