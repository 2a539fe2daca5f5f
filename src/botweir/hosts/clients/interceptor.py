"""Reads a request that is about to go to a vendor, and finds out whom it is for."""

import os
import re
from contextvars import Context

from ...budget.meters import NOT_TALK
from ...caller import Caller
from ...common.problems import log
from ...common.text import Text
from ...guard.calls.metered_call import enclosing_call
from ...guard.calls.standstill import Standstill
from ...llm.api import BadRequest, FormApi, Post
from ...llm.request import Request
from ...llm.routes import Route
from ...weir import Weir
from .attempt import Asked, Attempt, is_sending
from .bridge import Bridge
from .fallbacks import Fallbacks
from .payers import Payer, Whom, named
from .threads import requester_context
from .wire import Wire

_MODEL = re.compile(rb'"model"\s*:\s*"([^"\\]{1,200})"')
_UPLOADS = ("multipart/", "image/", "audio/", "video/")
_UNREAD = Text(
    "botweir failed to read a call to {origin} (the log has the cause). "
    "Such calls go through as they are, and are booked as estimates. Please update botweir.",
    "botweir 无法解析发往 {origin} 的一次调用（原因见日志）。"
    "此类调用会原样放行，并按估算记账。请更新 botweir。",
)


class Interceptor:
    def __init__(self, weir: Weir, whom: Whom | None) -> None:
        self.weir = weir
        self.bridge = Bridge()
        self.standstill = Standstill(weir.metering, self.bridge.soon)
        self.fallbacks = Fallbacks(weir)
        self.gateways: set[str] = set()  # the origins that have said that they book into our ledger
        self._whom = whom
        self._process = os.getpid()

    async def prepare(self, wire: Wire, found: Route) -> Attempt | None:
        """None: the request is to go untouched."""
        # A client's transport may be another client. A forked child has no part in the ledger.
        if is_sending() or not self.weir.is_open or os.getpid() != self._process:
            return None
        if wire.headers.get("content-type", "").startswith(_UPLOADS) and not isinstance(found.api, FormApi):
            return None  # a file for another service, which has a vendor's path
        context, data = requester_context(), await wire.body()
        post: Post | None
        try:
            post = Post(found.route, found.api.decode(data))
            request = found.api.read(post)
        except Exception as error:
            model = _MODEL.search(data)
            if isinstance(error, BadRequest) and not model:
                return None  # another service, which has a vendor's path
            self.report_fault(wire)
            name = model[1].decode(errors="replace") if model else "unknown"
            post, request = None, Request(name, (), data.decode(errors="replace"))
        request = request._replace(seller=wire.origin + wire.path.rpartition(found.route)[0])
        outer = context.run(enclosing_call, self.weir.metering)
        payer = Payer(outer.demand.caller) if outer else self._payer(wire, context, request)
        if payer and payer.purpose and request.purpose not in NOT_TALK:
            request = request._replace(purpose=payer.purpose)
        return Attempt(self, wire, Asked(found, data, post, request, payer, outer, context))

    def report_fault(self, wire: Wire) -> None:
        """Call this while the error is being handled."""
        problems, key = self.weir.problems, f"clients/{wire.origin}"
        if key not in problems.current:
            log.exception("botweir failed at a call to %s", wire.origin)
            self.bridge.soon(lambda: problems.report(key, _UNREAD.format(origin=wire.origin)))

    def _payer(self, wire: Wire, context: Context, request: Request) -> Payer | None:
        try:
            return context.get(named) or (context.run(self._whom, request) if self._whom else Payer(Caller()))
        except Exception:
            self.report_fault(wire)
            return Payer(Caller())
