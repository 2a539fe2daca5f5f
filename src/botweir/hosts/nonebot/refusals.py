"""What the chat and the log see of a refused call."""

import time
from typing import Any, NamedTuple

from nonebot import logger
from nonebot.adapters import Bot, Event
from nonebot.matcher import Matcher

from ...budget.refusal import Refused
from ...caller import Caller
from ...common.recent import Recent
from ...guard.chat.complaints import MOST_ERRORS
from ...guard.chat.message import Message
from ...guard.chat.payers import Charge
from ...llm.failures import OWN_ERROR
from ...weir import Weir
from .jobs import starting_matcher
from .origins import Origins
from .sending import say

_REST_SECONDS = 60
_RESTING = 1000
_LONGEST_CHAIN = 10


class _Rest(NamedTuple):
    until: float
    plugin: str
    run: int  # the `id` of the matcher that was refused
    has_result: bool = False  # it had something to say all the same


class RefusalFilter:
    def __init__(self, weir: Weir, origins: Origins) -> None:
        self._weir = weir
        self._origins = origins
        self._resting: Recent[tuple[type[Matcher], str], _Rest] = Recent(_RESTING)

    async def tell(self, charge: Charge, refused: Refused) -> None:
        """Send the stop message where one is due."""
        if charge.message and (asked := self._origins.events.get(charge.message.caller)):
            await say(*asked, await self._weir.messages.explain(refused, charge.message))

    def note(self, charge: Charge, refused: Refused) -> None:
        """For a plugin that takes a refusal for the vendor's fault."""
        self._weir.complaints.note(charge, refused)
        if matcher := starting_matcher():
            rest = _Rest(time.monotonic() + _REST_SECONDS, charge.caller.plugin, id(matcher))
            self._resting.put((type(matcher), charge.caller.chat), rest)

    async def spares(self, bot: Bot, event: Event, matcher: Matcher, message: Message) -> bool:
        """Whether to leave out a matcher that was just refused in this chat, and would be again.

        Each failure costs the plugin retries, and may trip a breaker that shuts it off in every group.
        """
        weir = self._weir
        rest = self._resting.get((type(matcher), message.caller.chat))
        if not (rest and time.monotonic() < rest.until and message.is_for_bot):
            return False
        is_useful = rest.has_result and weir.complaints.in_a_row(rest.plugin) < MOST_ERRORS
        if is_useful or weir.is_admin(message.caller):
            return False
        refused = await weir.precheck(message.caller.through(rest.plugin))
        if refused:
            await say(bot, event, await weir.messages.explain(refused, message))
        return refused is not None

    async def replace(self, to: Caller, text: str) -> str | None:
        """What to send in place of a text. None: it is no complaint. Empty: nothing."""
        complaints = self._weir.complaints
        sender = self._weir.payers.charge(self._origins.here())
        if not complaints.is_complaint(sender, text):
            if (matcher := starting_matcher()) and (
                rest := self._resting.get(key := (type(matcher), to.chat))
            ):
                self._resting.put(key, rest._replace(has_result=rest.has_result or rest.run == id(matcher)))
            return None
        return await complaints.instead(sender, text, to) or ""

    def shorten_tracebacks(self) -> None:
        """A refusal is no fault, so what a plugin logs of it gets one line."""
        core = getattr(logger, "_core", None)
        earlier = getattr(core, "patcher", None)  # NoneBot has set one

        def patch(record: Any) -> None:
            if earlier:
                earlier(record)
            error = record["exception"] and record["exception"].value
            if error and (cause := _refusal_in(error)):
                record["exception"], record["message"] = None, f"{record['message']} ({cause})"

        def follow_settings() -> None:
            if getattr(core, "patcher", None) in (earlier, patch):  # else a plugin has set its own since
                logger.configure(patcher=patch if self._weir.settings.watch_clients else earlier)

        self._weir.on_configured.append(follow_settings)
        follow_settings()


def _refusal_in(error: BaseException | None) -> str:
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            break
        if OWN_ERROR in (said := str(error)):
            return said
        is_group = isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1
        error = error.exceptions[0] if is_group else error.__cause__ or error.__context__  # type: ignore[attr-defined]
    return ""
