"""Reaching a vendor through this machine's HTTP or SOCKS proxy."""

import asyncio
import os
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest

from botweir.hosts.gateway.server import Gateway
from tests.support.programs import free_port
from tests.support.proxy import HELLO
from tests.support.vendor import Vendor


@asynccontextmanager
async def socks_proxy(vendor):
    """SOCKS5 with a password. Whatever name it is given, it connects to the mock. Gives its port and them."""
    asked = []

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        if await reader.readexactly(1) != b"\x05":
            return writer.close()
        await counted()
        writer.write(b"\x05\x02")
        await reader.readexactly(1)
        if (await counted(), await counted()) != (b"me", b"hunter2"):
            writer.write(b"\x01\x01")
            return writer.close()
        writer.write(b"\x01\x00")
        assert await reader.readexactly(4) == b"\x05\x01\x00\x03"
        asked.append((await counted()).decode())
        await reader.readexactly(2)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", vendor.origin.rpartition(":")[2])
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1], asked
    finally:
        server.close()


@pytest.fixture
def call(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (config := tmp_path / "botweir.yaml").touch()

    async def call(variable, proxy, llm="http://vendor.invalid/v1"):
        """The status, all that the bot and the operator are told, and how many calls were booked."""
        monkeypatch.setenv(variable, proxy)
        async with (
            Gateway(config, tmp_path, {"port": 0, "llm": llm}) as gateway,
            aiohttp.ClientSession() as http,
        ):
            gateway.weir.on_booked((booked := []).append)
            body = {"model": "main", "messages": HELLO}
            response = await http.post(f"{gateway.url}/v1/chat/completions", json=body)
            return response.status, f"{await response.text()} {gateway.weir.problems.current}", len(booked)

    return call


@pytest.mark.parametrize(
    ("variable", "scheme"), [("HTTP_PROXY", "socks5"), ("ALL_PROXY", "socks5h"), ("all_proxy", "socks")]
)
async def test_a_socks_proxy_carries_the_call_and_looks_the_name_up(call, variable, scheme):
    async with Vendor() as vendor, socks_proxy(vendor) as (port, asked):
        status, _, booked = await call(variable, f"{scheme}://me:hunter2@127.0.0.1:{port}/")
        assert (status, booked, asked) == (200, 1, ["vendor.invalid"])
        assert (await call(variable, f"{scheme}://127.0.0.1:{free_port()}", vendor.base_url))[0] == 200


async def test_a_proxy_that_fails_is_named_without_its_password_and_costs_nothing(call):
    async with Vendor() as vendor, socks_proxy(vendor) as (port, _):
        for scheme, place in [
            ("socks5", f"127.0.0.1:{port}"),  # it refuses the password
            ("socks5", f"127.0.0.1:{free_port()}"),
            ("socks4", f"127.0.0.1:{port}"),
            ("socks5", vendor.origin.removeprefix("http://")),  # it is an HTTP server
            ("http", vendor.origin.removeprefix("http://")),  # it refuses to connect
            ("http", f"127.0.0.1:{port}"),  # it speaks SOCKS
            ("http", f"127.0.0.1:{free_port()}"),
            ("http", "127.0.0.1:port"),
            ("sock5", f"127.0.0.1:{port}"),
        ]:
            proxy = f"{scheme}://me:hunter3@{place}"
            status, told, booked = await call("HTTPS_PROXY", proxy, "https://vendor.invalid/v1")
            assert (status, booked, f"proxy {scheme}://{place}" in told) == (502, 0, True), (proxy, told)
            assert "hunter3" not in told
