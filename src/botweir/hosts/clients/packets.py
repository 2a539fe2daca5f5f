"""Moves an answer to a synchronous client, which reads it in its own thread."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from ...common.coroutines import finish
from .attempt import Attempt
from .wire import Answer

# A client that closes waits for a usage that is on its way, but not for a whole answer.
_CLOSING_SECONDS = 1


def begin(attempt: Attempt) -> Answer | bytes:
    try:
        return finish(attempt.begin())
    except BaseException:
        finish(attempt.end())
        raise


class Packets:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._is_over = False

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read, b"")

    def read(self) -> bytes:
        if self._is_over:
            return b""
        packet = b""
        try:
            packet = finish(self._attempt.read())
        finally:
            if not packet:
                self._leave(0, waits=not self._attempt.runs_on)
        return packet

    def close(self) -> None:
        seconds = self._attempt.patience()
        self._leave(seconds, waits=not (seconds or self._attempt.runs_on))

    def __del__(self) -> None:
        self._leave(self._attempt.patience(), waits=False)

    def _leave(self, seconds: float, *, waits: bool) -> None:
        if self._is_over:
            return
        self._is_over = True
        if waits:
            finish(self._attempt.end())
            return
        reader = threading.Thread(target=_read_on, args=(self._attempt, seconds), daemon=True)
        with suppress(RuntimeError):  # the interpreter is ending
            reader.start()
            if 0 < seconds <= _CLOSING_SECONDS:
                reader.join(seconds)


def _read_on(attempt: Attempt, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with suppress(Exception):  # nobody is left to hear of it
        try:
            while time.monotonic() < deadline and finish(attempt.read()):
                pass
        finally:
            finish(attempt.end())
