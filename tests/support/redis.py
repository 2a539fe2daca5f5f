"""Real Redis and Valkey servers on loopback.

with RedisServer() as server:
    settings = {"store": server.fresh_url()}  # a prefix of its own
"""

import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.programs import free_port, need


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


class RedisServer:
    """`lines` go into its configuration file. It keeps nothing on disk unless told to SAVE."""

    def __init__(self, *lines, program="redis-server", sentinel=False, port=None):
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._program, self._lines, self._sentinel = need(program), lines, sentinel

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="redis-"))
        basics = [f"port {self.port}", "bind 127.0.0.1", *([] if self._sentinel else ['save ""'])]
        (self.folder / "redis.conf").write_text("\n".join([*basics, *self._lines, ""]))
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2, retry=Retry(NoBackoff(), 1))
        self.start()
        return self

    def __exit__(self, *exc):
        self.client.close()
        self.kill()
        shutil.rmtree(self.folder)

    def fresh_url(self):
        return f"{self.url}?prefix=t{secrets.token_hex(4)}"

    def start(self):
        command = [self._program, "redis.conf", *(["--sentinel"] if self._sentinel else [])]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_for(self._listening)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def _listening(self):
        assert self.process.poll() is None, "the server did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def sentinel_of(master, replica):
    """A sentinel that fails over within a second or two."""
    wait_for(lambda: replica.client.info("replication").get("master_link_status") == "up")
    return RedisServer(
        f"sentinel monitor main 127.0.0.1 {master.port} 1",
        "sentinel down-after-milliseconds main 1000",
        "sentinel failover-timeout main 3000",
        sentinel=True,
    )
