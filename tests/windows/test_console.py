"""The gateway as a Windows program: its console, its code page and its sockets."""

import asyncio
import sys

import pytest

from tests.support.gateway import Gateway, botweir
from tests.support.llm import Answer
from tests.support.proxy import running
from tests.support.qq import until

# Windows delivers a console's events by calling CtrlRoutine on a new thread. After the one for a closed
# window it ends the process. Nobody can close the window here, so a file asks for the same steps.
WITH_EVENTS = """
import ctypes, os, threading, time
def deliver():
    while not os.path.exists("event"):
        time.sleep(0.05)
    event = int(os.listdir("event")[0])
    ctypes.windll.kernel32.CtrlRoutine(event)
    if event == 2:
        os._exit(1)
threading.Thread(target=deliver, daemon=True).start()
"""
# What Windows reports for a client that has gone before it is accepted.
WITH_A_LOST_CLIENT = """
import asyncio
accept = asyncio.IocpProactor.accept
def fail_once(self, listener):
    asyncio.IocpProactor.accept = accept
    lost = self._loop.create_future()
    lost.set_exception(OSError(22, "The specified network name is no longer available", None, 64))
    return lost
asyncio.IocpProactor.accept = fail_once
"""
CTRL_BREAK, WINDOW_CLOSED = "1", "2"


@pytest.fixture
def prelude(monkeypatch):
    def use(code):
        command = [sys.executable, "-c", f"{code}\nfrom botweir.cli import main\nmain()"]
        monkeypatch.setattr("tests.support.gateway.COMMAND", command)

    return use


@pytest.mark.parametrize("event", [CTRL_BREAK, WINDOW_CLOSED])
async def test_ctrl_break_lets_a_call_end_and_a_closed_window_books_it_at_once(prelude, event):
    prelude(WITH_EVENTS)
    async with running() as rig:
        gateway, gate = rig.gateway, asyncio.Event()
        rig.vendor.script = lambda body: Answer(gate=gate)
        call = asyncio.create_task(rig.post())
        await until(lambda: rig.vendor.calls)
        (gateway.root / "asking" / event).mkdir(parents=True)
        (gateway.root / "asking").rename(gateway.root / "event")
        await until(lambda: "1 calls in flight" in gateway.log() or not gateway.running)
        if event == CTRL_BREAK:
            gate.set()
        await until(lambda: not gateway.running)
        gate.set()
        await asyncio.gather(call, return_exceptions=True)
        assert (gateway.process.returncode, "Traceback" in gateway.log()) == (0, False)

        (gateway.root / "event").rename(gateway.root / "asked")
        await gateway.start()
        assert [line["estimated"] for line in await rig.lines()] == [event == WINDOW_CLOSED]


async def test_a_client_that_hangs_up_too_early_does_not_end_the_listening(prelude):
    prelude(WITH_A_LOST_CLIENT)
    async with Gateway() as gateway:
        assert not (await gateway.admin("status"))["problems"]
        assert "Traceback" not in gateway.log()


async def test_a_port_in_use_is_named_in_the_words_of_windows(tmp_path):
    async with await asyncio.start_server(lambda *_: None, "127.0.0.1", 0) as server:
        code, shown = await botweir("serve", "--port", server.sockets[0].getsockname()[1], cwd=tmp_path)
    assert (code, "Cannot listen" in shown, "10048" in shown) == (1, True, True)
