"""Real NoneBot2 behind the real `botweir serve`, by reverse and by forward WebSocket."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import web

from tests.relay.station import ADMIN, End, event, like_qq, quote, text
from tests.support.gateway import Gateway
from tests.support.programs import free_port
from tests.support.qq import MockQQ, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

SETTINGS = {
    "language": "en",
    "admins": [ADMIN],
    "plain_commands": ["bpm"],
    "commands": [
        {"name": "bp", "aliases": ["best"], "capacity": 1, "refill_period": 600, "scope": "channel"}
    ],
}
LISTENER_ID = 30000


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    """`qq` dials the gateway; `listening` has the connections to a second QQ client, which listens."""
    folder, port, listening = tmp_path_factory.mktemp("nonebot"), free_port(), []

    async def listen(request):
        assert request.headers["Authorization"] == "Bearer the-token"
        await (socket := web.WebSocketResponse()).prepare(request)
        listening.append(end := End(socket, like_qq))
        lifecycle = {"post_type": "meta_event", "meta_event_type": "lifecycle", "sub_type": "connect"}
        await end.post(lifecycle | {"time": 1, "self_id": LISTENER_ID})
        await end.read()
        return socket

    runner = web.ServerRunner(web.Server(listen), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    forward = ["--qq", f"ws://127.0.0.1:{runner.addresses[0][1]}"]
    bot_url, log = f"ws://127.0.0.1:{port}/onebot/v11/ws", folder / "bot.log"
    async with Gateway(SETTINGS, bot=bot_url, arguments=forward) as gateway, MockQQ() as qq:

        async def dial():
            with suppress(aiohttp.WSServerHandshakeError):
                await qq.dial(gateway.ws_url, "the-token")
                return True

        with log.open("wb") as output:
            command = [
                sys.executable,
                Path(__file__).with_name("plain_nonebot.py"),
                str(port),
                gateway.ws_url,
            ]
            bot = subprocess.Popen(command, cwd=folder, env=gateway.env, stdout=output, stderr=output)
        try:
            await until(dial, 120)
            yield SimpleNamespace(gateway=gateway, qq=qq, listening=listening, log=log)
        finally:
            bot.kill()
            bot.wait()
    await runner.cleanup()


async def test_a_refused_command_neither_runs_nor_falls_through(world):
    qq = world.qq
    await qq.say(1, 7, "/bp", at=False)
    await qq.say(1, 8, "/best", before=[quote(1)])
    await qq.say(1, 8, "/bp1", at=False)
    await qq.ws.send_str("{not json")
    await qq.say(1, 7, "hello")
    await until(lambda: len(qq.heard(1)) == 3)
    notice, *replies = sorted(qq.heard(1))
    assert (notice.startswith("bp is cooling down"), replies) == (True, ["heard hello", "scores"])


async def test_every_form_that_nonebot_runs_is_charged_and_a_longer_command_is_not(world):
    qq, forms = world.qq, ["/bp7", "/bp张三", "/bpalice", "/bpMike"]
    for group, form in enumerate(forms, 100):
        for said in ("/bpm", form, "/bp", "/bpm"):
            await qq.say(group, 7, said, at=False)
        await until(lambda group=group: len(qq.heard(group)) == 4)
        notice, *replies = sorted(qq.heard(group))
        assert (notice[:13], replies) == ("bp is cooling", ["scores", "tempo", "tempo"]), form


async def test_a_wrong_token_or_a_second_login_gets_nothing(world):
    for self_id, token in ((20000, "wrong"), (20000, None), (world.qq.self_id, "the-token")):
        async with MockQQ(self_id) as peer:
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await peer.dial(world.gateway.ws_url, token)
    await world.qq.say(2, ADMIN, "/quota", at=False)
    [answer] = await until(lambda: world.qq.heard(2))
    assert "This group" in answer


async def test_forward_websocket(world):
    [qq] = await until(lambda: world.listening)
    fields = {"self_id": LISTENER_ID, "sub_type": "normal", "raw_message": "/bp", "font": 0, "sender": {}}
    await qq.post(*(event([text("/bp")], 3, **fields) for _ in range(2)))
    await until(lambda: len(qq.said) == 2)
    notice, reply = sorted(qq.said)
    assert (notice.startswith("bp is cooling down"), reply) == (True, "scores")


async def test_a_dropped_send_fails_at_once_in_the_bot(world):
    await world.gateway.configure(SETTINGS | {"send_limit": {"rate": 0.001, "capacity": 1}})
    await world.qq.say(4, 7, "/twice", at=False)
    await until(lambda: "send failed with 1429" in world.log.read_text("utf-8"))
    assert world.qq.heard(4) == ["one"]
    assert "Traceback" not in world.gateway.log()
    assert "the-token" not in world.gateway.log()
