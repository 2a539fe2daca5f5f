"""Meters one HTTP exchange with a vendor. Whoever holds the connection only moves the bytes.

async with Exchange(weir.meter_request(caller, api.read(post)), api, post) as exchange:
    route, pieces = exchange.outgoing()
    ...  # send it
    exchange.answered(status, content_type)
    while not exchange.ended:
        pass_on(await exchange.feed(next_packet))
"""

from types import TracebackType
from typing import Self

from ...llm.api import Api, Post
from ...llm.failures import Failure, failure_of_error
from ...llm.outcome import Outcome
from ...llm.reader import UsageReader
from .metered_call import PATIENCE_SECONDS, MeteredCall

# Many clients hang up once they have the reply, a moment before its usage arrives.
_USAGE_SECONDS = 1
# How often, and how many times, to ask after an answer that runs on at the vendor.
POLL_SECONDS = 1
MOST_POLLS = 6 * 3600
_GONE_STATUSES = (401, 403, 404)


class Exchange:
    """Entering waits for the budgets or raises Refused. The call is booked before its answer ends."""

    def __init__(self, call: MeteredCall, api: Api, post: Post, data: bytes | None = None) -> None:
        """`data` is the body as it came, to be sent on if nothing in `post` has to change."""
        self.call = call
        self.api = api
        self.goes_again = False  # the vendor refused what we added: keep its answer back, and send anew
        self.content_type = post.content_type  # of what goes out
        # Whoever is not on the weir's loop replaces these two.
        self.book, self.secure = call.settle, call.secure
        self._post = post
        self._data = data
        self.hides_usage = False  # we asked for it, and the client did not
        self._status = 0
        self._reader: UsageReader | None = None

    async def __aenter__(self) -> Self:
        await self.call.__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error:
            self.call.fail(failure_of_error(error))
        await self._settle()

    def outgoing(self, *, may_change: bool = True) -> tuple[str, list[bytes]]:
        """The route and the body to send: within the context cap, and for the model that was admitted."""
        call, api = self.call, self.api
        post = api.write(self._post, call.model, call.messages if call.trimmed else None)
        may_ask = may_change and call.request.stream and not self.goes_again
        asking = api.asking_for_usage(post) if may_ask else None
        self.hides_usage, self.goes_again, self._reader = asking is not None, False, None
        call.outcome = Outcome()
        post = asking or post
        return post.route, [self._data] if self._data and post is self._post else api.encode(post.body)

    def answered(self, status: int, content_type: str) -> None:
        request, self._status = self.call.request, status
        self.call.outcome = self._reader = self.api.reader(
            status, content_type, stream=request.stream, hides_usage=self.hides_usage, asked=request.units
        )

    @property
    def reader(self) -> UsageReader:
        assert self._reader, "the vendor has not answered"
        return self._reader

    @property
    def ended(self) -> bool:
        return self.reader.ended

    async def feed(self, packet: bytes) -> bytes:
        """What the client is to get now. An empty packet is the end of the answer."""
        reader, had_output = self.reader, self.reader.output_size is not None
        passed = reader.feed(packet) if packet else reader.close()
        self.call.keep_alive()
        if self.hides_usage and not packet and self.api.refuses_usage(self._status, passed):
            self.goes_again = True
        elif reader.ended:
            await self._settle()
        elif not had_output and reader.output_size is not None:
            await self.secure()
        return passed

    async def broke_off(self) -> None:
        """The answer's connection failed. Await this before the client hears of it."""
        if self._status >= 400:
            self.reader.close()  # its status says enough
        self.call.fail(Failure.LOST)
        await self._settle()

    def patience(self) -> float:
        """For how many seconds to go on reading once the client has given up.

        Closing the connection stops a stream. Any other answer is finished and billed all the same.
        """
        reader = self._reader
        if not (reader.is_stream if reader else self.call.request.stream):
            return PATIENCE_SECONDS
        return _USAGE_SECONDS if reader and (reader.usage_follows or reader.failure or reader.ended) else 0

    @property
    def result_route(self) -> str | None:
        """Where to ask after an answer that runs on at the vendor. Its call stays open meanwhile."""
        reader = self._reader
        is_running = reader and reader.is_running and self.call.request.background and self.call.is_open
        return f"{self._post.route}/{self.reader.stored_id}" if is_running else None

    async def polled(self, status: int, body: bytes) -> None:
        """Take what `result_route` gave."""
        if status == 200:
            self.reader.read_body(body)
        elif status in _GONE_STATUSES:
            self.reader.is_running = False
        self.call.keep_alive()
        await self._settle()

    async def _settle(self) -> None:
        if not self.result_route:
            await self.book()
