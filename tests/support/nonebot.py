"""Real NoneBot2 with the plugin, as a subprocess, between the mock QQ and the mock LLM.

async with NoneBot({"language": "en"}) as bot:
    assert await bot.tell(1001, 7, "hello") == ["ok"]
"""

import json
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from tests.support.gateway import ADMIN_TOKEN, Gateway
from tests.support.llm import MockLLM
from tests.support.programs import OWN_CONSOLE
from tests.support.qq import MockQQ, until

SUPERUSER = 9
TOKEN = "the-onebot-token"
_PROGRAM = """
import nonebot
from nonebot.adapters.onebot.v11 import Adapter, Bot

nonebot.init()
nonebot.get_driver().register_adapter(Adapter)
assert nonebot.load_plugin("nonebot_plugin_botweir")
nonebot.load_plugins("plugins")


async def handle_and_tell(bot, event, handle=Bot.handle_event):
    await handle(bot, event)
    print("an event is done", flush=True)


Bot.handle_event = handle_and_tell
nonebot.run()
"""


class NoneBot(Gateway):
    """Its folder, log and settings file are kept as the gateway's are. `plugins` maps names to source."""

    def __init__(self, settings=None, *, plugins=None, dotenv="", root=None):
        super().__init__(settings, root=root)
        del self.env["BOTWEIR_ADMIN_TOKEN"]
        self.dashboard = f"{self.url}/botweir/"
        self.ws_url = f"ws://127.0.0.1:{self.port}/onebot/v11/ws"
        self.llm, self.qq = MockLLM(), MockQQ()
        (self.root / "bot.py").write_text(_PROGRAM, "utf-8")
        (self.root / ".env").write_text(
            f'PORT={self.port}\nSUPERUSERS={json.dumps([str(SUPERUSER)])}\nNICKNAME=["weir"]\n'
            f"ONEBOT_ACCESS_TOKEN={TOKEN}\nBOTWEIR_ADMIN_TOKEN={ADMIN_TOKEN}\n{dotenv}",
            "utf-8",
        )
        (self.root / "plugins").mkdir(exist_ok=True)
        for name, source in (plugins or {}).items():
            text = source.read_text("utf-8") if isinstance(source, Path) else source
            (self.root / "plugins" / f"{name}.py").write_text(text, "utf-8")

    async def __aenter__(self):
        self._mocks = AsyncExitStack()
        await self._mocks.enter_async_context(self.llm)
        await self._mocks.enter_async_context(self.qq)
        self.env |= {"OPENAI_BASE_URL": self.llm.base_url, "OPENAI_API_KEY": "mock"}
        return await super().__aenter__()

    async def __aexit__(self, *exc):
        await super().__aexit__(*exc)
        await self._mocks.aclose()

    async def start(self):
        starts = self.log().count("Uvicorn running")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "bot.py"], cwd=self.root, env=self.env, stdout=log, stderr=log, **OWN_CONSOLE
            )
        await until(lambda: self.log().count("Uvicorn running") > starts or not self.running, 120)
        assert self.running, self.log()
        assert "Failed to import" not in self.log(), self.log()
        await self.qq.dial(self.ws_url, TOKEN)
        self._ended_before = self._ended()

    async def drain(self):
        """Wait until the bot is done with every event posted."""
        await until(lambda: self._ended() - self._ended_before >= self.qq.posted, timeout=300)

    async def tell(self, group, user, text, **how):
        """Say something, and return all that the bot answered in that chat."""
        before = len(self.qq.heard(group, user))
        await self.qq.say(group, user, text, **how)
        await self.drain()
        return self.qq.heard(group, user)[before:]

    def _ended(self):
        return self.log().count("an event is done")

    async def _admin(self, method, route, **arguments):
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        url = f"{self.dashboard}api/{route}"
        async with self.http.request(method, url, headers=headers, **arguments) as response:
            assert response.status == 200, await response.text()
            return await response.json()
