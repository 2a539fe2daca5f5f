"""An upstream that is never reached. The gateway runs in this process, so that its time-out can be short."""

import asyncio
import socket
from contextlib import asynccontextmanager

import aiohttp

from botweir.hosts.gateway.proxy import client
from botweir.hosts.gateway.server import Gateway
from tests.support.proxy import HELLO
from tests.support.qq import until


@asynccontextmanager
async def blocked(folder):
    """As behind a firewall, TLS gets no answer. Gives the gateway, its booked calls, and a call in flight."""
    (config := folder / "botweir.yaml").touch()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        flags = {"port": 0, "llm": f"https://127.0.0.1:{silent.getsockname()[1]}/v1"}
        async with Gateway(config, folder, flags) as gateway, aiohttp.ClientSession() as http:
            booked = []
            gateway.weir.metering.listeners.append(lambda call, readings: booked.append(call))
            call = http.post(f"{gateway.url}/v1/chat/completions", json={"model": "main", "messages": HELLO})
            yield gateway, booked, asyncio.ensure_future(call)


async def test_a_connection_that_times_out_costs_nothing_and_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_TIMEOUT", aiohttp.ClientTimeout(sock_connect=0.05))
    async with blocked(tmp_path) as (gateway, booked, call):
        assert ((await call).status, booked) == (502, [])
        (problem,) = gateway.weir.problems.current.values()
        assert "cannot be reached" in problem.en


async def test_a_hang_up_before_the_request_has_left_costs_nothing(tmp_path):
    async with blocked(tmp_path) as (gateway, booked, call):
        await until(lambda: gateway.weir.metering.open_calls)
        call.cancel()
        await until(lambda: not gateway.proxy.in_flight)
        assert not booked
