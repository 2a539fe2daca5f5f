"""Real AstrBot between the mock QQ client and the mock LLM, with its telemetry and downloads off.

    async with Rig({BOTWEIR: {"daily_token_limit": "10K"}, PROBE: None}) as rig:
        replies = await rig.ask(1001, 7, "hello")
        assert rig.llm.billed() == 1000

Without our plugin, behind a gateway:

    async with Rig({}, api_base=f"{gateway}/v1", onebot_port=port, dial=f"{gateway}/ws") as rig: ...

AstrBot takes several seconds to start, so share a rig between tests and give each its own group.
"""

import asyncio
import functools
import hashlib
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

import aiohttp
from filelock import FileLock
from uv import find_uv_bin

from botweir.hosts.astrbot.schema import to_form

from .docs import ROOT
from .llm import MockLLM
from .programs import OWN_CONSOLE, WINDOWS, free_port, interrupt, missing
from .qq import MockQQ, until

OLDEST, NEWEST = "4.26.8", "4.29.3"
# To try others: ASTRBOT_VERSIONS="4.27.0 4.28.0" pytest tests/astrbot
VERSIONS = os.environ.get("ASTRBOT_VERSIONS", f"{OLDEST} {NEWEST}").split()
BOTWEIR, PROBE = ROOT, Path(__file__).with_name("probe_plugin")
PLUGIN = "astrbot_plugin_botweir"
HOST, PLATFORM_ID, ADMIN = "127.0.0.1", "qq", 9999
USERNAME, PASSWORD = "operator", "Rig-Passw0rd"

NOT_INSTALLED = shutil.ignore_patterns(
    ".git", ".venv*", ".*_cache", ".hypothesis", "__pycache__", "node_modules", "tests", "botweir-data"
)

# The download of model metadata has no setting, so it is replaced before start-up.
LAUNCHER = """
import astrbot.core.utils.llm_metadata as metadata
async def offline(): pass
metadata.update_llm_metadata = offline
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
{prelude}
from astrbot.cli.__main__ import cli
cli(["run"])
"""

# With or without botweir, 4.26.8 fails every message past the 15 that its database pool serves at once.
WIDER_POOL = """
import functools, sqlalchemy.ext.asyncio as db
db.create_async_engine = functools.partial(db.create_async_engine, max_overflow=-1)
"""


@functools.cache
def environment(version=NEWEST):
    """The Python of an environment that holds this AstrBot and nothing else. Built once."""
    home = ROOT / f".venv-astrbot-{version}"
    python = home / ("Scripts/python.exe" if WINDOWS else "bin/python")
    with FileLock(home / "building"):
        if not (home / "complete").exists():
            uv = find_uv_bin()
            subprocess.run(
                [uv, "venv", "-q", "--allow-existing", "-p", _python_for_astrbot(), home], check=True
            )
            subprocess.run([uv, "pip", "install", "-q", "-p", python, f"astrbot=={version}"], check=True)
            (home / "complete").touch()
    return python


def _python_for_astrbot():
    for python in _pythons():
        # pyenv puts a shim on PATH even for a version that is not selected, and it fails when run.
        check = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 12))"]
        if subprocess.run(check, capture_output=True).returncode == 0:
            return python
    return missing("AstrBot needs Python 3.12 or later; none is on PATH, in pyenv or in uv")


def _pythons():
    yield from filter(None, map(shutil.which, ("python3.12", "python3.13", "python3", "python")))
    if pyenv := shutil.which("pyenv"):
        yield from sorted(Path(_output(pyenv, "root")).glob("versions/3.1[2-9]*/bin/python"))
    if managed := _output(find_uv_bin(), "python", "find", "--system", "--managed-python", ">=3.12"):
        yield managed


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def merge(base, extra):
    """Overlay `extra` on `base`, descending into dicts."""
    out = dict(base)
    for key, value in extra.items():
        nested = isinstance(value, dict) and isinstance(out.get(key), dict)
        out[key] = merge(out[key], value) if nested else value
    return out


class Rig:
    """One scratch AstrBot. Its providers are "main", the default, and "cheap"; ADMIN is a bot admin.

    plugins:     folder -> its config, or None for the defaults
    config:      laid over AstrBot's own settings
    providers:   provider id -> its settings, to change one or add another
    api_base:    where AstrBot finds the LLM; by default `rig.llm`
    llm:         a running MockLLM to use in place of a new one
    onebot_port: where AstrBot listens for OneBot
    dial:        what the mock QQ dials; by default AstrBot
    root:        AstrBot's folder, to put files there first or to keep it
    prelude:     Python that runs in AstrBot's process before it starts
    """

    def __init__(
        self,
        plugins,
        *,
        version=NEWEST,
        config=None,
        providers=None,
        api_base=None,
        llm=None,
        onebot_port=None,
        dial=None,
        root=None,
        prelude="",
    ):
        self.version, self.python = version, environment(version)
        self._plugins, self._config, self._prelude = plugins, config or {}, prelude
        self._providers = {"main": {}, "cheap": {}} | (providers or {})
        self._api_base, self.llm, self.root = api_base, llm, root
        self._port, self.onebot_port = free_port(), onebot_port or free_port()
        self.url = f"http://{HOST}:{self._port}"
        self._dial = dial or f"ws://{HOST}:{self.onebot_port}/ws"
        self._token = ""

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            if not self.root:
                scratch = tempfile.TemporaryDirectory(prefix="rig-", ignore_cleanup_errors=True)
                self.root = Path(stack.enter_context(scratch))
            self.data = self.root / "data"
            self.llm = self.llm or await stack.enter_async_context(MockLLM())
            self.qq = await stack.enter_async_context(MockQQ())
            # AstrBot closes an idle connection after five seconds, perhaps under the next request.
            connector = aiohttp.TCPConnector(force_close=True)
            self.http = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
            self._write_root()
            self.process = None
            stack.push_async_callback(self.kill)
            await self.start()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc):
        await self._stack.aclose()

    async def start(self):
        """Start AstrBot, or start it again on the same data after `stop` or `kill`."""
        env = {name: os.environ[name] for name in ("SYSTEMROOT", "PATH")} if WINDOWS else {"PATH": os.defpath}
        env |= {"TZ": "UTC", "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
        env |= dict.fromkeys(("HOME", "USERPROFILE", "ASTRBOT_ROOT"), str(self.root))
        env["ASTRBOT_DISABLE_METRICS"] = "1"
        launcher = ("" if self.version == NEWEST else WIDER_POOL) + LAUNCHER.format(prelude=self._prelude)
        with (self.root / "astrbot.log").open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(self.python, "-c", launcher),
                cwd=self.root,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **OWN_CONSOLE,
            )
        try:
            await until(self._connect, timeout=300)
        except TimeoutError as error:
            raise RuntimeError(f"AstrBot did not start:\n{self.log()[-3000:]}") from error

    async def _connect(self):
        if self.process.returncode is not None:
            raise RuntimeError(f"AstrBot ended:\n{self.log()[-3000:]}")
        with suppress(aiohttp.ClientError, ConnectionError):
            async with self.http.get(self.url):
                _, writer = await asyncio.open_connection(HOST, self.onebot_port)
                writer.close()
                await self.qq.dial(self._dial)
                return True
        return False

    async def stop(self):
        """End AstrBot as Ctrl+C does."""
        interrupt(self.process, signal.SIGINT)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), 30)
        await self.kill()

    async def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                self.process.kill()
            await self.process.wait()

    async def revive(self):
        """Start afresh if QQ's connection is lost, so that one test's failure is not the next one's too."""
        if self.qq.ws.closed:
            await self.kill()
            await self.start()

    async def until(self, condition, timeout=60):
        """As `qq.until`, but fails with AstrBot's log as soon as QQ's connection is lost."""

        @functools.wraps(condition)
        def while_connected():
            self._need_connection()
            return condition()

        return await until(while_connected, timeout)

    def _need_connection(self):
        if self.qq.ws.closed:
            raise RuntimeError(f"The mock QQ lost its connection. AstrBot's log:\n{self.log()[-6000:]}")

    async def settle(self, quiet=0.5):
        """Return once neither mock has seen anything for `quiet` seconds. Prefer `until`."""
        seen, changed = None, 0.0

        def is_quiet():
            nonlocal seen, changed
            state = (len(self.llm.calls), len(self.qq.replies))
            if state != seen or self.llm.in_flight:
                seen, changed = state, time.monotonic()
            return time.monotonic() - changed >= quiet

        await self.until(is_quiet, timeout=120)

    async def ask(self, group, user, text, **options):
        """Send one message, wait for an answer in that chat, and return the new texts there."""
        self._need_connection()
        first = len(self.qq.heard(group, user))
        await self.qq.say(group, user, text, **options)
        return await self.until(lambda: self.qq.heard(group, user)[first:])

    async def drain(self):
        """Return once AstrBot has finished with every event posted so far. Needs PROBE."""

        async def is_idle():
            return (await self.api("/api/plug/probe/state"))["finished"] >= self.qq.posted

        await self.until(is_idle, timeout=180)

    async def tell(self, group, user, text, **options):
        """Send one message and return all that it drew in that chat, perhaps nothing. Needs PROBE."""
        self._need_connection()
        first = len(self.qq.heard(group, user))
        await self.qq.say(group, user, text, **options)
        await self.drain()
        return self.qq.heard(group, user)[first:]

    async def post_elsewhere(self, group, user, text):
        self.qq.posted += 1
        await self.api("/api/plug/probe/elsewhere", {"group": str(group), "user": str(user), "text": text})

    async def tell_elsewhere(self, group, user, text):
        """As `tell`, on a platform that calls itself telegram."""
        first = len((await self.api("/api/plug/probe/state"))["elsewhere"])
        await self.post_elsewhere(group, user, text)
        await self.drain()
        return (await self.api("/api/plug/probe/state"))["elsewhere"][first:]

    async def run_job(self, session):
        """Make a scheduled job in the WebUI, run it, and return its status."""
        job = {"name": session, "note": "remind", "cron_expression": "0 0 29 2 *", "session": session}
        job_id = (await self.api("/api/cron/jobs", job))["data"]["job_id"]
        await self.api(f"/api/cron/jobs/{job_id}/run", {})
        ended = "SELECT status FROM cron_jobs WHERE job_id = ? AND status IN ('completed', 'failed')"
        return (await self.until(lambda: self.sql(ended, job_id)))[0]["status"]

    async def configure(self, **settings):
        """Save AstrBot's form for botweir, with every other key at its default. This reloads the plugin."""
        saved = await self.api("/api/config/plugin/update", to_form(settings), plugin_name=PLUGIN)
        assert saved["status"] == "ok", saved

    @asynccontextmanager
    async def astrbot_settings(self, changes):
        """Lay `changes` over AstrBot's own settings for a while."""
        before = self.astrbot_config()

        async def save(config):
            saved = await self.api("/api/config/astrbot/update", {"conf_id": "default", "config": config})
            assert saved["status"] == "ok", saved

        await save(merge(before, changes))
        try:
            yield
        finally:
            await save(before)

    async def login(self):
        """The WebUI's bearer token."""
        if not self._token:
            form = {"username": USERNAME, "password": PASSWORD}
            async with self.http.post(f"{self.url}/api/auth/login", json=form) as response:
                self._token = (await response.json())["data"]["token"]
        return self._token

    async def api(self, path, body=None, **query):
        """GET a WebUI route, or POST if `body`, JSON or a FormData, is given."""
        headers = {"Authorization": f"Bearer {await self.login()}"}
        method = "GET" if body is None else "POST"
        payload = {"data" if isinstance(body, aiohttp.FormData) else "json": body}
        async with self.http.request(method, self.url + path, params=query, headers=headers, **payload) as r:
            return await r.json()

    async def admin(self, route, body=None, **query):
        """A route of botweir's admin API."""
        return await self.api(f"/api/plug/{PLUGIN}/{route}", body, **query)

    async def ledger(self, account):
        """An account's calls in botweir's ledger, oldest first."""
        return (await self.admin("calls", group_id=account, ascending="true", limit=1000))["calls"]

    async def problems(self):
        return {problem["key"]: problem["message"] for problem in (await self.admin("status"))["problems"]}

    async def faults(self):
        """The problems, but for the price tables: these AstrBots have none of the plugin's requirements."""
        return {key: message for key, message in (await self.problems()).items() if key != "price-tables"}

    def astrbot_config(self):
        return json.loads((self.data / "cmd_config.json").read_bytes())

    def form(self):
        """botweir's settings as AstrBot has stored them."""
        return json.loads((self.data / "config" / f"{PLUGIN}_config.json").read_bytes())

    def log(self):
        return (self.root / "astrbot.log").read_text("utf-8", "replace")

    def sql(self, query, *args):
        """Read AstrBot's own database."""
        with closing(sqlite3.connect(f"{(self.data / 'data_v4.db').as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(query, args)]

    def _write_root(self):
        (self.data / "config").mkdir(parents=True, exist_ok=True)
        (self.root / ".astrbot").touch()
        (self.data / "cmd_config.json").write_text(json.dumps(merge(self._defaults(), self._config)))
        for folder, config in self._plugins.items():
            # AstrBot names the config file after the folder, so install under the declared name.
            name = re.search(r"^name: (\w+)", (folder / "metadata.yaml").read_text("utf-8"), re.MULTILINE)[1]
            shutil.copytree(folder, self.data / "plugins" / name, dirs_exist_ok=True, ignore=NOT_INSTALLED)
            if config is not None:
                (self.data / "config" / f"{name}_config.json").write_text(json.dumps(config))

    def _defaults(self):
        salt = os.urandom(16)
        digest = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), salt, 1000).hex()
        onebot = {"id": PLATFORM_ID, "type": "aiocqhttp", "enable": True, "ws_reverse_token": ""}
        source = {"id": "mock", "provider": "openai", "type": "openai_chat_completion", "enable": True}
        source |= {"provider_type": "chat_completion", "key": ["mock"], "timeout": 120}
        model = {"provider_source_id": "mock", "enable": True, "modalities": ["text", "image", "tool_use"]}
        return {
            "config_version": 2,  # the oldest layout; newer AstrBots migrate it
            "disable_metrics": True,
            "timezone": "UTC",
            "admins_id": [str(ADMIN)],
            "t2i_endpoint": f"{self.llm.origin}/t2i",  # the default one starts a download
            "platform_settings": {"rate_limit": {"time": 1, "count": 100_000}},
            "platform": [onebot | {"ws_reverse_host": HOST, "ws_reverse_port": self.onebot_port}],
            "provider_sources": [source | {"api_base": self._api_base or self.llm.base_url}],
            "provider": [{"id": name, "model": name} | model | own for name, own in self._providers.items()],
            "provider_settings": {"default_provider_id": "main"},
            "dashboard": {
                "host": HOST,
                "port": self._port,
                "username": USERNAME,
                "pbkdf2_password": f"pbkdf2_sha256$1000${salt.hex()}${digest}",
                "password_storage_upgraded": True,
                "password_change_required": False,
                "auth_rate_limit": {"enable": False},  # it also counts saves of AstrBot's settings
            },
        }
