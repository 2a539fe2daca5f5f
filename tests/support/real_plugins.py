"""NoneBot2 with one LLM plugin from PyPI, unedited, in an environment of its own. It reaches only loopback.

    async with MockLLM() as llm, MockQQ() as qq, RealPlugin("llmchat", llm.base_url) as bot:
        llm.script = answer
        await qq.dial(bot.ws_url)
        await bot.ask(qq, 1001, 7, "hello")

With `settings` the bot also loads our plugin. Without, it is a bot to put behind the gateway.
"""

import functools
import json
import os
import subprocess
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from .astrbot import _python_for_astrbot
from .docs import ROOT
from .gateway import Gateway
from .llm import Answer
from .nonebot import NoneBot
from .programs import OWN_CONSOLE
from .qq import until

NAMES = ("llmchat", "deepseek", "moellmchats", "suggarchat")
MODEL = "main"

_PINS = Path(__file__).with_suffix(".txt")
_PROGRAM = """
import sys


def stay_on_loopback(event, arguments):
    place = arguments if event == "socket.getaddrinfo" else event == "socket.connect" and arguments[1]
    if isinstance(place, tuple) and place[0] not in (None, "localhost", "127.0.0.1", b"127.0.0.1", "::1"):
        raise OSError(f"{place[0]} is not on loopback")


sys.addaudithook(stay_on_loopback)

import nonebot
from nonebot.adapters.onebot.v11 import Adapter

nonebot.init()
nonebot.get_driver().register_adapter(Adapter)
for name in sys.argv[1:]:
    assert nonebot.load_plugin(f"nonebot_plugin_{name}")
nonebot.run(loop="asyncio")  # uvloop's sockets would pass the hook by
"""


@functools.cache
def environment():
    """The Python that has the plugins and what botweir needs. Built again when either list changes."""
    home = ROOT / ".venv-plugins"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    lists = (_PINS, ROOT / "pyproject.toml")
    wanted, built = b"".join(path.read_bytes() for path in lists), home / "built-from"
    with FileLock(home / "building"):
        if not built.exists() or built.read_bytes() != wanted:
            uv = find_uv_bin()
            subprocess.run(
                [uv, "venv", "-q", "--allow-existing", "-p", _python_for_astrbot(), home], check=True
            )
            subprocess.run([uv, "pip", "install", "-q", "-p", python, *(f"-r{p}" for p in lists)], check=True)
            built.write_bytes(wanted)
    return python


def answer(body):
    """A script for the mock LLM that suits all four: moellmchats first asks for a verdict in JSON."""
    if "vision_required" in json.dumps(body["messages"]):
        return Answer(json.dumps({"difficulty": "0", "vision_required": False, "required_plugins": []}))
    return Answer()


def _files(name, url, key):
    """What the plugin's own guide tells its user to write."""
    dotenv = {"DRIVER": "~fastapi+~httpx", "LOCALSTORE_USE_CWD": "true", "NICKNAME": '["weir"]'}
    files, folder = {}, f"config/nonebot_plugin_{name}"
    if name == "llmchat":
        preset = {"name": "p", "api_base": url, "api_key": key, "model_name": MODEL, "support_image": True}
        dotenv |= {
            "LLMCHAT__API_PRESETS": json.dumps([preset]),
            "LLMCHAT__DEFAULT_PRESET": "p",
            "LLMCHAT__RANDOM_TRIGGER_PROB": "0",
            "LLMCHAT__ENABLE_PRIVATE_CHAT": "true",
            "LLMCHAT__PRIVATE_CHAT_PRESET": "p",
        }
    elif name == "deepseek":
        models = json.dumps([{"name": MODEL, "base_url": url}])
        dotenv |= {"DEEPSEEK__API_KEY": key, "DEEPSEEK__ENABLE_MODELS": models}
    elif name == "moellmchats":
        files[f"{folder}/providers.toml"] = (
            f'[providers.x]\nbase_url = "{url}"\napi_key = "{key}"\nmodels = ["{MODEL}"]\n'
        )
        limits = {"max_group_history": 10, "max_user_history": 8, "max_retry_times": 3, "max_tool_rounds": 3}
        pauses = {"cd_seconds": 0, "user_history_expire_seconds": 600, "poke_llm_rate": 1}
        files[f"{folder}/config.json"] = json.dumps(limits | pauses | {"private_chat_enabled": True})
    else:
        dotenv |= {"SQLALCHEMY_DATABASE_URL": "sqlite+aiosqlite:///bot.db", "ALEMBIC_STARTUP_CHECK": "false"}
        files[f"{folder}/config.toml"] = (
            f'enable = true\n[default_preset]\nmodel = "{MODEL}"\nbase_url = "{url}"\napi_key = "{key}"\n'
        )
    return files | {".env": "".join(f"{variable}={value}\n" for variable, value in dotenv.items())}


class RealPlugin(Gateway):
    """Its folder, log and settings file are kept as the gateway's are."""

    _admin = NoneBot._admin

    def __init__(self, name, base_url, settings=None, *, api_key="the-bots-key"):
        super().__init__(settings)
        self.name = name
        self.dashboard = f"{self.url}/botweir/"
        self.ws_url = f"ws://127.0.0.1:{self.port}/onebot/v11/ws"
        self._plugins = [name] if settings is None else ["botweir", name]
        self.env |= {"PORT": str(self.port), "PYTHONPATH": str(ROOT / "src"), "HOME": str(self.root)}
        for path, text in (_files(name, base_url, api_key) | {"bot.py": _PROGRAM}).items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text, "utf-8")

    async def start(self):
        starts = self.log().count("Uvicorn running")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [environment(), "bot.py", *self._plugins],
                cwd=self.root,
                env=self.env,
                stdout=log,
                stderr=log,
                **OWN_CONSOLE,
            )
        await until(lambda: self.log().count("Uvicorn running") > starts or not self.running, 300)
        assert self.running, self.log()

    async def ask(self, qq, group, user, text, **how):
        """Put a question in the way that this plugin takes one."""
        if self.name == "deepseek":
            await qq.say(group, user, f"/deepseek {text}", at=False, **how)
        else:
            await qq.say(group, user, text, **how)
