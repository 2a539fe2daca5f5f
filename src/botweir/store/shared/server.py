"""Reaching Redis: the `store` address, and calls with a deadline."""

import asyncio
import hashlib
import re
from contextlib import suppress
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, RedisClusterException, RedisError

from ...text import BotweirError, Text

DEADLINE_S = 2.0
_LAST_CHANCE_S = 0.5

_SCHEME = re.compile(r"redis(s?)(?:\+(sentinel|cluster))?")
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_OPTIONS = ("prefix", "sentinel_password", *_TLS_OPTIONS)
# The address itself is never quoted: it may hold a password.
_BAD_ADDRESS = Text("The `store` address cannot be read: {cause}.", "无法解析 store 地址：{cause}。")
_BAD_SCHEME = Text(
    "start it with redis://, rediss://, redis+sentinel:// or redis+cluster://",
    "应以 redis://、rediss://、redis+sentinel:// 或 redis+cluster:// 开头",
)
_BAD_PLACE = Text(
    "write host:port/database (for Sentinel, host:port,host:port/master/database),"
    " and percent-encode any / ? # in the password",
    "应写作 主机:端口/库号（Sentinel 为 主机:端口,主机:端口/主节点名/库号），密码中的 / ? # 需百分号编码",
)
_BAD_OPTION = Text("its options are {known}", "可用的选项为 {known}").format(known=", ".join(_OPTIONS))
_BAD_PREFIX = Text("a prefix has only letters, digits and _ -", "prefix 只能包含字母、数字和 _ -")


class OutageError(Exception):
    """Redis did not do what was asked. It may have done so all the same."""


class Script:
    def __init__(self, name: str, *keys: str) -> None:
        self.keys = keys
        self.source = files(__package__).joinpath(f"{name}.lua").read_bytes()
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest()


class Server:
    def __init__(self, url: str) -> None:
        scheme = _SCHEME.fullmatch(url.partition("://")[0])
        if not scheme:
            raise BotweirError(_BAD_ADDRESS.format(cause=_BAD_SCHEME))
        self._tls, self._kind = bool(scheme[1]), scheme[2]
        try:
            self._parse(url)
        except ValueError:
            raise BotweirError(_BAD_ADDRESS.format(cause=_BAD_PLACE)) from None
        if self._options.keys() - _OPTIONS:
            raise BotweirError(_BAD_ADDRESS.format(cause=_BAD_OPTION))
        self.prefix = self._options.get("prefix", "botweir")
        if not re.fullmatch(r"[\w-]{1,64}", self.prefix):
            raise BotweirError(_BAD_ADDRESS.format(cause=_BAD_PREFIX))
        self.name = ",".join(f"{host}:{port}" for host, port in self._hosts)
        self._clients: list[Any] = []  # the first takes commands; the rest are sentinels
        self._idle: list[Any] = []  # connections kept out of the pool

    def key(self, name: str) -> str:
        return f"{{{self.prefix}}}:{name}"

    async def call(self, *command: object, deadline: float = DEADLINE_S) -> Any:
        # The deadline runs in two parts, so that after a frozen event loop an answer can still be read.
        loop, limit = asyncio.get_running_loop(), asyncio.timeout(None)
        late = loop.call_later(
            deadline - _LAST_CHANCE_S, lambda: limit.reschedule(loop.time() + _LAST_CHANCE_S)
        )
        try:
            async with limit:
                self._clients = self._clients or self._connect()
                if self._kind == "cluster":
                    return await self._clients[0].execute_command(*command)
                return await self._send(command)
        except NoScriptError:
            raise
        except (RedisError, RedisClusterException, OSError) as error:
            cause = str(error) or f"no answer within {deadline:g} s"
            for secret in filter(None, (self._password, self._options.get("sentinel_password"))):
                cause = cause.replace(secret, "***")
            raise OutageError(cause) from None
        finally:
            late.cancel()

    async def run(self, script: Script, *arguments: object) -> Any:
        rest = (len(script.keys), *map(self.key, script.keys), *arguments)
        try:
            return await self.call("EVALSHA", script.sha, *rest)
        except NoScriptError:
            return await self.call("EVAL", script.source, *rest)

    async def time(self) -> int:
        # As a script, so that a cluster answers from the node that holds our keys.
        seconds, micros = await self.call("EVAL", "return redis.call('TIME')", 1, self.key("log"))
        return int(seconds) * 1000 + int(micros) // 1000

    async def disconnect(self) -> None:
        """The next call looks the master up again."""
        clients, self._clients, self._idle = self._clients, [], []
        for client in clients:
            with suppress(RedisError, OSError):
                await asyncio.wait_for(client.aclose(), DEADLINE_S)

    async def _send(self, command: tuple[object, ...]) -> Any:
        """Straight down a connection: the client's own path to it costs as much as the round trip."""
        client, idle = self._clients[0], self._idle
        connection = idle.pop(0) if idle else await client.connection_pool.get_connection()
        try:
            await connection.send_command(*command)
            return await client.parse_response(connection, command[0])
        finally:
            idle.append(connection)  # it disconnects itself after an error or a cancel

    def _parse(self, url: str) -> None:
        place, _, query = url.partition("://")[2].partition("?")
        authority, _, path = place.partition("/")
        login, _, hosts = authority.rpartition("@")
        self._user, _, self._password = map(unquote, login.partition(":"))
        self._options = dict(parse_qsl(query, keep_blank_values=True))
        names = [name for name in path.split("/") if name]
        self._master = unquote(names.pop(0)) if self._kind == "sentinel" and names else ""
        (self._database,) = map(int, names or ["0"])
        self._hosts = [
            (address.hostname or "", address.port or (26379 if self._master else 6379))
            for address in (urlsplit(f"//{host.strip()}") for host in hosts.split(","))
        ]
        if (
            "#" in hosts
            or not all(host for host, _ in self._hosts)
            or (self._kind == "sentinel" and not self._master)
            or (self._kind == "cluster" and self._database)
            or (self._kind is None and len(self._hosts) > 1)
        ):
            raise ValueError

    def _connect(self) -> list[Any]:
        link: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2}
        if self._tls:
            link |= {"ssl": True} | {
                name: self._options[name] for name in self._options.keys() & _TLS_OPTIONS
            }
        options: dict[str, Any] = link | {"username": self._user or None, "password": self._password or None}
        options["socket_timeout"] = None  # `call` has the one deadline
        if self._kind == "cluster":
            nodes = [ClusterNode(*host) for host in self._hosts]
            options["retry"] = Retry(NoBackoff(), 1)
            return [RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)]
        if self._kind == "sentinel":
            link |= dict.fromkeys(("socket_timeout", "socket_connect_timeout"), DEADLINE_S / 4)
            link["password"] = self._options.get("sentinel_password")
            sentinel: Any = Sentinel(self._hosts, sentinel_kwargs=link)
            return [sentinel.master_for(self._master, db=self._database, **options), *sentinel.sentinels]
        host, port = self._hosts[0]
        return [Redis(host=host, port=port, db=self._database, **options)]
