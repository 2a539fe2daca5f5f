"""Who may use the proxy and the relay."""

import hmac
import os
from pathlib import Path
from urllib.parse import unquote

from aiohttp import web

from ...admin.site.access import kept_secret
from ...common.problems import Problems
from .peers import is_local
from .proxy.upstreams import GOOGLE_KEY_PARAMETER, KEY_HEADERS, Upstreams

KEY_ENV = "BOTWEIR_CLIENT_KEY"
KEY_HEADER = "X-Botweir-Key"
KEY_PARAMETER = "botweir_key"

_KEY_FILE = "client-key"
_IN_PATH = "/key/"


class Access:
    def __init__(self, data_dir: Path, upstreams: Upstreams, problems: Problems) -> None:
        self._upstreams = upstreams
        self._is_chosen = bool(chosen := os.environ.get(KEY_ENV, "").strip())
        self.key_source = f"${KEY_ENV}" if chosen else str(data_dir / _KEY_FILE)
        self._text = chosen or kept_secret(data_dir / _KEY_FILE, problems)
        self._key = self._text.encode(errors="replace")
        self.listens_beyond_loopback = False

    @property
    def key_required(self) -> bool:
        return self._is_chosen or self.listens_beyond_loopback or self._upstreams.holds_key

    def take_key(self, raw_path: str) -> tuple[str, bool | None]:
        """The path without `/key/<client key>`, and whether that key is right. None: the path has none."""
        if not raw_path.startswith(_IN_PATH):
            return raw_path, None
        parts = raw_path.removeprefix(_IN_PATH).split("/")
        for length in (1, self._key.count(b"/") + 1):  # a key in Base64 may have slashes of its own
            if self.is_key(unquote("/".join(parts[:length]))):
                return "/" + "/".join(parts[length:]).lstrip("/"), True
        return "/" + "/".join(parts[1:]), False

    def shows_key(self, value: str) -> bool:
        """Whether it is the client key, or an address with it. Some bots send their base URL along."""
        return (self._text in value and self.is_key(value)) or (
            "key" in value and _IN_PATH + self._text in unquote(value)
        )

    def is_key(self, offered: str) -> bool:
        """Whether a header's value is the client key, bare or after `Bearer`."""
        bare = offered.encode(errors="replace")
        return hmac.compare_digest(bare, self._key) or hmac.compare_digest(bare.partition(b" ")[2], self._key)

    def is_bot(self, request: web.BaseRequest) -> bool:
        """It has the client key or, where none is required, comes from a program on this machine."""
        if not self.key_required and is_local(request):
            return True
        headers = request.headers
        offered = (headers[name] for name in (*KEY_HEADERS, KEY_HEADER) if name in headers)
        return any(map(self.is_key, offered)) or self.is_key(request.query.get(GOOGLE_KEY_PARAMETER, ""))

    def is_bot_socket(self, request: web.BaseRequest) -> bool:
        """QQ clients cannot add a header, so they may put the key in the address."""
        return self.is_bot(request) or self.is_key(request.query.get(KEY_PARAMETER, ""))
