"""The `store` address. Reading it needs no Redis client, so that settings can be checked without one."""

import re
from importlib.util import find_spec
from urllib.parse import parse_qsl, unquote, urlsplit

from ..common.text import BotweirError, Text

_SCHEME = re.compile(r"redis(s?)(?:\+(sentinel|cluster))?")
TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_OPTIONS = ("prefix", "sentinel_password", *TLS_OPTIONS)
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
_NO_TLS = Text("certificates need an address that starts with rediss", "使用证书时，地址应以 rediss 开头")
_BAD_PREFIX = Text("a prefix has only letters, digits and _ -", "prefix 只能包含字母、数字和 _ -")
_NO_CLIENT = Text(
    "`store` names Redis, which needs the redis package: pip install redis",
    "store 指向 Redis，需要先安装 redis 包：pip install redis",
)


def need_client() -> None:
    if not find_spec("redis"):
        raise BotweirError(_NO_CLIENT)


class Address:
    def __init__(self, url: str) -> None:
        scheme = _SCHEME.fullmatch(url.partition("://")[0])
        if not scheme:
            raise BotweirError(_BAD_ADDRESS.format(cause=_BAD_SCHEME))
        self.tls, self.kind = bool(scheme[1]), scheme[2]
        try:
            self._parse(url)
        except ValueError:
            raise BotweirError(_BAD_ADDRESS.format(cause=_BAD_PLACE)) from None
        if self.options.keys() - _OPTIONS:
            raise BotweirError(_BAD_ADDRESS.format(cause=_BAD_OPTION))
        if self.options.keys() & TLS_OPTIONS and not self.tls:  # the password would go out in the clear
            raise BotweirError(_BAD_ADDRESS.format(cause=_NO_TLS))
        self.prefix = self.options.get("prefix", "botweir")
        if not re.fullmatch(r"[\w-]{1,64}", self.prefix):
            raise BotweirError(_BAD_ADDRESS.format(cause=_BAD_PREFIX))
        self.name = ",".join(f"{host}:{port}" for host, port in self.hosts)

    def _parse(self, url: str) -> None:
        place, _, query = url.partition("://")[2].partition("?")
        authority, _, path = place.partition("/")
        login, _, hosts = authority.rpartition("@")
        self.user, _, self.password = map(unquote, login.partition(":"))
        self.options = dict(parse_qsl(query, keep_blank_values=True))
        names = [name for name in path.split("/") if name]
        self.master = unquote(names.pop(0)) if self.kind == "sentinel" and names else ""
        (self.database,) = map(int, names or ["0"])
        self.hosts = [
            (address.hostname or "", address.port or (26379 if self.master else 6379))
            for address in (urlsplit(f"//{host.strip()}") for host in hosts.split(","))
        ]
        if (
            "#" in hosts
            or not all(host for host, _ in self.hosts)
            or (self.kind == "sentinel" and not self.master)
            or (self.kind == "cluster" and self.database)
            or (self.kind is None and len(self.hosts) > 1)
        ):
            raise ValueError
