"""Who may use the proxy and the relay."""

import hmac
import os
import secrets
from pathlib import Path

from aiohttp import web

from ...text import BotweirError, Text
from .llm.upstreams import KEY_HEADERS, Upstreams
from .peers import is_local

KEY_ENV = "BOTWEIR_CLIENT_KEY"
KEY_HEADER = "X-Botweir-Key"
KEY_PARAMETER = "botweir_key"

_KEY_FILE = "client-key"
_NO_KEY = Text("The client key cannot be kept in {path}: {error}", "无法在 {path} 保存客户端密钥：{error}")


class Access:
    def __init__(self, data_dir: Path, upstreams: Upstreams) -> None:
        self._upstreams = upstreams
        self._is_chosen = bool(chosen := os.environ.get(KEY_ENV, "").strip())
        self.key_source = f"${KEY_ENV}" if chosen else str(data_dir / _KEY_FILE)
        self._key = (chosen or _stored_key(data_dir / _KEY_FILE)).encode(errors="replace")
        self.listens_beyond_loopback = False

    @property
    def key_required(self) -> bool:
        return self._is_chosen or self.listens_beyond_loopback or self._upstreams.holds_key

    def is_key(self, offered: str) -> bool:
        """Whether a header's value is the client key, bare or after `Bearer`."""
        bare = offered.encode(errors="replace")
        return hmac.compare_digest(bare, self._key) or hmac.compare_digest(bare.partition(b" ")[2], self._key)

    def is_bot(self, request: web.BaseRequest) -> bool:
        """It has the client key or, where none is required, comes from a program on this machine."""
        if not self.key_required and is_local(request):
            return True
        headers = request.headers
        return any(self.is_key(headers[name]) for name in (*KEY_HEADERS, KEY_HEADER) if name in headers)

    def is_bot_socket(self, request: web.BaseRequest) -> bool:
        """QQ clients cannot add a header, so they may put the key in the address."""
        return self.is_bot(request) or self.is_key(request.query.get(KEY_PARAMETER, ""))


def _stored_key(path: Path) -> str:
    try:
        if not (path.exists() and (key := path.read_text("utf-8-sig").strip())):
            key = f"bw-{secrets.token_urlsafe(24)}"
            path.touch(0o600)
            path.write_text(key + "\n", "utf-8")
    except (OSError, UnicodeError) as error:
        raise BotweirError(_NO_KEY.format(path=path, error=error)) from None
    return key
