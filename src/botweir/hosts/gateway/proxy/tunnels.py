"""The system's HTTP or SOCKS proxy, through which vendors outside this machine are reached."""

from urllib.request import getproxies, proxy_bypass

from aiohttp import TCPConnector
from yarl import URL

from ..peers import is_loopback

_SOCKS = {"socks": "socks5", "socks5": "socks5", "socks5h": "socks5", "socks4": "socks4", "socks4a": "socks4"}


def system_proxy(vendor: URL) -> str | None:
    """aiohttp would look it up in a thread, for every call."""
    proxies, host = getproxies(), vendor.host or ""
    proxy = (proxies.get(vendor.scheme) or proxies.get("all") or "").strip()
    if not proxy or is_loopback(host) or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_http(proxy: str) -> bool:
    return proxy.lower().startswith(("http://", "https://"))


def socks_connector(proxy: str) -> TCPConnector:
    """Raises ValueError if the address is not a SOCKS proxy's."""
    from aiohttp_socks import ProxyConnector  # most gateways never need it

    url = URL(proxy)
    address = url.with_scheme(_SOCKS.get(url.scheme, url.scheme)).with_port(url.port or 1080)
    # The proxy looks names up, since a network that needs one seldom resolves them rightly.
    return ProxyConnector.from_url(str(address), rdns=True, limit=0)


def shown(proxy: str) -> str:
    """Without its password."""
    scheme, _, rest = proxy.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"
