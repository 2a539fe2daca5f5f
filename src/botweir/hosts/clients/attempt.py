"""One try at a vendor, from its admission to the end of its answer, whichever client makes it."""

import asyncio
import time
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ...budget.meters import NOT_TALK
from ...budget.refusal import Refused
from ...common.text import Text
from ...guard.calls.exchange import MOST_POLLS, POLL_SECONDS, Exchange
from ...guard.calls.ledger_id import LEDGER_HEADER
from ...guard.calls.metered_call import MeteredCall
from ...llm.api import Post
from ...llm.failures import Failure, failure_of_error, failure_of_status
from ...llm.request import Request
from ...llm.routes import Route
from .bridge import Job, StandsStill, T
from .fallbacks import ask_vendor
from .payers import Payer
from .wire import REFUSED, Answer, Wire

if TYPE_CHECKING:
    from .interceptor import Interceptor

NOT_ALLOWED = Text("This chat's rules do not allow this call.", "本会话的规则不允许此次调用。")

# Emptied when the sending is over, since a task that a transport starts keeps the context.
_sending: ContextVar[list[bool] | None] = ContextVar("botweir_sending", default=None)


def is_sending() -> bool:
    return bool(_sending.get())


class Asked(NamedTuple):
    found: Route
    data: bytes
    post: Post | None  # None: it could not be read
    request: Request
    payer: Payer | None
    outer: MeteredCall | None  # the metered block that it is made in
    context: Context


class _NotAllowed(Exception):
    pass


class Attempt:
    """`begin`, then `read` to the end, then always `end`. They raise only the client's own errors."""

    def __init__(self, interceptor: "Interceptor", wire: Wire, asked: Asked) -> None:
        self._interceptor = interceptor
        self._wire = wire
        self._asked = asked
        self._base_path = wire.path.rpartition(asked.found.route)[0]
        # A changed request would no longer match its signature.
        self._may_change = bool(asked.post) and "Signature=" not in wire.headers.get("authorization", "")
        self._call: MeteredCall | None = None
        self._exchange: Exchange | None = None  # None: the answer passes unread
        self._answer: Answer | None = None
        self._kept = b""  # what has arrived and not gone on
        self._is_over = False
        self._has_told = False
        self._is_settling = False
        self.is_ending = False
        self.hides_usage = False  # so the answer is shorter than its headers say

    async def begin(self) -> Answer | bytes:
        """The head of the vendor's answer, or the body of a refusal."""
        api = self._asked.found.api
        try:
            await self._admit()
        except _NotAllowed:
            return api.own_error(REFUSED, "not_allowed", NOT_ALLOWED)
        except Refused as refused:
            if self._call:
                self._call.was_refused(refused)
            await self._tell(refused)
            code = "busy" if refused.reason == "busy" else "insufficient_quota"
            return api.own_error(REFUSED, code, refused.text)
        except Exception:
            self._interceptor.report_fault(self._wire)
        if self._wire.origin in self._interceptor.gateways:
            await self._make_way_for_gateway()
        while True:
            answer = await self._send()
            await self._leave_to_gateway(answer)
            if not (self.hides_usage and answer.status >= 400):
                return answer
            # It may be only what we added that the vendor refuses.
            body = b""
            while packet := await self.read():
                body += packet
            if not (self._exchange and self._exchange.goes_again):
                self._kept = body
                return answer
            await answer.close()

    async def read(self) -> bytes:
        """The next bytes for the client. Empty at the end, by when the call is booked."""
        assert self._answer
        while not self._is_over:
            try:
                packet = await self._answer.read()
            except Exception:
                await self._broke_off()
                raise
            self._is_over = not packet
            if passed := await self._feed(packet):
                return passed
        kept, self._kept = self._kept, b""
        return kept

    def patience(self) -> float:
        """For how many seconds to go on reading once the client has given up."""
        return self._exchange.patience() if self._exchange else 0

    @property
    def runs_on(self) -> bool:
        """The vendor works on in the background, so `end` will take long."""
        return bool(self._exchange and self._exchange.result_route)

    async def end(self) -> None:
        self.is_ending = True
        try:
            if self._answer:
                await self._answer.close()
            await self._follow()
        finally:
            if self._call and self._call.is_open and not self._is_settling:
                self._call.fail(Failure.LOST if self._answer else Failure.UNSENT)
            await self._settle()

    async def _on_loop(self, job: Job[T], *, is_optional: bool = False) -> T:
        context, blocks = self._asked.context, self._wire.blocks
        return await self._interceptor.bridge.run(job, context, blocks=blocks, is_optional=is_optional)

    async def _admit(self) -> None:
        payer, request, fallbacks = self._asked.payer, self._asked.request, self._interceptor.fallbacks
        if not payer:
            raise _NotAllowed
        model = fallbacks.model() if self._may_change and request.purpose not in NOT_TALK else None
        is_sold = bool(model) and (model == request.model or fallbacks.is_sold(request.seller, model or ""))
        call = await self._take_turn(payer, model if model and is_sold is not False else False)
        if is_sold is None and call.model == model:
            # Only now that a budget needs the model is the vendor asked about it.
            with _Sending():
                is_sold = await ask_vendor(self._wire, self._base_path, call.model, request.model)
            fallbacks.note(request.seller, call.model, is_sold=is_sold)
            if not is_sold:
                with suppress(StandsStill):
                    await self._on_loop(call.release)
                await self._take_turn(payer, False)

    async def _take_turn(self, payer: Payer, fallback: str | bool) -> MeteredCall:
        self._call = call = self._new_call(payer, fallback)
        try:
            await self._on_loop(partial(self._enter, payer, call), is_optional=True)
        except StandsStill:
            if not call.is_open:
                # In case it gets in after all.
                self._interceptor.bridge.post(call.release, self._asked.context)
                self._call = call = self._new_call(payer, fallback)
                self._interceptor.standstill.enter(call)
        call.seller = call.demand.seller  # whoever else sells the fallback model
        return call

    async def _enter(self, payer: Payer, call: MeteredCall) -> None:
        try:
            is_allowed = await payer.admit()
        except Exception:
            self._interceptor.report_fault(self._wire)
            is_allowed = True
        if not is_allowed:
            raise _NotAllowed
        await call.__aenter__()

    def _new_call(self, payer: Payer, fallback: str | bool) -> MeteredCall:
        request, outer = self._asked.request, self._asked.outer
        if call := outer and outer.new_try(request, fallback, may_move=self._may_change):
            return call
        if not self._may_change:
            request = request._replace(history=(), rest=(request.history, request.rest))
        return self._interceptor.weir.meter_request(payer.caller, request, fallback)

    async def _send(self) -> Answer:
        wire, call = self._wire, self._call
        path, data = self._outgoing()
        try:
            with _Sending():
                answer = self._answer = await wire.send("POST", path, data)
        except BaseException as error:
            if call:
                call.fail(failure_of_error(error))
            await self._settle()
            raise
        self._is_over, self._kept = False, b""
        content_type = answer.headers.get("content-type", "")
        try:
            if self._exchange:
                self._exchange.answered(answer.status, content_type)
        except Exception:
            self._stop_reading()
        if call and not self._exchange and answer.status >= 300:
            call.fail(failure_of_status(answer.status, content_type, ""))
        return answer

    async def _make_way_for_gateway(self) -> None:
        """It needs to know whom to charge, and its own hold must not wait for ours."""
        if call := self._call:
            caller = call.demand.caller
            ids = {
                "X-Botweir-Group": caller.account if caller.in_group else "",
                "X-Botweir-User": caller.user,
            }
            self._wire.headers.update({name: id_ for name, id_ in ids.items() if id_ and id_.isascii()})
            with suppress(StandsStill):
                await self._on_loop(call.drop_holds)

    async def _leave_to_gateway(self, answer: Answer) -> None:
        """Book nothing if the answer comes from a gateway that books into the same ledger."""
        origin, gateways = self._wire.origin, self._interceptor.gateways
        own, theirs = self._interceptor.weir.metering.ledger_id, answer.headers.get(LEDGER_HEADER)
        if theirs and not own.known:
            with suppress(StandsStill):
                await self._on_loop(own.get)
        if theirs and theirs == own.known:
            gateways.add(origin)
        elif answer.status < 400:
            gateways.discard(origin)
        if self._call and origin in gateways:
            with suppress(StandsStill):
                await self._on_loop(self._call.release)
            self._is_settling = True

    def _outgoing(self) -> tuple[str, bytes | None]:
        """The path, and the body if it has changed."""
        asked, self.hides_usage = self._asked, False
        if self._exchange or (self._call and self._call.is_open and asked.post):
            try:
                if not self._exchange:
                    assert self._call and asked.post
                    self._exchange = Exchange(self._call, asked.found.api, asked.post, asked.data)
                    self._exchange.book, self._exchange.secure = self._settle, self._secure
                route, pieces = self._exchange.outgoing(may_change=self._may_change)
                self.hides_usage = self._exchange.hides_usage
                if pieces[0] is not asked.data:
                    return self._base_path + route, b"".join(pieces)
            except Exception:
                self._stop_reading()
        return self._wire.path, None

    async def _feed(self, packet: bytes) -> bytes:
        """Unless we asked for a usage that the client did not, it gets the very bytes that came."""
        exchange, passed = self._exchange, packet
        if exchange and not exchange.ended:
            try:
                read = await exchange.feed(packet)
                if self.hides_usage:
                    rest = exchange.reader.close() if exchange.ended and exchange.reader.pending else b""
                    passed = read + rest if packet else read
                    pending = 0 if exchange.ended else exchange.reader.pending
                    self._kept = (self._kept + packet)[-pending:] if pending else b""
            except Exception:
                self._stop_reading()
                passed, self._kept = self._kept + packet, b""
        if not packet and not self._exchange:
            await self._settle()
        return passed

    def _stop_reading(self) -> None:
        self._interceptor.report_fault(self._wire)
        self._exchange = None

    async def _broke_off(self) -> None:
        if self._exchange and not self._exchange.ended:
            await self._exchange.broke_off()
        elif not self.runs_on:
            await self._settle()

    async def _follow(self) -> None:
        """Ask after a background answer for as long as the client stays open."""
        for _ in range(MOST_POLLS):
            if not (self._exchange and (route := self._exchange.result_route)):
                return
            if self._wire.blocks:
                time.sleep(POLL_SECONDS)  # noqa: ASYNC251
            else:
                await asyncio.sleep(POLL_SECONDS)
            try:
                answer, body = await self._wire.send("GET", self._base_path + route, None), b""
                while packet := await answer.read():
                    body += packet
                await answer.close()
            except Exception:
                return
            await self._exchange.polled(answer.status, body)

    async def _settle(self) -> None:
        # One that is not open may be getting in just now, on the weir's loop.
        if self._is_settling or not (call := self._call):
            return
        self._is_settling = True
        try:
            await self._on_loop(call.settle)
        except StandsStill:
            self._interceptor.weir.metering.owed.append(call)
        except Exception:
            self._interceptor.report_fault(self._wire)
        if call.vendor_refusal:
            await self._tell(call.vendor_refusal)
        elif call.outcome.usage and call.model == self._interceptor.fallbacks.model():
            self._interceptor.fallbacks.note(call.request.seller, call.model, is_sold=True)

    async def _secure(self) -> None:
        assert self._call
        with suppress(StandsStill):
            await self._on_loop(self._call.secure)

    async def _tell(self, refused: Refused) -> None:
        payer = self._asked.payer
        if payer and refused.is_news(self._asked.request.purpose) and not self._has_told:
            self._has_told = True
            try:
                await self._on_loop(partial(payer.refused, refused))
            except StandsStill:
                pass
            except Exception:
                self._interceptor.report_fault(self._wire)


class _Sending:
    def __enter__(self) -> None:
        self._flag = [True]
        self._token = _sending.set(self._flag)

    def __exit__(self, *_: object) -> None:
        self._flag.clear()
        _sending.reset(self._token)
