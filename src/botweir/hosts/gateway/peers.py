"""Whether a request really comes from a program on this machine."""

from functools import lru_cache
from ipaddress import IPv6Address, ip_address

from aiohttp import web

# A reverse proxy on this machine makes every client look local, but leaves one of these.
_RELAYED = (
    "X-Forwarded-For",
    "X-Forwarded-Host",
    "X-Forwarded-Proto",
    "X-Real-IP",
    "Forwarded",
    "Via",
    "CF-Connecting-IP",
)


def is_local(request: web.BaseRequest) -> bool:
    """From this machine, and neither through a reverse proxy nor from a web page in its browser."""
    headers = request.headers
    if not is_loopback(request.remote or "") or any(map(headers.__contains__, _RELAYED)):
        return False
    origin = headers.get("Origin")
    if origin is None:
        return True
    # Some WebSocket libraries send the address that they dial. A name could have been pointed at us.
    host = headers.get("Host", "")
    return origin.partition("://")[2] == host and is_loopback(host.rpartition(":")[0].strip("[]"))


@lru_cache(256)
def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return ((address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address).is_loopback
