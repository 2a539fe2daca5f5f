import json
from contextlib import AsyncExitStack

import pytest

from botweir import Weir
from botweir.admin.api.routes import AdminApi
from botweir.testing import ManualClock
from tests.support.weirs import RecordingHost


class Admin:
    """A weir at noon on a Wednesday, and its API."""

    def __init__(self, weir, clock):
        self.weir, self.clock, self.api = weir, clock, AdminApi(weir)

    async def get(self, route, status=200, **query):
        return self._read(await self.api.handle("GET", route, query), status)

    async def post(self, route, status=200, **body):
        return self._read(await self.api.handle("POST", route, {}, json.dumps(body).encode()), status)

    async def group(self, group_id):
        return next(row for row in (await self.get("usage"))["groups"] if row["group_id"] == group_id)

    def _read(self, reply, status):
        assert reply.status == status, reply.body
        return json.loads(reply.body)


@pytest.fixture
async def start(tmp_path):
    async with AsyncExitStack() as stack:

        async def start(**settings):
            clock = ManualClock()
            weir = Weir({"timezone": "UTC"} | settings, tmp_path, host=RecordingHost(), clock=clock)
            return Admin(await stack.enter_async_context(weir), clock)

        yield start
