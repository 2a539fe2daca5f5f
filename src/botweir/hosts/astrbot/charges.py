"""Who pays for a call in AstrBot, and who hears of it if it is refused."""

from typing import Any

from ...budget.meters import NOT_TALK, Purpose
from ...budget.refusal import Refused
from ...common.text import BotweirError
from ...guard.chat.message import Message
from ...guard.chat.payers import Charge, Origin
from ...llm.request import Request
from ...weir import Weir
from ..clients import NOT_ALLOWED, Payer
from . import turns
from .chat import say
from .messages import message_of
from .traces import Trace, Traces


class NotAllowed(BotweirError):
    """The group's wake rules keep the message from every model."""


class EventPayer(Payer):
    """Whom one call is charged to."""

    def __init__(self, weir: Weir, charge: Charge, event: Any, *, is_told: bool = True) -> None:
        super().__init__(charge.caller, Purpose.PLUGIN)
        self._weir = weir
        self.charge = charge
        self.event = event
        self.is_told = is_told  # False: nobody awaits this call, so its refusal is no news
        self.is_upkeep = False  # it is work on what a chat has said, such as its memory
        self.must_wake: Message | None = None  # the message, if it has yet to pass the wake rules

    async def admit(self) -> bool:
        if await self._weir.payers.admits(Charge(self.caller, self.must_wake)):
            return True
        self._note(None)
        return False

    async def need_admission(self) -> None:
        if not await self.admit():
            raise NotAllowed(NOT_ALLOWED)

    async def refused(self, refused: Refused) -> None:
        self._note(refused)
        if self.is_told and self.event and (message := self.charge.message or self._left_waiting(refused)):
            await say(self.event, await self._weir.messages.explain(refused, message))

    def _left_waiting(self, refused: Refused) -> Message | None:
        """Some plugins decide in the background whether to answer. A stopped chat must still hear why not."""
        turn, budget = turns.of(self.event), refused.reading and refused.reading.budget
        is_stop = budget and budget.scope != "plugin" and not budget.meter.is_partial
        return message_of(self.event) if is_stop and not (turn.has_answered or turn.has_expired) else None

    def _note(self, refused: Refused | None) -> None:
        turns.of(self.event).refusals += 1
        self._weir.complaints.note(self.charge, refused)


class Charges:
    def __init__(self, weir: Weir, context: Any, traces: Traces) -> None:
        self._weir = weir
        self._context = context
        self._traces = traces

    def of_agent(self, turn: turns.Turn) -> EventPayer:
        """For the steps of the turn's agent."""
        if turn.charge:
            return EventPayer(self._weir, turn.charge, turn.event)
        return EventPayer(self._weir, self._charge(Trace(turn.plugin, turn.event)), turn.event)

    def of_call(self, request: Request | None = None, trace: Trace | None = None) -> EventPayer:
        """For any other call, by the code that is making it. Any thread may ask."""
        trace = trace or self._traces.current()
        purpose = request.purpose if request else Purpose.PLUGIN
        if not trace.plugin or purpose in (Purpose.COMPRESSION, Purpose.CAPTION):
            return self._of_errand(turns.current(), purpose)
        turn, message = turns.of(trace.event), message_of(trace.event)
        if message and trace.is_dialogue:
            message.addressed_by = "dialogue"
        is_upkeep = bool(trace.event) and not trace.is_asked and (trace.is_background or turn.has_answered)
        charge = self._charge(trace, request, is_for_chat=is_upkeep or turn.has_expired)
        is_told = trace.is_asked or purpose not in NOT_TALK
        payer = EventPayer(self._weir, charge, trace.event, is_told=is_told)
        payer.is_upkeep = is_upkeep
        payer.must_wake = None if trace.is_asked else message or charge.message
        return payer

    def _of_errand(self, turn: turns.Turn, purpose: str) -> EventPayer:
        """AstrBot's own calls prepare a reply or adorn it. Only the reply's refusal is news."""
        payer = self.of_agent(turn)
        payer.is_upkeep = True
        payer.is_told = purpose in (Purpose.CHAT, Purpose.PLUGIN)
        if purpose == Purpose.COMPRESSION:
            payer.caller = payer.caller.without_member()
        elif not (turn.runner or turn.charge):
            payer.must_wake = payer.charge.message
        return payer

    def _charge(self, trace: Trace, request: Request | None = None, *, is_for_chat: bool = False) -> Charge:
        message = message_of(trace.event)
        if trace.event and message is None:  # one of AstrBot's scheduled jobs, which its creator pays for
            return Charge(turns.caller_of(self._context, trace.event).through(trace.plugin))
        origin = Origin(trace.plugin, message, trace.chat, message_of(trace.woken_by), is_for_chat)
        return self._weir.payers.charge(origin, request)
