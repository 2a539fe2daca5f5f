"""Counts a message once, although a host's ways to send call each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..caller import Caller
from ..weir import Weir


class Send:
    """A call that sends. Its turn passes to the first such call inside it; any more wait for their own."""

    def __init__(self, weir: Weir, account: str, to: Caller) -> None:
        self._weir = weir
        self._account = account
        self._to = to
        self._outer = _current.get()
        self._has_turn = False

    async def admit(self) -> bool:
        if self._outer and self._outer._has_turn:
            self._outer._has_turn, self._has_turn = False, True
        else:
            self._has_turn = await self._weir.sending.admit(self._account, self._to)
        return self._has_turn

    @contextmanager
    def running(self) -> Iterator["Send"]:
        token = _current.set(self)
        try:
            yield self
        finally:
            self._has_turn = False  # a task that it started may outlive it
            _current.reset(token)


_current: ContextVar[Send | None] = ContextVar("botweir_send", default=None)
