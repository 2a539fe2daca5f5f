"""Batched writes lean on aiohttp's insides, and must never be what breaks after an upgrade."""

import asyncio
from types import SimpleNamespace

import aiohttp
import pytest

from botweir.hosts.gateway.relay import cork as corks
from botweir.hosts.gateway.relay.cork import cork
from tests.relay.station import event, passed


class Transport:
    def __init__(self):
        self.writes = []
        self.write = self.writes.append

    def writelines(self, lines):
        self.writes.extend(lines)

    def is_closing(self):
        return False


class Frozen:
    transport = property(lambda self: Transport())


@pytest.fixture
def writer(monkeypatch):
    monkeypatch.setattr(aiohttp, "__version__", corks.KNOWN_AIOHTTP[0] + "0")
    monkeypatch.setattr(corks, "_BURST_SECONDS", 60)
    return SimpleNamespace(transport=Transport())


async def test_a_burst_leaves_in_one_write_and_nothing_overtakes_it(writer):
    writes = writer.transport.writes
    cork(SimpleNamespace(_writer=writer))
    for frame in (b"1", b"2", b"3"):
        writer.transport.write(frame)
    await asyncio.sleep(0)
    writer.transport.write(b"4")
    writer.transport.writelines([b"5"])
    assert writes == [b"1", b"23", b"4", b"5"]


async def test_other_insides_are_left_alone(writer, monkeypatch):
    for socket in (object(), *(SimpleNamespace(_writer=odd) for odd in (None, object(), Frozen()))):
        cork(socket)
    monkeypatch.setattr(aiohttp, "__version__", "3.140.0")
    cork(SimpleNamespace(_writer=writer))
    assert type(writer.transport) is Transport


async def test_the_relay_works_on_an_aiohttp_that_it_does_not_know(station, monkeypatch):
    monkeypatch.setattr(aiohttp, "__version__", "9.0.0")
    station.configure(event_limit={"enabled": False})
    qq, bot = await station.connect()
    events = [event(str(n)) for n in range(200)]
    assert await passed(qq, bot, *events) == events
