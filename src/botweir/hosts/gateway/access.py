"""Who may use the proxy and the relay."""

import hmac
import os
from pathlib import Path

from aiohttp import web

from ...admin.site.access import kept_secret
from ...common.problems import Problems
from ...common.text import Text
from .peers import is_local
from .proxy.upstreams import GOOGLE_KEY_PARAMETER, KEY_HEADERS, Upstreams

KEY_ENV = "BOTWEIR_CLIENT_KEY"
KEY_HEADER = "X-Botweir-Key"
KEY_PARAMETER = "botweir_key"

_KEY_FILE = "client-key"
_AS_API_KEY = Text("as the API key", "把它用作 API Key")
_IN_HEADER = Text(f"in the {KEY_HEADER} header", f"放在 {KEY_HEADER} 请求头中")


class Access:
    def __init__(self, data_dir: Path, upstreams: Upstreams, problems: Problems) -> None:
        self._upstreams = upstreams
        self._is_chosen = bool(chosen := os.environ.get(KEY_ENV, "").strip())
        self.key_source = f"${KEY_ENV}" if chosen else str(data_dir / _KEY_FILE)
        self._key = (chosen or kept_secret(data_dir / _KEY_FILE, problems)).encode(errors="replace")
        self.listens_beyond_loopback = False

    @property
    def key_required(self) -> bool:
        return self._is_chosen or self.listens_beyond_loopback or self._upstreams.holds_key

    @property
    def key_place(self) -> Text:
        return _AS_API_KEY if self._upstreams.holds_default_key else _IN_HEADER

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
