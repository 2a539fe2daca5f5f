"""An admitted call's dealings with its upstream."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import msgspec
from aiohttp import ClientResponse, web
from multidict import CIMultiDict

from ....guard.metering import MeteredCall
from .asks import Ask
from .client import Body, Client, passed_on, read_answer
from .errors import Rejection
from .streams import Stream
from .tallies import ChatTally, MessagesTally, ResponsesTally, Tally
from .upstreams import Upstream

_POLL_SECONDS = 1
_MOST_POLLS = 6 * 3600

_encode = msgspec.json.Encoder().encode


class Api(NamedTuple):
    route: str
    history_key: str | None  # the field that carries the conversation
    tally: type[Tally]


APIS = {
    api.route: api
    for api in (
        Api("chat/completions", "messages", ChatTally),
        Api("responses", "input", ResponsesTally),
        Api("messages", "messages", MessagesTally),
        Api("embeddings", None, Tally),
    )
}


class Exchange:
    def __init__(
        self,
        client: Client,
        upstream: Upstream,
        headers: CIMultiDict[str],
        api: Api,
        ask: Ask,
        call: MeteredCall,
    ) -> None:
        self._client = client
        self._upstream = upstream
        self._headers = headers
        self._route = api.route
        self._ask = ask
        self._call = call
        self.tally = api.tally(call)

    @property
    def goes_on(self) -> bool:
        """A background response runs on at the vendor, whatever becomes of this request."""
        return self.tally.is_running and bool(self._ask.body.get("background"))

    async def run(self, request: web.BaseRequest) -> web.StreamResponse:
        """However this ends, await `settle`, and only then send a response that is not yet sent."""
        ask, tally = self._ask, self.tally
        ask.body["model"] = self._call.model
        if ask.stream and isinstance(tally, ChatTally):
            tally.hides_usage = ask.ask_for_usage()
        answer = await self._send(request)
        if answer.status >= 400:
            tally.failed = True
            body = await read_answer(answer)
            if not (tally.hides_usage and answer.status in (400, 422) and b"stream_options" in body):
                return passed_on(answer, body, self._upstream)
            # This vendor does not know the option that we added.
            del ask.body["stream_options"]
            answer = await self._send(request)
            tally.failed = answer.status >= 400

        # Resellers mislabel their answers and the SDKs read them all the same, so no label spares a reading.
        kind = answer.headers.get("Content-Type", "").lower()
        tally.is_page = "html" in kind
        if not tally.failed and (ask.stream or "event-stream" in kind):
            return await Stream(answer, tally, self._upstream).pass_on(request, self.settle)
        body = await read_answer(answer)
        if not tally.failed:
            tally.whole(body)
        return passed_on(answer, body, self._upstream, failed=tally.failed)

    async def settle(self) -> None:
        if self.goes_on:
            self._call.saw("")  # keeps the hold, and books an estimate should the process die
        elif self.tally.is_free:
            await self._call.release()
        else:
            await self._call.settle()

    async def follow(self) -> None:
        """Ask after a background response until it ends, then settle it."""
        url = self._upstream.url(f"responses/{self.tally.response_id}", "")
        try:
            for _ in range(_MOST_POLLS):
                await asyncio.sleep(_POLL_SECONDS)
                with suppress(Rejection):
                    answer = await self._client.send(self._upstream, "GET", url, self._headers)
                    body = await read_answer(answer)
                    if answer.status == 200:
                        self.tally.whole(body)
                    if answer.status in (401, 403, 404) or not self.goes_on:
                        break
                self._call.saw("")
        finally:
            self.tally.is_running = False
            await self.settle()

    async def _send(self, request: web.BaseRequest) -> ClientResponse:
        url = self._upstream.url(self._route, request.rel_url.raw_query_string)
        body = Body(_encode(self._ask.body))
        self.tally.failed = False
        try:
            return await self._client.send(self._upstream, "POST", url, self._headers, body)
        except Rejection as fault:
            # A vendor that is merely slow still bills the prompt.
            self.tally.failed = fault.status != 504
            raise
        except asyncio.CancelledError:
            self.tally.failed = not body.has_left
            raise
