"""Moves an answer to an asynchronous client.

A task of ours does the reading. So a call is booked although the plugin never reads its answer, and an
answer that the vendor will finish and bill is read to its end although the plugin was cancelled.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from ...common.coroutines import Tasks
from .attempt import Attempt
from .wire import Answer

# A client that closes waits this long at most for a usage that is on its way.
_CLOSING_SECONDS = 1

_running = Tasks()


class Sink(Protocol):
    def feed_data(self, data: bytes, /) -> object: ...

    def feed_eof(self) -> None: ...

    def set_exception(self, error: BaseException, /) -> None: ...


class Pump:
    def __init__(self, attempt: Attempt, respond: Callable[["Pump", Answer | bytes], tuple[Any, Sink]]):
        """`respond` makes the client's own kind of response, for an answer or for a refusal."""
        self.attempt = attempt
        self._respond = respond
        self._loop = asyncio.get_running_loop()
        self._response: asyncio.Future[Any] = self._loop.create_future()
        self._is_over = False
        self._task = _running.start(self._run())

    async def response(self) -> Any:
        try:
            return await self._response
        except asyncio.CancelledError:
            self.abandon()
            raise
        finally:
            # Keep no hold on it: aiohttp hangs up when a response is dropped, which stops the vendor.
            self._response = self._loop.create_future()
            self._response.cancel()

    def abandon(self) -> None:
        """The client has no more use for the answer."""
        if not (self._is_over or self._loop.is_closed()):
            self._is_over = True
            timer = self._loop.call_later(self.attempt.patience(), self._stop)
            self._task.add_done_callback(lambda _: timer.cancel())

    async def close(self) -> None:
        """Abandon it, and let it be booked first if that is quick: the client itself may be closed next."""
        self.abandon()
        if not (self._task.done() or self.attempt.runs_on) and self.attempt.patience() <= _CLOSING_SECONDS:
            await asyncio.wait([self._task], timeout=2 * _CLOSING_SECONDS)

    def _stop(self) -> None:
        if not self.attempt.is_ending:
            self._task.cancel()

    async def _run(self) -> None:
        attempt, sink = self.attempt, None
        try:
            answer = await attempt.begin()
            response, sink = self._respond(self, answer)
            if not self._response.done():
                self._response.set_result(response)
            del response
            if isinstance(answer, bytes):
                sink.feed_data(answer)
            else:
                while packet := await attempt.read():
                    sink.feed_data(packet)
            self._is_over = True
            sink.feed_eof()
        except BaseException as error:
            if sink:
                sink.set_exception(error if isinstance(error, Exception) else ConnectionAbortedError())
            elif not isinstance(error, Exception):
                self._response.cancel()
            elif not self._response.done():
                self._response.set_exception(error)
            if not isinstance(error, Exception):
                raise
        finally:
            self._is_over = True
            await attempt.end()
