"""The admin token, the sessions that it opens, and the limit on guessing it."""

import hashlib
import hmac
import math
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...common.atomic import replace_file
from ...common.problems import Problems
from ...common.text import Text
from ...settings.typed import visible

TOKEN_VARIABLE = "BOTWEIR_ADMIN_TOKEN"
TOKEN_FILE = "admin-token"
SESSION_SECONDS = 14 * 86_400

_SESSION_KEY_FILE = "admin-session-key"
_ENDED_FILE = "admin-sessions-ended"
_SESSION_NAME = re.compile(r"[0-9]+(?:-[0-9a-f]+)?")  # when it ends, then what tells it from others
_MOST_GUESSES = 5
_GUESS_SECONDS = 300
_MOST_CLIENTS = 10_000
_NOT_KEPT = Text(
    "{path} cannot be used ({error}), so a new secret stands in for it until the next start.",
    "无法使用 {path}（{error}），已临时改用新的密钥，下次启动前有效。",
)
_NOT_A_SECRET = Text(
    "it must be one line of text, saved as UTF-8", "其中只能有一行文字，并且要以 UTF-8 编码保存"
)
_END_NOT_KEPT = Text(
    "{path} cannot be used ({error}), so signing out holds only until the next start.",
    "无法使用 {path}（{error}），退出登录仅在下次启动前有效。",
)


class SignIn:
    def __init__(
        self, data_dir: Path, problems: Problems, token: str | None, wall: Callable[[], int]
    ) -> None:
        given = visible(token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        self.token_file = None if given else data_dir / TOKEN_FILE
        self.token = given or kept_secret(data_dir / TOKEN_FILE, problems)
        # With a key of its own, a forged session is no way to try a token; a new token ends all sessions.
        key = kept_secret(data_dir / _SESSION_KEY_FILE, problems)
        self._key = _digest(f"{key} {self.token}")
        # Browsers share cookies between the ports of one machine.
        self.cookie_name = f"botweir_{_digest(key).hex()[:8]}"
        self._wall = wall
        self._guesses: dict[str, dict[bytes, float]] = {}
        self._ended = _EndedSessions(data_dir / _ENDED_FILE, problems)

    def wait(self, client: str) -> int:
        """Seconds until this client may try a token again."""
        guesses, now = self._guesses.get(client, {}), time.monotonic()
        for guess in [guess for guess, until in guesses.items() if until <= now]:
            del guesses[guess]
        return math.ceil(min(guesses.values()) - now) if len(guesses) >= _MOST_GUESSES else 0

    def try_token(self, client: str, token: str) -> bool:
        """Repeating a wrong token is no new guess, so a script with an old one locks nobody out."""
        if self.wait(client):
            return False
        guess = _digest(visible(token).strip())
        if hmac.compare_digest(guess, _digest(self.token)):
            return True
        self._guesses.setdefault(client, {}).setdefault(guess, time.monotonic() + _GUESS_SECONDS)
        if len(self._guesses) > _MOST_CLIENTS:
            del self._guesses[next(iter(self._guesses))]
        return False

    def new_session(self) -> str:
        return self._signed(f"{self._wall() // 1000 + SESSION_SECONDS}-{secrets.token_hex(8)}")

    def is_session(self, session: str) -> bool:
        name = session.partition(".")[0]
        is_ours = hmac.compare_digest(_digest(session), _digest(self._signed(name)))
        return is_ours and _ends(name) > self._wall() and name not in self._ended.names

    def end_session(self, session: str) -> None:
        """For every copy of its cookie."""
        if self.is_session(session):
            self._ended.add(session.partition(".")[0], self._wall())

    def _signed(self, text: str) -> str:
        return f"{text}.{hmac.digest(self._key, _digest(text), 'sha256').hex()}"


class _EndedSessions:
    """Those that were signed out, kept until they would have run out anyway."""

    def __init__(self, path: Path, problems: Problems) -> None:
        self._path = path
        self._problems = problems
        self.names: set[str] = set()
        with self._reporting():
            if path.exists():
                self.names = set(_SESSION_NAME.findall(path.read_text("utf-8-sig")))

    def add(self, name: str, now: int) -> None:
        self.names = {kept for kept in self.names if _ends(kept) > now} | {name}
        with self._reporting():
            replace_file(self._path, "\n".join(sorted(self.names)).encode())

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError) as error:
            self._problems.report(self._path.name, _END_NOT_KEPT.format(path=self._path, error=error))


def _ends(session_name: str) -> int:
    return int(session_name.partition("-")[0]) * 1000


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def kept_secret(path: Path, problems: Problems) -> str:
    """The file's text. If there is none, a new secret, saved for its owner's eyes only."""
    secret = secrets.token_urlsafe(24)
    try:
        if kept := _read_secret(path):
            return kept
        replace_file(path, f"{secret}\n".encode(), private=True)
    except (OSError, ValueError) as error:
        cause = error if isinstance(error, OSError) else _NOT_A_SECRET
        problems.report(path.name, _NOT_KEPT.format(path=path, error=cause))
    return secret


def _read_secret(path: Path) -> str:
    """Empty if there is none. Raises OSError, or ValueError for what nobody could type."""
    secret = visible(path.read_text("utf-8-sig")).strip() if path.exists() else ""
    if "\n" in secret or "\0" in secret:
        raise ValueError(path)
    return secret
