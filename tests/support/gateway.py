"""The real `botweir serve`, as a subprocess on a free port.

async with MockLLM() as llm, Gateway({"daily_token_limit": 10_000}, llm=llm.base_url) as gateway:
    ...  # call gateway.base_url, dial gateway.ws_url
    usage = await gateway.admin("usage")
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import aiohttp

from tests.support.programs import OWN_CONSOLE, free_port, interrupt
from tests.support.qq import until

ADMIN_TOKEN = "the-admin-token-of-the-tests"
COMMAND = [sys.executable, "-m", "botweir"]


def environment(extra=None):
    """Ours, without any setting of the gateway or any HTTP proxy. A value of None removes a variable."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("BOTWEIR_") and not name.lower().endswith("_proxy")
    }
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling every import again would treble each start
    merged = {**kept, "BOTWEIR_ADMIN_TOKEN": ADMIN_TOKEN, "PYTHONIOENCODING": "utf-8", **(extra or {})}
    return {name: value for name, value in merged.items() if value is not None}


async def botweir(*arguments, cwd, env=None):
    """Run a command to its end. Returns its exit code and all that it printed."""
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        *map(str, arguments),
        cwd=cwd,
        env=environment(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), 120)
    finally:
        if process.returncode is None:
            process.kill()
    return process.returncode, output.decode().replace("\r\n", "\n")


class Gateway:
    """`settings` is a dict, the text of botweir.yaml, or None for no file. `root` is its working folder."""

    def __init__(self, settings=None, *, llm=None, bot=None, env=None, root=None, arguments=()):
        self._scratch = (
            None if root else tempfile.TemporaryDirectory(prefix="gateway-", ignore_cleanup_errors=True)
        )
        self.root = Path(root or self._scratch.name)
        self.root.mkdir(parents=True, exist_ok=True)
        self.config = self.root / "botweir.yaml"
        self.data = self.root / "botweir-data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.base_url = f"{self.url}/v1"
        self.ws_url = f"ws://127.0.0.1:{self.port}/ws"
        self.env = environment(env)
        self.arguments = ["--port", str(self.port), *arguments]
        self.arguments += [*(["--llm", llm] if llm else []), *(["--bot", bot] if bot else [])]
        self.process = None
        self._log = self.root / "gateway.log"
        if settings is not None:
            self.write(settings)

    async def __aenter__(self):
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        try:
            await self.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc):
        await self.http.close()
        await self.kill()
        if exc and exc[0]:
            print(self.log())
        if self._scratch:
            self._scratch.cleanup()

    async def start(self):
        starts = self.log().count("is listening on")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", *self.arguments],
                cwd=self.root,
                env=self.env,
                stdout=log,
                stderr=log,
                **OWN_CONSOLE,
            )
        await until(lambda: self.log().count("is listening on") > starts or not self.running, 120)
        assert self.running, self.log()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    async def stop(self):
        """Shut down cleanly. Returns the exit code."""
        interrupt(self.process)
        await until(lambda: not self.running, 120)
        return self.process.returncode

    async def kill(self):
        if self.running:
            self.process.kill()
            await until(lambda: not self.running, 120)

    def log(self):
        return self._log.read_text("utf-8", "replace") if self._log.exists() else ""

    @property
    def client_key(self):
        return self.env.get("BOTWEIR_CLIENT_KEY") or (self.data / "client-key").read_text().strip()

    def write(self, settings):
        if not isinstance(settings, str):
            lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
            settings = "".join(lines) or "enabled: true\n"
        self.config.write_bytes(settings.encode())

    async def configure(self, settings):
        """Replace the settings file, and wait until the gateway has applied it."""
        before, applied = self.config.exists() and self.config.read_bytes(), self.log().count("Applied ")
        self.write(settings)
        if self.config.read_bytes() != before:
            await until(lambda: self.log().count("Applied ") > applied)

    async def admin(self, route, **query):
        return await self._admin("GET", route, params=query)

    async def post_admin(self, route, body):
        return await self._admin("POST", route, json=body)

    async def _admin(self, method, route, **arguments):
        headers = {"Authorization": f"Bearer {self.env['BOTWEIR_ADMIN_TOKEN']}"}
        url = f"{self.url}/api/{route}"
        async with self.http.request(method, url, headers=headers, **arguments) as response:
            assert response.status == 200, await response.text()
            return await response.json()
