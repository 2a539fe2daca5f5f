"""Reaching Redis: the `store` address, and calls with a deadline."""

import asyncio
import hashlib
import re
from contextlib import suppress
from functools import lru_cache
from importlib.resources import files
from typing import Any

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, RedisClusterException, RedisError

from ...common.coroutines import Tasks
from ...settings.address import TLS_OPTIONS, Address

DEADLINE_S = 2.0
_LAST_CHANCE_S = 0.5
# Sentinel's errors quote each client in full, differently every time.
_QUOTED_CLIENT = re.compile(r"<redis\.asyncio\..*?> - ")


class OutageError(Exception):
    """Redis did not do what was asked. It may have done so all the same."""


class Script:
    def __init__(self, name: str, *keys: str) -> None:
        self.keys = keys
        self.source = files(__package__).joinpath(f"{name}.lua").read_bytes()
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()


@lru_cache
def _count_and_keys(prefix: str, names: tuple[str, ...]) -> list[bytes]:
    return [b"%d" % len(names), *(f"{prefix}{name}".encode() for name in names)]


class Server:
    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self.prefix, self.name = self._address.prefix, self._address.name
        self._clients: list[Any] = []  # the first takes commands; the rest are sentinels
        self._idle: list[Any] = []  # connections kept out of the pool
        self._closing = Tasks()
        # While these live, redis-py reuses their TLS context. Building one stalls the event loop.
        self._former_clients: list[Any] = []

    def key(self, name: str) -> str:
        return f"{{{self.prefix}}}:{name}"

    async def call(self, *command: object, deadline: float | None = None) -> Any:
        deadline = deadline or DEADLINE_S
        # The deadline runs in two parts, so that after a frozen event loop an answer can still be read.
        loop, limit = asyncio.get_running_loop(), asyncio.timeout(None)
        late = loop.call_later(
            deadline - _LAST_CHANCE_S, lambda: limit.reschedule(loop.time() + _LAST_CHANCE_S)
        )
        clients = self._clients
        try:
            async with limit:
                clients = self._clients = clients or self._connect()
                if self._address.kind == "cluster":
                    return await _ask_cluster(clients[0], command)
                return await self._send(command)
        except NoScriptError:
            raise
        except (RedisError, RedisClusterException, OSError) as error:
            cause = _QUOTED_CLIENT.sub("", str(error)) or f"no answer within {deadline:g} s"
            address = self._address
            for secret in filter(None, (address.password, address.options.get("sentinel_password"))):
                cause = cause.replace(secret, "***")
            raise OutageError(cause) from None
        finally:
            late.cancel()
            if clients is not self._clients:  # disconnected meanwhile, and the call may have connected again
                self._close(clients)

    async def run(self, script: Script, *arguments: object) -> Any:
        keys = _count_and_keys(self.key(""), script.keys)
        try:
            return await self.call("EVALSHA", script.sha, *keys, *arguments)
        except NoScriptError:
            return await self.call("EVAL", script.source, *keys, *arguments)

    async def time(self) -> int:
        # As a script, so that a cluster answers from the node that holds our keys.
        seconds, micros = await self.call("EVAL", "return redis.call('TIME')", 1, self.key("log"))
        return int(seconds) * 1000 + int(micros) // 1000

    async def disconnect(self) -> None:
        """The next call looks the master up again."""
        self._close(self._clients)
        self._former_clients, self._clients, self._idle = self._clients, [], []
        if self._closing:
            await asyncio.wait(self._closing)

    def _close(self, clients: list[Any]) -> None:
        """In tasks of their own, which go on if the caller is cancelled."""
        for client in clients:
            self._closing.start(_close_client(client))

    async def _send(self, command: tuple[object, ...]) -> Any:
        """Straight down a connection: the client's own path to it costs as much as the round trip."""
        client, idle = self._clients[0], self._idle
        connection = idle.pop(0) if idle else await client.connection_pool.get_connection()
        try:
            await connection.send_command(*command)
            return await client.parse_response(connection, command[0])
        finally:
            idle.append(connection)  # it disconnects itself after an error or a cancel

    def _connect(self) -> list[Any]:
        address = self._address
        link: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2}
        if address.tls:
            link |= {"ssl": True} | {
                name: address.options[name] for name in address.options.keys() & TLS_OPTIONS
            }
        options: dict[str, Any] = link | {
            "username": address.user or None,
            "password": address.password or None,
        }
        options["socket_timeout"] = None  # `call` has the one deadline
        if address.kind == "cluster":
            nodes = [ClusterNode(*host) for host in address.hosts]
            options["retry"] = Retry(NoBackoff(), 1)
            return [RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)]
        if address.kind == "sentinel":
            link |= dict.fromkeys(("socket_timeout", "socket_connect_timeout"), DEADLINE_S / 4)
            link["password"] = address.options.get("sentinel_password")
            sentinel: Any = Sentinel(address.hosts, sentinel_kwargs=link)
            return [sentinel.master_for(address.master, db=address.database, **options), *sentinel.sentinels]
        host, port = address.hosts[0]
        return [Redis(host=host, port=port, db=address.database, **options)]


async def _ask_cluster(client: Any, command: tuple[object, ...]) -> Any:
    try:
        return await client.execute_command(*command)
    except IndexError:  # redis-py takes the first master for granted
        raise RedisClusterException("the cluster has no slots") from None


async def _close_client(client: Any) -> None:
    with suppress(RedisError, OSError):
        await asyncio.wait_for(client.aclose(), DEADLINE_S)
