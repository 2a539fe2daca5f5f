"""The admin API, on AstrBot's server and behind its sign-in."""

from functools import partial
from typing import Any

from astrbot.api.web import request
from starlette.responses import Response

from ...admin.api.routes import AdminApi
from ...weir import Weir

PLUGIN = "astrbot_plugin_botweir"


class Routes:
    def __init__(self, weir: Weir, context: Any) -> None:
        self._api = AdminApi(weir)
        self._context = context

    def add(self) -> None:
        for method, name in self._api.routes:
            self._context.register_web_api(
                f"/{PLUGIN}/{name}", partial(self._serve, method, name), [method], name
            )

    def remove(self) -> None:
        """AstrBot never does."""
        routes = self._context.registered_web_apis
        routes[:] = [route for route in routes if not route[0].startswith(f"/{PLUGIN}/")]

    async def _serve(self, method: str, name: str) -> Response:
        reply = await self._api.handle(method, name, dict(request.query.items()), await request.body())
        headers = {"Content-Type": reply.content_type, "Cache-Control": "no-store"}
        if reply.filename:
            headers["Content-Disposition"] = f'attachment; filename="{reply.filename}"'
        return Response(reply.body, reply.status, headers)
