"""The per-IP limit's share of HTTP, for any framework: who the client is, and what it is told."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from .bucket import Bucket
from .limiter import SECOND

REFUSAL_STATUS = 429
REFUSAL_BODY = b'{"code": 429, "msg": "oops, too many requests", "data": null}'
REFUSAL_CONTENT_TYPE = "application/json"
REFILL_PERIOD = 60

Headers = Sequence[tuple[str, str]]

_MOST_HOPS = 32
_LONGEST_ADDRESS = 100


class TrustedProxies:
    """The addresses and networks whose `X-Forwarded-For` is believed. Build it once."""

    def __init__(self, networks: Iterable[str] = ()) -> None:
        if isinstance(networks, str):
            raise TypeError(f"trusted_proxies must be a list, such as [{networks!r}]")
        self._networks = tuple(map(_network, networks))
        # Parsing an address costs many times more than deciding on it.
        self._identify = lru_cache(maxsize=4096)(self._parse)
        self._recall = lru_cache(maxsize=4096)(self._walk)

    def __bool__(self) -> bool:
        return bool(self._networks)

    def client_key(self, peer: str, forwarded_for: Sequence[str] = ()) -> str:
        """Whose bucket a request draws from: an IPv4 address or an IPv6 /64.

        `peer` is the socket's address and `forwarded_for` holds each `X-Forwarded-For` header.
        """
        if ":" not in peer and not (forwarded_for and self._networks):
            return peer
        hops = ",".join(forwarded_for)
        return self._recall(peer, hops) if len(hops) <= _LONGEST_ADDRESS else self._walk(peer, hops)

    def _walk(self, peer: str, hops: str) -> str:
        key, trusted = self._identify(peer)
        if trusted:
            # Each proxy appends its own peer, so everything left of the first stranger may be made up.
            for hop in reversed(hops.rsplit(",", _MOST_HOPS)[-_MOST_HOPS:]):
                hop_key, trusted = self._identify(hop[:_LONGEST_ADDRESS])
                key = hop_key or key
                if not trusted:
                    break
        return key or peer

    def _parse(self, text: str) -> tuple[str, bool]:
        """The key of an address, empty if it is none, and whether it is a trusted proxy."""
        try:
            address = _address(text.strip())
        except ValueError:
            return "", False
        key = str(address) if address.version == 4 else f"{address.packed[:8].hex(':', 2)}::/64"
        return key, any(address in network for network in self._networks)


@lru_cache(maxsize=1024)
def limit_headers(bucket: Bucket, remaining: int, wait_ns: int | None) -> Headers:
    """The headers for an answer, from what `bucket.take` returned."""
    window = _seconds(bucket.capacity * bucket.period_ns // bucket.refill_tokens)
    policy = ("RateLimit-Policy", f'"ip";q={bucket.capacity};w={window}')
    if not wait_ns:
        return policy, ("RateLimit", f'"ip";r={remaining}')
    wait = _seconds(wait_ns)
    return policy, ("RateLimit", f'"ip";r={remaining};t={wait}'), ("Retry-After", str(wait))


def _seconds(nanoseconds: int) -> int:
    return max(1, -(-nanoseconds // SECOND))


def _address(text: str) -> IPv4Address | IPv6Address:
    """Some proxies add the port: `1.2.3.4:80`, `[::1]:80`."""
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    address = ip_address(text)
    # On a dual-stack socket every IPv4 client lies in one /64.
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(text).strip(), strict=False)
    except ValueError:
        raise ValueError(
            f"trusted_proxies: {text!r} is not an IP address or a network such as 10.0.0.0/8"
        ) from None
