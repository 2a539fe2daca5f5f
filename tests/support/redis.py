"""Real Redis and Valkey servers on loopback.

with any_redis() as server:
    settings = {"store": server.fresh_url()}  # a prefix of its own
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.programs import need


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


class Redis:
    """A server that is running."""

    def __init__(self, port):
        self.port, self.url = port, f"redis://127.0.0.1:{port}"
        self.client = redis.Redis("127.0.0.1", port, protocol=2, retry=Retry(NoBackoff(), 1))

    def fresh_url(self):
        return f"{self.url}?prefix=t{secrets.token_hex(4)}"


@contextmanager
def any_redis():
    """For tests that keep to a `fresh_url`. Where Redis cannot be started, TEST_REDIS_PORT names one."""
    if port := os.environ.get("TEST_REDIS_PORT"):
        server = Redis(int(port))
        with server.client:
            yield server
    else:
        with RedisServer() as server:
            yield server


class RedisServer(Redis):
    """`lines` go into its configuration file. It keeps nothing on disk unless told to SAVE.

    With `tls`, a file of key and certificate, it also listens on `tls_port` and reaches its peers by TLS.
    """

    def __init__(self, *lines, program="redis-server", sentinel=False, cluster=False, tls=None):
        self._program, self._sentinel, self._reserved = need(program), sentinel, []
        super().__init__(self._reserve_port())
        self.tls_port = tls and self._reserve_port()
        self.bus_port = cluster and self._reserve_port()
        self._lines = []
        if cluster:
            self._lines += "cluster-enabled yes", f"cluster-port {self.bus_port}"
        if tls:
            self._lines += f"tls-port {self.tls_port}", "tls-cluster yes", "tls-replication yes"
            self._lines += (f'tls-{part}-file "{tls}"' for part in ("cert", "key", "ca-cert"))
        self._lines += lines

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="redis-"))
        basics = [f"port {self.port}", "bind 127.0.0.1", *([] if self._sentinel else ['save ""'])]
        (self.folder / "redis.conf").write_text("\n".join([*basics, *self._lines, ""]), "utf-8")
        self.start()
        return self

    def __exit__(self, *exc):
        self.client.close()
        self.kill()
        shutil.rmtree(self.folder)
        for reservation in self._reserved:
            reservation.close()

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

    def cluster(self, *command):
        return self.client.execute_command("CLUSTER", *command)

    def _reserve_port(self):
        """Bound but never listening, so that no other test gets the port while this server is down."""
        reservation = socket.socket()
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        self._reserved.append(reservation)
        port = reservation.getsockname()[1]
        if sys.platform != "linux":  # elsewhere the server could not bind beside it
            reservation.close()
        return port

    def _listening(self):
        assert self.process.poll() is None, "the server did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def cluster_of(masters, replica=None):
    """Share the slots among the masters. The replica follows the first."""
    first, servers = masters[0], [*masters, *filter(None, [replica])]
    for n, master in enumerate(masters):
        master.cluster("ADDSLOTSRANGE", n * 16384 // len(masters), (n + 1) * 16384 // len(masters) - 1)
    for server in servers[1:]:
        server.cluster("MEET", "127.0.0.1", first.tls_port or first.port, first.bus_port)
    wait_for(lambda: all(b"state:ok" in server.cluster("INFO") for server in servers))
    if replica:
        replica.cluster("REPLICATE", first.cluster("MYID"))


def sentinel_of(master, replica):
    """A sentinel that fails over only once its `down-after-milliseconds` is lowered."""
    wait_for(lambda: replica.client.info("replication").get("master_link_status") == "up")
    return RedisServer(
        f"sentinel monitor main 127.0.0.1 {master.port} 1",
        "sentinel down-after-milliseconds main 600000",
        "sentinel failover-timeout main 3000",
        sentinel=True,
    )
