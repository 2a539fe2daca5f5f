"""An upstream that is never reached."""

import socket

import aiohttp

from botweir.hosts.gateway.llm import client
from botweir.hosts.gateway.server import Gateway
from tests.support.proxy import HELLO


async def test_a_connection_that_times_out_costs_nothing_and_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_TIMEOUT", aiohttp.ClientTimeout(sock_connect=0.05))
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as silent:  # as behind a firewall, TLS gets no answer
        flags = {"port": 0, "llm": f"https://127.0.0.1:{silent.getsockname()[1]}/v1"}
        async with Gateway(None, tmp_path, flags) as gateway, aiohttp.ClientSession() as http:
            booked = []
            gateway.weir.metering.listeners.append(lambda call, readings: booked.append(call))
            body = {"model": "main", "messages": HELLO}
            async with http.post(f"{gateway.url}/v1/chat/completions", json=body) as response:
                assert (booked, response.status) == ([], 502)
            (problem,) = gateway.weir.problems.current.values()
            assert "cannot be reached" in problem.en
